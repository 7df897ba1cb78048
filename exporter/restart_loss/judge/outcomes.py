"""What became of a run that was open in a process when it died."""

from typing import NamedTuple

from restart_loss.evidence import Certainty, Outcome
from restart_loss.judge import effects
from restart_loss.judge.inquiry import Inquiry
from restart_loss.judge.nameless import Nameless
from restart_loss.judge.policy import ABANDONED_AFTER
from restart_loss.judge.sharing import may_be_reissued
from restart_loss.judge.stakes import Stake


class Finding(NamedTuple):
    outcome: Outcome
    reason: str
    certainty: Certainty | None = None


CONFIRMED = Finding("lost", "It was alive in the process that died, and was then not found.", "confirmed")
SILENT = Finding("lost", "It was open with no durable checkpoint, and showed no life after the death.", "inferred")
NAMELESS = Finding("lost", "It was open, and not-founds that carry no id began with the death.", "inferred")
ORPHAN = Finding(
    "lost", "The dead process accepted a job without logging its id, and this id was not found just after.", "inferred"
)
UNOWNED = Finding(
    "lost", "Nothing names its process, but it was not found after the death, nor alive since.", "inferred"
)
STRANDED = Finding("stranded", "It has a durable checkpoint, and nothing has picked it up.")
RESUMED = Finding("resumed", "Another process went on with it.")
RESTARTED = Finding("redone", "It began again from the start.")
REPEATED = Finding("redone", "It went on, and repeated a side effect.")
PENDING = Finding("pending", "The settle time has not passed.")


def finding_for(inquiry: Inquiry, nameless: Nameless, stake: Stake) -> Finding | None:
    if stake.standing.is_resting(stake.settled_at):
        return None
    if stake.later:
        return _went_on(inquiry, stake)
    durable = stake.standing.is_durable(stake.settled_at)
    settled = inquiry.now >= stake.settled_at
    # A successor may answer 404 until it has loaded a checkpoint, and a survivor may yet show that it has the run.
    if confirms(inquiry, stake) and (settled or not (durable or stake.may_be_elsewhere)):
        if inquiry.awaits_last_lines(stake.death):
            return PENDING
        return UNOWNED if stake.may_be_elsewhere else CONFIRMED
    if stake.nature != "work" and inquiry.shared(stake.death):
        return None
    if not settled:
        return PENDING
    if _may_have_ended_unseen(inquiry, stake) or _was_abandoned(stake):
        return None
    if durable:
        return STRANDED
    if stake.nature == "work":
        return SILENT
    if stake.may_be_elsewhere:
        return None
    if stake.standing.start and nameless.began_with(stake.death):
        return NAMELESS
    return SILENT if stake.nature == "session" else None


def confirms(inquiry: Inquiry, stake: Stake) -> bool:
    """Where state is shared, a 404 in an access log is an expiry, unless the run is known to have been unsaved."""
    if not stake.not_founds:
        return False
    if any(seen.source == "events" for seen in stake.not_founds):
        return True
    if stake.nature == "id" and _must_have_expired(inquiry, stake):
        return False
    unsaved_work = stake.nature == "work" and not stake.standing.is_durable(stake.settled_at)
    return unsaved_work or not inquiry.shared(stake.death)


def _must_have_expired(inquiry: Inquiry, stake: Stake) -> bool:
    """Nobody had asked for it in longer than another id's whole life. Among several workers a 404 shows no expiry."""
    unasked_for = stake.death.began_at - max(seen.last for seen in stake.before)
    return unasked_for >= inquiry.shortest_life and not inquiry.hinted("several_workers", stake.death.process)


def _went_on(inquiry: Inquiry, stake: Stake) -> Finding | None:
    if stake.nature == "work":
        if effects.began_again(stake):
            return RESTARTED
        return REPEATED if effects.repeated_tools(stake) else RESUMED
    starts = [seen for seen in stake.later if seen.kind == "started"]
    if not starts:
        if not all(may_be_reissued(inquiry.case, seen) for seen in stake.later):
            return RESUMED
        return CONFIRMED if confirms(inquiry, stake) else None
    if inquiry.shared(stake.death):
        return None
    # A caller who was told "not found" and made the id anew has still lost what it held.
    return CONFIRMED if any(seen.at < starts[0].at for seen in stake.not_founds) else RESTARTED


def _may_have_ended_unseen(inquiry: Inquiry, stake: Stake) -> bool:
    if any(seen.source == "store" for seen in stake.before):
        return False
    death = stake.death
    hides_the_end = any(
        # A lost node's log always breaks off, and that silence is the death itself.
        gap.until >= stake.standing.turn_began_at and not (death.cause == "node_lost" and gap.reason == "unreadable")
        for gap in inquiry.case.gaps_in.get(death.process, ())
    )
    return hides_the_end or (stake.nature == "work" and inquiry.has_gap_after(death, stake.settled_at))


def _was_abandoned(stake: Stake) -> bool:
    idle = stake.death.at - max(seen.last for seen in stake.before)
    return stake.standing.pause is None and idle > ABANDONED_AFTER
