"""Side effects: whether a run is safe to run again, what it repeated, and the work that it lost."""

from collections.abc import Sequence

from restart_loss.evidence import Safety, Sighting, WorkLost
from restart_loss.judge.history import Standing
from restart_loss.judge.inquiry import Inquiry
from restart_loss.judge.policy import SLACK
from restart_loss.judge.stakes import Stake

UNNAMED_TOOL = "(unnamed)"


def replay_safety(inquiry: Inquiry, stake: Stake, descendants: Sequence[str]) -> tuple[Safety, tuple[str, ...] | None]:
    """Also gives the tools that were called, or None when nothing says."""
    since, death = stake.standing.turn_began_at, stake.death
    histories = [[seen for seen in stake.before if seen.at >= since]]
    for run in descendants:
        own = inquiry.case.runs.get(run, ())
        histories.append([s for s in own if s.at >= since and (s.at <= death.at + SLACK or s.process == death.process)])
    effects = [seen for history in histories for seen in history if seen.kind == "effect"]
    tools = tuple(dict.fromkeys(_tool(effect) for effect in effects))
    if any(not effect.about.idempotency_key for effect in effects):
        return "unsafe", tools
    if all(_tells_every_effect(inquiry, history) for history in histories if history):
        return "safe", tools
    return "unknown", tools or None


def began_again(stake: Stake) -> bool:
    for seen in stake.later:
        if seen.kind == "started":
            return True
        if seen.kind == "step" and seen.step is not None:
            saved = stake.standing.checkpoint
            # Going back to the last checkpoint is resuming, even when that checkpoint is at the very start.
            return seen.step <= 1 < (stake.standing.step or 0) and (saved is None or (saved.step or 0) > 1)
        if seen.kind in ("resumed", "checkpoint"):
            return False
    return False


def repeated_tools(stake: Stake) -> tuple[str, ...]:
    """Calls that no checkpoint covered and that were made again. A call under the same key is not a repeat."""
    standing = stake.standing
    since = standing.turn_began_at
    if (saved := standing.checkpoint) and not began_again(stake):
        # A checkpoint that is saved in the background is announced after later steps have begun.
        saved_steps = (
            s.at for s in stake.before if s.kind == "step" and s.step == saved.step and since <= s.at <= saved.at
        )
        since = saved.at if saved.step is None else max(saved_steps, default=saved.at)
    made = [seen for seen in stake.before if seen.kind == "effect" and seen.at >= since]
    repeats = []
    for seen in stake.later:
        if seen.kind == "finished":
            break
        same_tool = [first for first in made if seen.kind == "effect" and _tool(first) == _tool(seen)]
        if any(not (first.about.idempotency_key and seen.about.idempotency_key) for first in same_tool):
            repeats.append(_tool(seen))
    return tuple(dict.fromkeys(repeats))


def work_lost(stake: Stake, *, from_checkpoint: bool) -> WorkLost:
    if stake.nature != "work":
        return WorkLost()
    standing: Standing = stake.standing
    saved = standing.checkpoint if from_checkpoint else None
    origin = saved or standing.start
    if origin is None:
        return WorkLost()
    saved_step = saved.step if saved else 0
    unsaved = [s for s in stake.before if s.kind == "step" and s.at >= origin.at]
    if saved and saved_step is not None:
        unsaved = [s for s in stake.before if s.kind == "step" and s.at >= standing.turn_began_at]
        unsaved = [s for s in unsaved if (s.at > saved.at if s.step is None else s.step > saved_step)]
    steps = None
    if standing.step is not None and saved_step is not None:
        steps = max(standing.step - saved_step, 0)
    elif any(seen.source != "store" for seen in unsaved):  # A poll sees only some of the steps.
        steps = len(unsaved)
    counts_tokens = any(seen.tokens is not None and seen.kind == "step" for seen in stake.before)
    if steps is None and saved is None:
        # A store shows steps only as checkpoints, which a run that begins again leaves behind.
        unsaved = [s for s in stake.before if s.kind == "checkpoint" and s.source == "store" and s.at >= origin.at]
        numbers = [max(seen.step, 0) for seen in unsaved if seen.step is not None]
        steps = numbers[-1] - numbers[0] if len(numbers) > 1 else None
        counts_tokens = any(seen.tokens is not None for seen in unsaved)
    stopped_at = standing.pause.at if standing.pause else stake.death.at
    return WorkLost(
        seconds=round(max(stopped_at - origin.at, 0.0), 3),
        steps=steps,
        tokens=sum(seen.tokens or 0 for seen in unsaved) if counts_tokens else None,
    )


def _tells_every_effect(inquiry: Inquiry, history: Sequence[Sighting]) -> bool:
    starts = [seen for seen in history if seen.kind == "started"]
    if any(seen.source == "store" and seen.about.effects_reported for seen in starts):
        return True
    promises = [seen.about.effects_reported for seen in starts if seen.source == "events"]
    processes = {seen.process for seen in history if seen.source == "events"}
    return bool(promises) and all(promises) and not any(inquiry.has_gap(p, history[0].at) for p in processes)


def _tool(effect: Sighting) -> str:
    return effect.about.tool or UNNAMED_TOOL
