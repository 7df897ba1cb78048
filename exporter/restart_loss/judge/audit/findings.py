"""Gathers what is known about how a workload takes a death, and works out what of it still holds."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from functools import cached_property
from itertools import islice

from restart_loss.evidence import QueueBehaviour, StopSettings, TraitKind, Verdict, Workload, WorkloadTrait
from restart_loss.judge import visibility
from restart_loss.judge.audit.past_deaths import PastDeath, after_past_sigterms, past_deaths
from restart_loss.judge.audit.run_lengths import SAMPLED_RUNS, RunLength, measure, run_length
from restart_loss.judge.blindness import Blindness
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.deliveries import is_held
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.run_state import kind_of

CHECKED_EVERY = 1200.0  # How often the autoscaler and the budget are stated anew, so that they are not forgotten.


@dataclass(frozen=True)
class Findings:
    workload: Workload
    at: float
    traits: set[TraitKind]
    blind: Blindness | None
    stop: StopSettings | None  # Of the newest pod.
    usual_length: RunLength | None
    longest_was_cut_off: bool  # A death ended a run that had lasted longer than any that is known to have finished.
    deaths: list[PastDeath]  # Oldest first.
    behaviour: QueueBehaviour | None
    checkpoints: bool
    polled: bool  # Callers ask about runs.
    sessions: bool  # Its runs are sessions, which callers hold open and no drain ends.
    redelivers: bool  # A broker brings back a job that was running.
    kept: PastDeath | None  # The death at which a store showed that.
    shared: bool  # One process has answered for another's run.
    misrouted: bool  # One process has failed to.
    autoscaler: str | None  # Empty if there is none, and None if that could not be checked.
    budget: str | None

    @property
    def sees_work(self) -> bool:
        return bool(self.traits & {"shows_work", "store_bound"})

    @property
    def in_memory(self) -> bool:
        """Callers ask for ids that are known to be in one process only."""
        return "memory_sessions" in self.traits or (self.misrouted and not self.shared)

    @property
    def results_may_vanish(self) -> bool:
        """Callers come back for results, and nothing shows that a new pod could give them."""
        return self.in_memory or ((self.polled or self.sessions) and not (self.shared or self.checkpoints))

    @cached_property
    def length(self) -> RunLength | None:
        """However rare such runs are, one that outlasted the grace period shows what that must allow for."""
        overran, usual = max((past.longest_open for past in self.forced_deaths), default=0.0), self.usual_length
        is_longer = self.stop is not None and overran > max(self.stop.after_sigterm, usual.seconds if usual else 0)
        return RunLength(overran, "unfinished") if is_longer else usual

    @property
    def outlasts_grace(self) -> bool:
        return bool(self.length and self.stop and self.length.seconds > self.stop.after_sigterm)

    @cached_property
    def harmful_deaths(self) -> list[PastDeath]:
        """Those whose harm nothing has put right since."""
        return [past for past in self.deaths if past.harmed and not self._is_put_right(past)]

    @cached_property
    def forced_deaths(self) -> list[PastDeath]:
        """Kills at the end of the grace period, unless that has been raised or a later revision has stopped in time."""
        return [
            past
            for past in self.deaths
            if past.ran_out_of_grace
            and not self._has_more_grace_than(past)
            and not any(later.stopped_in_time for later in _of_later_revisions(past, self.deaths))
        ]

    @cached_property
    def resume(self) -> PastDeath | None:
        """The latest death that shows that its runs are resumed."""
        for past in reversed(self.deaths if self._resumed_or_drained else ()):
            if past.resumed and (self.checkpoints or not past.had_checkpoints):
                return past
            if past in self.harmful_deaths:
                break
        return None

    @cached_property
    def drain(self) -> PastDeath | None:
        """The latest death that shows that it finishes its runs on SIGTERM."""
        for past in reversed(self.deaths):
            if past.drained:
                return None if self.shell_in_doubt else past
            if past.orderly and (past.left_open or past.harmed):
                break
        return None

    @property
    def early_exit(self) -> PastDeath | None:
        """The latest orderly stop that found it busy, if it then exited with runs open and time to spare."""
        past = next((p for p in reversed(self.deaths) if p.orderly and (p.left_open or p.drained)), None)
        return past if past and past.left_open and not (past.death.forced or past.resumed) else None

    @cached_property
    def drain_suffices(self) -> bool:
        if self.length is None or self.stop is None or not self.drain:
            return False
        spoilt = any(past.orderly for past in (*self.harmful_deaths, *self.forced_deaths))
        return not (self.outlasts_grace or self.longest_was_cut_off or self.results_may_vanish or spoilt)

    @property
    def shell_in_doubt(self) -> bool:
        """A shell is PID 1, and no pod with one has yet stopped before it was killed."""
        stopped = (past for past in self.deaths if past.stopped_in_time)
        return bool(self.stop and self.stop.shell) and not any(past.stop and past.stop.shell for past in stopped)

    def _is_put_right(self, past: PastDeath) -> bool:
        if self.checkpoints and not past.had_checkpoints:
            return True
        if past.ran_out_of_grace and self._has_more_grace_than(past):
            return True
        # A broker makes good what was lost with a whole container. It does not stop work from being done twice.
        only_lost = past.outcomes["lost"] and not (past.repeated_effects or past.death.worker is not None)
        if only_lost and self.kept and any(_of_later_revisions(past, [self.kept])):
            return True
        good = self._resumed_or_drained
        return bool(good) and any(later.resumed or past.orderly for later in _of_later_revisions(past, good))

    @cached_property
    def _resumed_or_drained(self) -> list[PastDeath]:
        return [past for past in self.deaths if past.resumed or past.drained]

    def _has_more_grace_than(self, past: PastDeath) -> bool:
        return bool(self.stop and past.stop and self.stop.after_sigterm > past.stop.after_sigterm)


def _of_later_revisions(past: PastDeath, deaths: Iterable[PastDeath]) -> Iterator[PastDeath]:
    """Another pod of the same revision may only have been lucky."""
    for later in deaths:
        old, new = past.process, later.process
        if old and new and new.at > old.at and (new.revision != old.revision or not new.revision):
            yield later


def _kept_by_broker(deaths: list[PastDeath]) -> PastDeath | None:
    """The latest death of a container at which the broker kept the running jobs, unless one was not kept since."""
    for past in reversed(deaths):
        if past.death.worker is None:
            if past.left_open and (past.outcomes["lost"] or past.outcomes["pending"]):
                break
            if past.kept_running:
                return past
    return None


def findings_on(
    context: JudgeContext,
    workload: Workload,
    traits: set[TraitKind],
    blind: Blindness | None,
    pending: Iterable[Verdict],
    *,
    longest_open: float,
    misrouted: bool,
) -> Findings:
    index = context.index
    current = [process for process in visibility.current_processes(index, workload) if process.main]
    current.sort(key=lambda process: (process.terminating_at is None, process.at, process.id), reverse=True)
    # Of a pod's several main containers, the one that does the work matters.
    newest = [process for process in current if process.uid == current[0].uid]
    newest.sort(key=lambda process: not context.has_trait("shows_ids", process.id))
    behaviour = next(filter(None, (context.behaviour_of(workload, p.id, p.container) for p in newest)), None)
    deaths = past_deaths(context, workload, pending)
    with_sessions, holds_jobs = context.lately("latest runs", lambda: _sessions_and_holds(index))
    measured = context.lately(("run length", workload), lambda: measure(context, workload))
    ever = {kind for kind in index.trait_kinds() if any(t.workload == workload for t in index.traits_of_kind(kind))}
    # A new revision is taken to save as the earlier ones did, until a run has finished in it without a checkpoint.
    saves = traits if "shows_ends" in traits else traits | (ever - {"store_checkpoints"})
    cut_off = max((past.longest_open for past in deaths), default=0.0)
    known, kept = run_length(context, workload, measured, cut_off), _kept_by_broker(deaths)
    redelivers = (behaviour.redelivers_running or True in context.redelivering_deaths) if behaviour else holds_jobs
    return Findings(
        workload=workload,
        at=context.now,
        traits=traits,
        blind=blind,
        stop=newest[0].stop if newest else None,
        usual_length=run_length(context, workload, measured, max(longest_open, cut_off)),
        longest_was_cut_off=known is not None and known.basis == "unfinished",
        deaths=deaths,
        behaviour=behaviour,
        checkpoints=bool(saves & {"shows_durable_checkpoints", "store_checkpoints"}),
        polled="shows_answers" in ever or any(past.refused_a_caller for past in deaths),
        sessions=workload in with_sessions,
        redelivers=redelivers or kept is not None,
        kept=kept,
        shared=context.shared_lately or ("shared_state" in ever and not misrouted),
        misrouted=misrouted,
        autoscaler=_checked(context, workload, "autoscaler"),
        budget=_checked(context, workload, "disruption_budget"),
    )


def worth_remembering(context: JudgeContext, workload: Workload) -> Iterator[WorkloadTrait]:
    """Yields what the audit has seen in runs that are about to be forgotten."""
    if (length := run_length(context, workload, measure(context, workload))) and length.basis == "finished":
        yield WorkloadTrait(workload, length.at, length.at, "run_length", detail=f"{length.seconds:.1f}")
    for death, kind in after_past_sigterms(context, workload):
        yield WorkloadTrait(workload, death.at, death.at, kind, death.process)
    for process in visibility.current_processes(context.index, workload) if context.shared_lately else ():
        yield WorkloadTrait(workload, process.at, process.at, "shared_state", process.id)


def _sessions_and_holds(index: EvidenceIndex) -> tuple[set[Workload], bool]:
    """Of the latest runs: the workloads in which some are sessions, and whether a broker has held any."""
    latest = list(islice(reversed(index.runs.values()), SAMPLED_RUNS))
    shown = {(event.kind, event.source) for events in latest for event in events}
    sessions = (events[0].workload for events in latest if kind_of(events) == "session")
    holds = (is_held(events[:-1] if events[-1].kind == "released" else events) for events in latest)
    return set(sessions if ("started", "session") in shown else ()), "held" in dict(shown) and any(holds)


def _checked(context: JudgeContext, workload: Workload, kind: TraitKind) -> str | None:
    trait = context.index.fact(WorkloadTrait, workload, f"{kind}/")
    return trait.detail if trait and trait.until > context.now - 2 * CHECKED_EVERY else None
