"""Finds the runs that a store shows open, and whose process must have died before watching began."""

import re
from dataclasses import dataclass

from restart_loss.evidence import NO_DETAILS, Outcome, Process, RunEvent, Verdict
from restart_loss.judge import pickup_wait, side_effects
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.outcomes import REPEATED, RESTARTED, RESUMED
from restart_loss.judge.policy import SLACK
from restart_loss.judge.run_state import RunState, is_work, state_after

REASON = (
    "It was stranded before watching began. Its store shows it as open, but its last progress is older than all "
    "of the workload's processes."
)
WAITING = "Its store shows it open from before the workload's processes started. One of them may yet pick it up."
UNSEEN_POD = "unseen://"  # Before the pod's name, in place of a process that was never seen.


@dataclass
class _OpenRun:
    run: str
    state: RunState
    before: list[RunEvent]
    later: list[RunEvent]  # Signs of life since the oldest process started.


def verdict_before_watching(context: JudgeContext, root: str) -> Verdict | None:
    """The verdict names no death, since none was seen."""
    index, oldest = context.index, context.oldest_process
    if oldest is None:
        return None
    tree = [_split(context, run, oldest) for run in index.tree(root) if run in index.runs]
    left_open = [one for one in tree if _was_left_open(one)]
    if not left_open:
        return None
    first, *others = left_open
    decided = _outcome(context, oldest, first, goes_on=any(one.later for one in tree))
    if decided is None:
        return None
    (outcome, reason), state = decided, first.state
    tools = side_effects.tools_in(event for one in tree for event in one.before if event.at >= state.turn_began_at)
    start = state.start.about if state.start else NO_DETAILS
    return Verdict(
        workload=first.before[-1].workload,
        at=context.now,
        revised_at=context.now,
        run=first.run,
        root=root,
        death="",
        died_at=oldest.seen_at,
        cause="unknown",
        outcome=outcome,
        reason=reason,
        replay="unsafe" if tools else "unknown",
        tools=tools or None,
        repeated_tools=side_effects.repeated_tools(first) if outcome == "redone" else (),
        children=tuple(one.run for one in others),
        tools_in_flight=side_effects.tools_in_flight(state, first.before) if outcome == "stranded" else (),
        has_checkpoint=state.checkpoint is not None,
        rests_on_timing=True,
        input=start.input,
        workflow=start.workflow,
    )


def _split(context: JudgeContext, run: str, oldest: Process) -> _OpenRun:
    before: list[RunEvent] = []
    since: list[RunEvent] = []
    for event in context.index.runs[run]:
        is_old = event.at < oldest.at - SLACK and event.process not in context.index.processes
        (before if is_old else since).append(event)
    state = state_after(before)
    if since and not any(map(is_work, since)) and not _was_reported(context, run):
        state = state_after(before + since)  # Its row may have been failed or deleted in the meantime.
    return _OpenRun(run, state, before, [event for event in since if is_work(event)])


def _was_left_open(one: _OpenRun) -> bool:
    latest = one.state.latest
    if latest is None or latest.source != "store" or one.state.closing or one.state.pause:
        return False
    if not latest.process.startswith(UNSEEN_POD):
        return True
    # A store may be shared with a workload that is not watched, and whose pod is alive.
    suffix = "-[a-z0-9]+" * (
        2 if latest.workload.kind in ("Deployment", "DeploymentConfig", "Rollout", "CronJob") else 1
    )
    return bool(re.fullmatch(re.escape(UNSEEN_POD + latest.workload.name) + suffix, latest.process))


def _outcome(context: JudgeContext, oldest: Process, one: _OpenRun, *, goes_on: bool) -> tuple[Outcome, str] | None:
    if not goes_on:
        wait = pickup_wait.AFTER_DEATH if context.policy.waits_for_pickups else 0.0
        # A process that picked it up at its start shows that only with the next checkpoint.
        wait = max(wait, context.settle_time(oldest.workload))
        return ("pending", WAITING) if context.is_before(oldest.at + wait) else ("stranded", REASON)
    if not _was_reported(context, one.run):
        return None  # It went on by itself, after a restart of which nothing is known.
    if side_effects.began_again(one):
        return "redone", RESTARTED.reason
    return ("redone", REPEATED.reason) if side_effects.repeated_tools(one) else ("resumed", RESUMED.reason)


def _was_reported(context: JudgeContext, run: str) -> bool:
    return "" in context.index.current_verdicts_on(run)
