"""Writes evidence for the ledger and the handover record so that every release can read it.

During a rollout the first release reads what this one writes, and it refuses a whole record if one item has a type or a
value that it does not know. Such an item is therefore wrapped in a `SavedState`, which every release accepts and
passes on. A wrapped item that this release does not know, from a later one, stays wrapped in the same way.
"""

from collections.abc import Iterable
from typing import Any, cast

import msgspec
from msgspec.structs import replace

from restart_loss.evidence import (
    CounterBase,
    CounterIncrement,
    Evidence,
    Lesson,
    QueueBehaviour,
    RunEvent,
    RunEventKind,
    RunTally,
    SavedState,
    Suspicion,
    Verdict,
    WorkloadMetadata,
    WorkloadTrait,
)

WRAPPED = "wrapped/"

# What the first release knows. These lists never change.
_EVENT_KINDS = frozenset(
    "started step checkpoint effect paused resumed finished failed ended alive not_found accepted".split()  # noqa: SIM905
)
_SOURCES = frozenset({"events", "store", "worker", "session", "access", "proxy"})
_OUTCOMES = frozenset({"lost", "stranded", "resumed", "redone", "pending", "cleared"})
_COUNTERS = frozenset("deaths runs not_founds rollouts abandoned gaps work_lost repeated_effects".split())  # noqa: SIM905
_TRAITS = frozenset(
    """no_access_log late_access_log json_rpc silent_recreation memory_sessions several_workers logs_unread store_bound
    store_checkpoints not_founds_shed shows_ids shows_work shows_events shows_steps shows_session_checkpoints
    shows_durable_checkpoints shows_keyed_effects shows_unkeyed_effects""".split()  # noqa: SIM905
)

# The first release would take a run whose end it cannot see for lost, so it also gets the nearest kind that it knows.
_STAND_INS: dict[RunEventKind, RunEventKind] = dict.fromkeys(("cancelled", "abandoned", "requeued"), "failed")

_encode = msgspec.json.Encoder().encode
_decode = msgspec.json.Decoder(list[Evidence]).decode
_WRAPPED_NAME = b'"name":"' + WRAPPED.encode()


def encode(evidence: Iterable[Evidence]) -> bytes:
    """Returns a JSON list."""
    stored: list[Evidence] = []
    for item in evidence:
        if _first_release_reads(item):
            stored.append(item)
            continue
        process = getattr(item, "process", "")
        name = f"{WRAPPED}{item.tag()}/{item.key}"
        stored.append(
            SavedState(item.workload, item.at, name, cast("Any", item), process)
        )  # Encoded as a dict would be.
        if stand_in := _stand_in(item):
            stored.append(stand_in)
    return _encode(stored)


def decode(text: bytes | str) -> list[Evidence]:
    """Raises `msgspec.DecodeError` for anything but a JSON list of evidence."""
    data = text.encode() if isinstance(text, str) else text
    stored = _decode(data)
    if _WRAPPED_NAME not in data:
        return stored
    evidence = [_unwrapped(item) for item in stored]
    stand_ins = {stand_in for item in evidence if (stand_in := _stand_in(item))}
    return [item for item in evidence if not (isinstance(item, RunEvent) and item in stand_ins)]


def _first_release_reads(item: Evidence) -> bool:
    if isinstance(item, RunEvent):
        is_guess = item.about.lesson or item.about.status  # It would page on these without weighing them.
        return item.kind in _EVENT_KINDS and item.source in _SOURCES and not is_guess
    if isinstance(item, Verdict):
        return item.outcome in _OUTCOMES
    if isinstance(item, WorkloadTrait):
        return item.kind in _TRAITS
    if isinstance(item, CounterIncrement | CounterBase):
        return item.counter in _COUNTERS
    return not isinstance(item, Suspicion | QueueBehaviour | Lesson | RunTally | WorkloadMetadata)


def _stand_in(item: Evidence) -> RunEvent | None:
    if isinstance(item, RunEvent) and item.kind in _STAND_INS and not item.about.lesson:
        return replace(item, kind=_STAND_INS[item.kind])
    return None


def _unwrapped(item: Evidence) -> Evidence:
    if not (isinstance(item, SavedState) and item.name.startswith(WRAPPED)):
        return item
    try:
        return cast("Evidence", msgspec.convert(item.body, Evidence))
    except msgspec.ValidationError:
        return item
