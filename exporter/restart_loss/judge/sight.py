"""What can be seen of a workload, what cannot, and the next step to take."""

from collections.abc import Iterator
from typing import Literal, NamedTuple

from restart_loss.evidence import Hint, HintKind, Sighting, Workload
from restart_loss.judge.case import Case
from restart_loss.judge.history import is_work
from restart_loss.judge.policy import HOUR

Level = Literal["none", "session", "persistent", "idempotent"]


class Blindness(NamedTuple):
    reason: str
    fix: str


class Durability(NamedTuple):
    level: Level
    next_step: str


_FIXES: dict[HintKind, str] = {
    "logs_unread": "Its logs are not read: grant `get` on pods/log, or raise logs.max_streams.",
    "json_rpc": "Its ids and errors are in request bodies only: print event lines, or add its task store to `stores`.",
    "no_access_log": "It logs no request for a run. Under gunicorn set GUNICORN_CMD_ARGS=--access-logfile=-; "
    "under uvicorn leave out --no-access-log.",
}
_RECREATES = Blindness(
    "silent_recreation", "It makes a missing session anew without a word: leave out --auto_create_session."
)
_NO_EVIDENCE = Blindness(
    "no_evidence",
    "No line has named a run yet. If it has runs, name their route in the restart-loss/routes annotation.",
)
_NEXT_STEPS: dict[Level, str] = {
    "none": "Save a checkpoint outside the process after each step.",
    "session": "Move the checkpoints out of the process, into a database.",
    "persistent": "Give each side effect an idempotency key made from what it is meant to do.",
    "idempotent": "Resume open runs at start-up, and keep each run's input.",
}


def traits_of(seen: Sighting) -> Iterator[HintKind]:
    """What a sighting shows that its process is able to report."""
    if not seen.run or seen.kind == "not_found":
        return
    yield "shows_ids"
    if is_work(seen) or seen.source == "session":
        yield "shows_work"
    if seen.source == "events":
        yield "shows_events"
    if seen.kind == "step" and (seen.step is not None or seen.source != "store"):
        yield "shows_steps"
    elif seen.kind == "checkpoint":
        yield "shows_session_checkpoints" if seen.about.session_scope else "shows_durable_checkpoints"
    elif seen.kind == "effect":
        yield "shows_keyed_effects" if seen.about.idempotency_key else "shows_unkeyed_effects"


def current_hints(case: Case, workload: Workload, now: float) -> set[HintKind]:
    """Those of the running revisions. Until these have shown a run, what the last hour's showed stands in."""
    own = [process for process in case.processes.values() if process.workload == workload]
    living = [process for process in own if case.end_of(process.id) is None]
    revisions = {process.revision for process in living or sorted(own, key=lambda process: process.at)[-1:]}
    current = {process.id for process in own if process.revision in revisions} | {""}
    hints = [hint for hint in case.facts(Hint) if hint.workload == workload]
    lasting: tuple[HintKind, ...] = ("logs_unread", "store_bound", "store_checkpoints", "not_founds_shed")
    kinds = {hint.kind for hint in hints if hint.process in current and hint.kind not in lasting}
    if "shows_ids" not in kinds:
        recent = {process.id for process in own if (case.end_of(process.id) or now) >= now - HOUR}
        kinds |= {hint.kind for hint in hints if hint.process in recent and hint.kind.startswith("shows_")}
    alive = {process.id for process in living if process.main} | {""}
    return kinds | {hint.kind for hint in hints if hint.kind in lasting and hint.process in alive}


def blindness(hints: set[HintKind]) -> Blindness | None:
    if "store_bound" in hints:
        return None
    if "silent_recreation" in hints and "shows_events" not in hints:
        return _RECREATES
    if "shows_ids" in hints:
        return None
    if "late_access_log" in hints:
        hints = hints - {"no_access_log"}
    return next((Blindness(kind, fix) for kind, fix in _FIXES.items() if kind in hints), _NO_EVIDENCE)


def durability(hints: set[HintKind]) -> Durability | None:
    """None where checkpoints cannot be seen."""
    level: Level
    if "shows_durable_checkpoints" in hints:
        keyed = "shows_keyed_effects" in hints and "shows_unkeyed_effects" not in hints
        level = "idempotent" if keyed else "persistent"
    elif "shows_session_checkpoints" in hints or "memory_sessions" in hints:
        level = "session"
    elif "shows_events" in hints or ("store_bound" in hints and "store_checkpoints" not in hints):
        level = "none"
    else:
        return None
    return Durability(level, _NEXT_STEPS[level])
