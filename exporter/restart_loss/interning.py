"""Shares equal values between decoded evidence, as live evidence does. Decoding copies them for each item."""

from collections.abc import Hashable, Iterable

from msgspec.structs import force_setattr

from restart_loss.evidence import CounterIncrement, Evidence, RunEvent, Suspicion, Verdict

# For the types that grow with the number of runs, the fields that are often equal.
_SHARED: dict[type, tuple[str, ...]] = {
    RunEvent: ("workload", "process", "run", "about"),
    Verdict: (
        *("workload", "run", "root", "death", "at", "died_at", "revised_at", "reason", "prevention", "workflow"),
        *("tools", "repeated_tools", "tools_in_flight", "work_lost", "due_at", "overdue_at"),
    ),
    Suspicion: ("workload", "run", "death", "at", "died_at", "revised_at", "reason"),
    CounterIncrement: ("workload", "at", "labels", "counted_at", "amount"),
}


def intern_strings(evidence: Iterable[Evidence]) -> list[Evidence]:
    """Given an iterator, it frees each item's copies before the next is decoded."""
    known: dict[Hashable, Hashable] = {}
    items = []
    for item in evidence:
        for field in _SHARED.get(type(item)) or ("workload", "process"):
            if value := getattr(item, field, None):
                shared = known.setdefault(value, value)
                if type(shared) is type(value):  # 1 equals 1.0, but is stored differently.
                    force_setattr(item, field, shared)
        items.append(item)
    return items
