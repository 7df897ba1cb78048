"""What to do about a run. Only a proven loss that is provably safe to run again is ever told to resubmit."""

from typing import Literal, NamedTuple

from restart_loss.docket.file import CaseFile
from restart_loss.evidence import Sighting, Verdict
from restart_loss.judge.history import nature_of, signs_of_life, standing_after
from restart_loss.judge.policy import SLACK
from restart_loss.outputs.shapes import Json
from restart_loss.outputs.words import occasion

Action = Literal["wait", "resubmit", "ask", "none"]
State = Literal["open", "paused", "finished", "failed", "ended", "seen", "unknown"]


class Advice(NamedTuple):
    action: Action
    message: str


def state_of(sightings: list[Sighting]) -> State:
    """What the run's own evidence last said, whatever became of its process."""
    standing = standing_after(sightings)
    if standing.closing:
        # Deleting a finished job does not unfinish it.
        finished = any(seen.kind == "finished" and seen.at >= standing.turn_began_at for seen in sightings)
        kind = "finished" if finished and standing.closing.kind == "ended" else standing.closing.kind
        return "finished" if kind == "finished" else "failed" if kind == "failed" else "ended"
    if nature_of(sightings) != "id":
        return "paused" if standing.pause else "open"
    return "seen" if any(seen.kind != "not_found" for seen in sightings) else "unknown"


def verdict_on(file: CaseFile, run: str) -> Verdict | None:
    """The one for the latest death: the run's own, or else the one that stands for its tree."""
    case = file.case
    root = case.root(run)
    pending = file.pending.get(root, [])
    own = [*case.holding_verdicts(run).values(), *(verdict for verdict in pending if verdict.run == run)]
    if not own and run != root:
        of_tree = [*(v for member in case.tree(root) for v in case.holding_verdicts(member).values()), *pending]
        own = [verdict for verdict in of_tree if run in verdict.children]
    return max(own, key=lambda verdict: (verdict.died_at, verdict.death), default=None)


def advice_json(file: CaseFile, run: str, now: float, *, ambiguous: bool = False) -> Json:
    """`ambiguous` says that another workload has a run of this id, which the caller may mean."""
    sightings, verdict = file.case.runs.get(run, []), verdict_on(file, run)
    advice = _on_verdict(file, run, verdict, now) if verdict else _without_verdict(file, run)
    starts = (seen.about.input for seen in reversed(sightings) if seen.about.input)
    kept = next(starts, verdict.input if verdict and verdict.run == run else None)
    if advice.action == "resubmit" and ambiguous:
        advice = Advice("ask", "Several workloads have a run of this id: name the workload.")
    elif advice.action == "resubmit" and not kept:
        advice = Advice("resubmit", f"{advice.message} Its input was not kept, so its caller has to send it again.")
    return {**advice._asdict(), "input_kept": kept is not None, "input": kept}


def _on_verdict(file: CaseFile, run: str, verdict: Verdict, now: float) -> Advice:
    sightings = file.case.runs.get(run, [])
    state, when = state_of(sightings), occasion(verdict.cause, verdict.died_at, now)
    if verdict.outcome in ("resumed", "redone"):
        repeated = f", repeating {', '.join(verdict.repeated_tools)}" if verdict.repeated_tools else ""
        since = _without_verdict(file, run)
        went_on = "Resumed" if verdict.outcome == "resumed" else "Redone"
        return Advice(since.action, f"{went_on} after {when}{repeated}. {since.message}")
    if state == "finished":
        return _without_verdict(file, run)
    if verdict.outcome == "pending":
        return Advice("wait", f"Interrupted by {when}; it is too early to say whether it goes on. Ask again shortly.")
    harm = f"Lost in {when}" if verdict.outcome == "lost" else f"Stranded by {when}"
    if again := file.case.replayed_as.get(run):
        return Advice("none", f"{harm}, and already submitted again as {again}.")
    if _has_life_since(file, sightings, verdict):
        since = _without_verdict(file, run)
        return Advice(since.action, f"{harm}, and started again since. {since.message}")
    if verdict.run != run or verdict.root != run:
        whole = verdict.root if verdict.root != run else verdict.run
        return Advice("ask", f"{harm} as a part of {whole}.")
    if verdict.outcome == "stranded":
        return Advice("ask", f"{harm}: it has a durable checkpoint that nothing picked up. Resume it from there.")
    if verdict.replay == "unsafe":
        return Advice("ask", f"{harm}; not safe to resubmit, as it had called {', '.join(verdict.tools or ())}.")
    if verdict.replay == "unknown":
        return Advice("ask", f"{harm}; not known to be safe to resubmit, as its side effects were not all reported.")
    if verdict.rests_on_timing and verdict.certainty != "confirmed":
        return Advice("ask", f"{harm}, going by timing alone: another process may still have it.")
    return Advice("resubmit", f"{harm}; safe to resubmit.")


def _has_life_since(file: CaseFile, sightings: list[Sighting], verdict: Verdict) -> bool:
    """A verdict stands when the id is used anew."""
    return any(
        seen.at > verdict.died_at + (0 if seen.process and file.case.end_of(seen.process) is None else SLACK)
        for seen in signs_of_life(sightings, nature_of(sightings))
    )


def _without_verdict(file: CaseFile, run: str) -> Advice:
    case = file.case
    sightings = case.runs.get(run, [])
    state = state_of(sightings)
    if state == "finished":
        return Advice("none", "It has finished. Do not run it again.")
    if state == "ended":
        return Advice("none", "It was deleted, or it expired.")
    if state == "failed":
        return Advice("ask", "It failed.")
    if state == "unknown":
        return Advice("ask", "Nothing shows that a run of this id existed, or its evidence has expired.")
    if state == "paused":
        return Advice("wait", "It is paused. Do not run it again.")
    last = max(signs_of_life(sightings, nature_of(sightings)) or sightings, key=lambda seen: seen.last)
    if last.process and (case.end_of(last.process) is not None or last.process not in case.processes):
        return Advice("ask", "Its process is gone, and nothing shows what became of it.")
    missed = [one for one in file.explained.get(run, ()) if one.at >= last.last and not one.held]
    if any(one.explanation == "misrouted" for one in missed):
        return Advice("wait", "The process that has it still lives, and the request reached another. Ask again.")
    if state == "open":
        return Advice("wait", "It is still running. Do not run it again.")
    if missed:
        return Advice("ask", "It is no longer found, and no restart explains that: it may have expired.")
    return Advice("wait", "A living process answers for it, so it is running or finished. Do not run it again.")
