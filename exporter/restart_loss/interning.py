"""Shares equal workloads and ids between decoded evidence. Decoding copies them for each event, which triples it."""

from collections.abc import Iterable

from msgspec.structs import force_setattr

from restart_loss.evidence import Evidence, Workload


def intern_strings(evidence: Iterable[Evidence]) -> list[Evidence]:
    """Given an iterator, it frees each item's copies before the next is decoded."""
    workloads: dict[Workload, Workload] = {}
    strings: dict[str, str] = {}
    items = []
    for item in evidence:
        force_setattr(item, "workload", workloads.setdefault(item.workload, item.workload))
        for field in ("process", "run"):
            if text := getattr(item, field, None):
                force_setattr(item, field, strings.setdefault(text, text))
        items.append(item)
    return items
