"""Ranks a workload's risk of losing work, and picks the one fix that would help it most."""

from math import ceil
from typing import Literal, NamedTuple, get_args

from restart_loss.evidence import Cause
from restart_loss.judge.audit.findings import Findings
from restart_loss.judge.audit.past_deaths import ORDERLY
from restart_loss.judge.blindness import NO_WORK
from restart_loss.judge.policy import HOUR

Risk = Literal["loses_work", "at_risk", "unknown", "safe"]  # Worst first.
WORST_FIRST: tuple[Risk, ...] = get_args(Risk)

HEADROOM = 1.2
UNFINISHED_HEADROOM = 2.0  # For a length that is only a lower bound.
LONGEST_GRACE = HOUR  # A longer one would hold up every drain, and node upgrades do not wait for it.

_CAUSES: tuple[Cause, ...] = tuple(cause for cause in get_args(Cause) if cause != "unknown")
_SAVE = "Save a checkpoint outside the process after each step, and resume open runs at start-up."
_SHARE = "Keep jobs and their results outside the process, in a database or Redis, and resume open ones at start-up."
_SHARE_SESSIONS = "Keep sessions outside the process, in a database or Redis, or serve without sessions."
_RESUME = "Resume open runs from their checkpoints at start-up."
_DRAIN = "On SIGTERM, stop taking new runs, finish the open ones, and exit."
_EXEC = "Put `exec` before the last command of the container's shell script, so that SIGTERM reaches the application."
_HANDLE_SIGTERM = (
    "Make the process exit on SIGTERM once its work is done, and raise `terminationGracePeriodSeconds` if that takes "
    "longer. In a Dockerfile, write CMD as a JSON list, since otherwise a shell gets the signal."
)
_TRY_IT = "Restart it once while a run that you can spare is open, and audit it again."
_TRY_A_LONG_RUN = "Let one of its longest runs finish, and audit it again. That shows whether anything needs changing."
_GUESS = "That is a guess, since its longest run was not seen to finish: allow for the longest that you expect."


class Fix(NamedTuple):
    text: str
    grace: int | None = None  # The grace period that it sets.


class Assessment(NamedTuple):
    risk: Risk
    fix: Fix | None
    safe_against: tuple[Cause, ...]
    findings: Findings


def assess(found: Findings) -> Assessment:
    safe_against = _safe_against(found)
    risk = _risk(found, safe_against)
    return Assessment(risk, None if risk == "safe" else _fix(found, risk), safe_against, found)


def has_no_work(found: Findings) -> bool:
    return found.blind is not None and found.blind.reason == NO_WORK and not found.harmful_deaths


def _safe_against(found: Findings) -> tuple[Cause, ...]:
    if has_no_work(found):
        return _CAUSES
    if found.blind or found.in_memory:
        return ()
    if found.resume and not found.harmful_deaths:
        if not found.resume.resumed_unwarned:
            return ORDERLY
        moved = any(past.resumed and past.resumed_on_another_node for past in found.deaths)
        return tuple(cause for cause in _CAUSES if moved or cause != "node_lost")
    return ORDERLY if found.drain_suffices else ()


def _risk(found: Findings, safe_against: tuple[Cause, ...]) -> Risk:
    if any(past.destroyed_work for past in found.harmful_deaths) or found.in_memory:
        return "loses_work"
    if found.harmful_deaths:
        return "at_risk"
    if safe_against:
        return "safe"
    if found.sees_work and not (found.blind or found.checkpoints):
        return "loses_work" if found.outlasts_grace and not found.redelivers else "at_risk"
    no_time = found.stop is not None and not found.stop.after_sigterm
    forgets_jobs = found.behaviour is not None and not found.redelivers
    warning_signs = found.forced_deaths or found.shell_in_doubt or no_time or found.results_may_vanish or forgets_jobs
    return "at_risk" if warning_signs and not found.checkpoints else "unknown"


def _fix(found: Findings, risk: Risk) -> Fix:
    harm = found.harmful_deaths[-1] if found.harmful_deaths else None
    if found.checkpoints and not found.in_memory:
        if harm and harm.repeated_effects:
            return Fix("Give each side effect an idempotency key made from what it is meant to do.")
        return Fix(_SAVE if harm and harm.outcomes["lost"] else _RESUME if harm else _TRY_IT)
    if found.results_may_vanish and not found.blind:
        return Fix(_SHARE_SESSIONS if found.sessions else _SHARE)
    redelivery = found.behaviour.prevention if found.behaviour and not found.redelivers else ""
    only_sudden = harm and not any(past.orderly for past in found.harmful_deaths)  # No grace period helps with those.
    if not only_sudden and (fix := _fix_for_an_orderly_stop(found)):
        if not redelivery or redelivery in fix.text:
            return fix
        return fix._replace(text=f"{fix.text} For a job that is killed anyway: {redelivery}")
    if harm:
        return Fix(harm.prevention or redelivery or _SAVE)
    if found.blind:
        return Fix(found.blind.change)
    if not found.sees_work:
        return Fix("Log each job's id when it starts and when it ends, so that its work can be followed.")
    if redelivery:
        return Fix(redelivery)
    if found.drain and found.longest_was_cut_off:
        return Fix(_TRY_A_LONG_RUN)
    # A queue's worker may well drain already.
    return Fix(_TRY_IT if risk == "unknown" or found.drain or found.behaviour else _DRAIN)


def _fix_for_an_orderly_stop(found: Findings) -> Fix | None:
    grace = _needed_grace(found)
    if grace and grace > LONGEST_GRACE:
        return Fix(_SAVE)
    change = _needed_for_a_drain(found)
    if grace:
        setting = f"Set `terminationGracePeriodSeconds: {grace}`"
        text = f"{change} {setting} as well." if change else f"{setting}."
        is_guess = found.outlasts_grace and found.length and found.length.basis == "unfinished"
        return Fix(f"{text} {_GUESS}" if is_guess else text, grace)
    if change:
        return Fix(change)
    return Fix(_HANDLE_SIGTERM) if found.forced_deaths else None


def _needed_for_a_drain(found: Findings) -> str | None:
    """The change without which no grace period would help."""
    if found.shell_in_doubt:
        return _EXEC
    if any(past.started_after_sigterm for past in found.forced_deaths):
        return _DRAIN
    if past := found.early_exit:
        return _DRAIN if found.kept else past.prevention or _DRAIN
    return None


def _needed_grace(found: Findings) -> int | None:
    """None if the grace period is long enough, as far as is known."""
    stop, length = found.stop, found.length
    if stop is None:
        return None
    if length and found.outlasts_grace:
        needed = length.seconds * (UNFINISHED_HEADROOM if length.basis == "unfinished" else HEADROOM)
    elif not stop.after_sigterm:
        needed = 30.0  # Kubernetes' default.
    else:
        return None
    return 10 * ceil(round(needed + (stop.pre_stop or 0)) / 10) or 10
