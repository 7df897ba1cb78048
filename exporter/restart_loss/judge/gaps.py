"""What each gap in the evidence could be hiding."""

from collections.abc import Iterable, Sequence

from restart_loss.evidence import EVICTED, UNREADABLE_PROGRESS, Death, Gap, RunEvent, WorkloadTrait
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.policy import HOUR, SLACK


def may_hide_the_end(context: JudgeContext, death: Death, since: float) -> bool:
    """Whether the dead process may have logged a run's end that was not read."""
    return any(
        # A lost node's log always breaks off, and that silence is the death itself.
        gap.until >= since and not (death.cause == "node_lost" and gap.reason == "unreadable")
        for gap in _of_any_line(context.index.gaps_in.get(death.process, ()))
    )


def may_hide_a_pickup(context: JudgeContext, death: Death, until: float) -> bool:
    return any(
        gap.at <= until
        and gap.until > death.at + SLACK
        and gap.process != death.process
        and context.is_main(gap.process)
        for gap in _of_any_line(context.index.facts(Gap))
    )


def may_hide_a_whole_run(context: JudgeContext, death: Death) -> bool:
    """Whether an id that was only polled may be a run that logged its start and its end unseen, before the death."""
    return "shows_work" in context.index.trait_kinds() and any(
        gap.at <= death.at and gap.until >= death.began_at - HOUR and context.is_main(gap.process)
        for gap in _of_any_line(context.index.facts(Gap))
    )


def may_hide_an_effect(context: JudgeContext, death: Death, events: Sequence[RunEvent], since: float) -> bool:
    """Whether a side effect of a tree of runs may be missing from its events.

    A gap in any process counts, since a whole child run or an earlier attempt could be inside it.
    """
    index, own = context.index, {event.process for event in events}
    if any(event.kind == "unreadable" and event.last >= since for event in events):
        return True
    # A line with the marker that is taken for a caller's text could also be the program's own.
    doubtful = (trait for trait in index.facts(WorkloadTrait) if trait.kind == "marker_without_event")
    if any(trait.process in own and trait.until >= since for trait in doubtful):
        return True
    for gap in index.facts(Gap):
        if gap.reason == EVICTED:
            # Trees are evicted whole, so only one that began again afterwards can lack a part.
            hides = gap.at <= since + SLACK
        elif gap.process in own and gap.until >= since:
            hides = gap.process == death.process or gap.at <= death.at + SLACK
        elif context.is_main(gap.process):
            end = index.end_of(gap.process)
            earlier_attempt = end is not None and since - HOUR <= end <= since + SLACK and gap.until >= end - HOUR
            hides = earlier_attempt or (gap.until >= since and gap.at <= death.at + SLACK)
        else:
            hides = False
        if hides:
            return True
    return False


def _of_any_line(gaps: Iterable[Gap]) -> Iterable[Gap]:
    """Leaves out the gaps that are known to hold no end and no pickup of a run that is still tracked."""
    return (gap for gap in gaps if gap.reason not in (EVICTED, UNREADABLE_PROGRESS))
