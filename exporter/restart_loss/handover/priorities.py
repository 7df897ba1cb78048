"""Orders a workload's evidence by priority for the handover record, and marks what did not fit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum, auto
from heapq import nlargest
from typing import NamedTuple

from restart_loss.engine.workload_state import WorkloadState
from restart_loss.evidence import (
    CounterBase,
    CounterIncrement,
    Evidence,
    Gap,
    Lesson,
    Outage,
    QueueBehaviour,
    Replicas,
    Rollout,
    RunEvent,
    RunTally,
    SavedState,
    Suspicion,
    Verdict,
    Workload,
    WorkloadMetadata,
    WorkloadTrait,
)
from restart_loss.handover.open_runs import OpenRunClaims, state_of
from restart_loss.judge.context import LATE_EVIDENCE, JudgeContext
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.policy import HOUR, Policy
from restart_loss.judge.run_state import PROGRESS, kind_of
from restart_loss.judge.shared_state import answers_for_others, may_be_a_fixed_path

LARGEST_TREE = 4000  # In events. A larger tree of runs would crowd out every line after it.
PROOFS_OF_SHARING = 30
MOST_GAPS = 20
MOST_RUNS = 4000  # About as many as fit. Sorting every run in memory would take too long at SIGTERM.
_SIGNS_OF_LIFE = PROGRESS | {"alive"}


class Priority(IntEnum):
    """Highest first. Evidence that prevents a false page comes before evidence that would give a true one."""

    COUNTER_BASE = auto()
    PROCESS = auto()
    LESSON = auto()
    WORKLOAD = auto()
    PROOF_OF_SHARING = auto()
    CORRECTION = auto()
    IDLESS = auto()
    LATEST_VERDICT = auto()
    LATEST_INCREMENT = auto()
    DYING_RUN = auto()
    LATE_CORRECTION = auto()
    JUST_ENDED = auto()
    OWN_RUN = auto()
    OTHER_RUN = auto()
    VERDICT = auto()
    INCREMENT = auto()
    BACKGROUND = auto()
    HISTORY = auto()
    # These follow all runs, because an accepted job whose run is left out looks like one whose id was never logged.
    ACCEPTED = auto()


# For each priority: how many lines may have it, and the lower priority that the older lines get.
_QUOTAS = {
    Priority.PROCESS: (200, Priority.VERDICT),
    Priority.WORKLOAD: (300, Priority.INCREMENT),
    Priority.IDLESS: (300, Priority.BACKGROUND),
    Priority.JUST_ENDED: (500, Priority.BACKGROUND),
    Priority.LATEST_VERDICT: (100, Priority.VERDICT),
    Priority.LATEST_INCREMENT: (400, Priority.INCREMENT),
}


class Line(NamedTuple):
    """Evidence that is handed over whole or not at all."""

    priority: Priority
    at: float
    evidence: tuple[Evidence, ...]
    open_or_judged: bool = False  # It holds a run that is open, or was recently judged.


class RecordSelection:
    """The lines of a record, in order of priority. Build it under the engine's lock; using it needs no lock."""

    def __init__(self, state: WorkloadState, policy: Policy, claims: OpenRunClaims, own_uid: str, now: float) -> None:
        index = self._index = state.index
        open_deaths = JudgeContext(index, policy, now).open_deaths.values()
        self.has_open_deaths = bool(open_deaths)
        self._history_ends = min((death.began_at for death in open_deaths), default=now) - 2 * HOUR
        self._claims = claims
        self._own = {process.id for process in index.processes.values() if process.uid == own_uid}
        self._dying = {death.process for death in open_deaths} | {
            p.id for p in index.processes.values() if p.terminating_at and index.end_of(p.id) is None
        }
        # From then on an end may be the shutdown's doing, or leave a result that nobody has collected.
        stopping = [p.terminating_at for p in index.processes.values() if p.id in self._dying and p.terminating_at]
        self._last_minutes = min([now, *stopping, *(death.began_at for death in open_deaths)]) - LATE_EVIDENCE
        self._proofs = _proofs_of_sharing(index)
        runs = self._candidate_runs(state)
        runs.update(
            self._proofs, index.verdicts_on, index.suspicions_on, filter(index.runs.__contains__, claims.runs())
        )
        roots = {index.root(run) if run in index.parent else run for run in runs}
        self.lines = _in_order([*self._facts(), *map(self._tree, sorted(roots))])
        skipped = [run for run in index.runs if run not in runs and run not in index.parent and run not in roots]
        if skipped:
            self.lines = [line for line in self.lines if line.priority != Priority.ACCEPTED]
        self._skipped_open_runs = sum(run in state.open_runs for run in skipped)
        not_founds = (event for run in skipped if run in index.not_found_runs for event in index.runs[run])
        self._skipped_not_founds = Line(Priority.HISTORY, 0, tuple(not_founds))

    def runs_left_out(self, taken: int) -> int:
        """Counts the open or recently judged runs that are missing if only the first `taken` lines are written."""
        return self._skipped_open_runs + sum(line.open_or_judged for line in self.lines[taken:])

    def omission_markers(self, taken: int) -> list[Evidence]:
        """Returns evidence that stands in for the lines after `taken`, so that their absence misleads no reader."""
        left_out = self.lines[taken:]
        return [
            *self._counter_bases(left_out),
            *_not_founds_shed([*left_out, self._skipped_not_founds]),
            *_gaps(left_out),
        ]

    def _candidate_runs(self, state: WorkloadState) -> set[str]:
        runs = state.index.runs
        urgency = dict.fromkeys(self._own, 1) | dict.fromkeys(self._dying, 2)

        def rank(run: str) -> tuple[bool, bool, int, float]:
            last = runs[run][-1]
            return run in state.open_runs, last.kind in _SIGNS_OF_LIFE, urgency.get(last.process, 0), last.at

        return set(runs if len(runs) <= MOST_RUNS else nlargest(MOST_RUNS, reversed(runs), key=rank))

    def _facts(self) -> Iterable[Line]:
        index = self._index
        of_process: defaultdict[str, list[Evidence]] = defaultdict(list)
        attached: tuple[Gap | WorkloadTrait | QueueBehaviour | SavedState, ...] = (
            *index.facts(Gap),
            *index.facts(WorkloadTrait),
            *index.facts(QueueBehaviour),
            *index.facts(SavedState),
        )
        for fact in attached:
            if fact.process:
                of_process[fact.process].append(fact)
            else:
                yield Line(
                    Priority.COUNTER_BASE if isinstance(fact, WorkloadTrait) else Priority.WORKLOAD, fact.at, (fact,)
                )
        for name in dict.fromkeys((*index.processes, *index.deaths_in, *of_process)):
            known = [index.processes[name]] if name in index.processes else []
            facts: tuple[Evidence, ...] = (*known, *index.deaths_in.get(name, ()), *of_process[name])
            end = index.end_of(name) or (float("inf") if known else max(fact.at for fact in facts))
            yield Line(Priority.PROCESS if end >= self._history_ends else Priority.HISTORY, end, facts)
        yield from (Line(Priority.COUNTER_BASE, base.at, (base,)) for base in index.facts(CounterBase))
        yield from (Line(Priority.WORKLOAD, each.at, (each,)) for each in index.facts(WorkloadMetadata))
        yield from (Line(Priority.LESSON, lesson.at, (lesson,)) for lesson in index.facts(Lesson))
        yield from (Line(Priority.WORKLOAD, outage.until, (outage,)) for outage in index.facts(Outage))
        yield from (Line(Priority.WORKLOAD, replicas.at, (replicas,)) for replicas in index.facts(Replicas))
        yield from (Line(Priority.WORKLOAD, rollout.at, (rollout,)) for rollout in index.facts(Rollout))
        yield from (Line(Priority.LATEST_INCREMENT, tally.at, (tally,)) for tally in index.facts(RunTally))
        for increment in index.facts(CounterIncrement):
            priority = Priority.BACKGROUND if increment.counter == "not_founds" else Priority.LATEST_INCREMENT
            yield Line(priority if increment.at >= self._history_ends else Priority.HISTORY, increment.at, (increment,))
        for event in index.facts(RunEvent):
            yield Line(Priority.IDLESS if event.kind == "not_found" else Priority.ACCEPTED, event.at, (event,))

    def _tree(self, root: str) -> Line:
        """Puts a tree of runs and its verdicts on one line, since either one alone would be judged again."""
        index = self._index
        members = index.tree(root) if root in index.children else [root]
        events = [event for run in members for event in index.runs.get(run, ())]
        verdicts: list[Verdict | Suspicion] = [v for run in members for v in index.verdicts_on.get(run, ())]
        verdicts += (suspicion for run in members for suspicion in index.suspicions_on.get(run, ()))
        states = {
            run: state_of(index.runs[run], run in index.verdicts_on)
            for run in members
            if run in index.runs and run not in index.unknown_ids
        }
        is_open = any(not state.closed for state in states.values())
        at = max((v.revised_at for v in verdicts), default=0.0) or max(event.last for event in events)
        processes = {event.process for event in events}
        if verdicts:
            priority = Priority.LATEST_VERDICT if at >= self._history_ends else Priority.HISTORY
        elif not is_open:
            just_ended = at >= self._last_minutes and not self._dying.isdisjoint(processes) and kind_of(events) != "id"
            priority = Priority.JUST_ENDED if just_ended else Priority.BACKGROUND
        elif not self._dying.isdisjoint(processes) and (kind_of(events) != "id" or at >= self._history_ends):
            priority = Priority.DYING_RUN
        else:
            priority = Priority.OTHER_RUN if self._own.isdisjoint(processes) else Priority.OWN_RUN
        open_or_judged = priority < Priority.BACKGROUND and priority != Priority.JUST_ENDED
        if not self._proofs.isdisjoint(members):
            priority = Priority.PROOF_OF_SHARING
        elif any(self._claims.conflicts_now(*run_and_state) for run_and_state in states.items()):
            priority = Priority.CORRECTION
        elif any(self._claims.conflicted_recently(*run_and_state) for run_and_state in states.items()):
            priority = min(priority, Priority.LATE_CORRECTION)
        if not (is_open or verdicts or priority == Priority.JUST_ENDED) and len(processes) == 1 and processes != {""}:
            # No verdict can follow, so its steps are of no more use.
            events = [event for event in events if event.kind != "step" and event.kind != "checkpoint"]
        if len(events) > LARGEST_TREE:
            priority = Priority.HISTORY
        return Line(priority, at, (*events, *verdicts), open_or_judged)

    def _counter_bases(self, left_out: Sequence[Line]) -> Iterable[CounterBase]:
        """Sums the old increments of each counter that had some left out, so that no counter goes down."""
        folded = {
            (increment.workload, increment.counter)
            for increment in _increments(left_out)
            if increment.at < self._history_ends
        }
        bases = {
            (base.workload, base.counter): base
            for line in self.lines
            if isinstance(base := line.evidence[0], CounterBase)
        }
        old = [increment for increment in _increments(self.lines) if increment.at < self._history_ends]
        for workload, counter in sorted(folded):
            own = [increment for increment in old if (increment.workload, increment.counter) == (workload, counter)]
            counts = dict(bases[workload, counter].counts) if (workload, counter) in bases else {}
            for increment in own:
                counts[increment.labels] = counts.get(increment.labels, 0) + increment.amount
            yield CounterBase(workload, max(increment.at for increment in own), counter, tuple(sorted(counts.items())))


def _in_order(lines: list[Line]) -> list[Line]:
    lines.sort(key=lambda line: -line.at)
    counts: Counter[Priority] = Counter()
    for place, line in enumerate(lines):
        if line.priority in _QUOTAS:
            counts[line.priority] += 1
            most, lower_priority = _QUOTAS[line.priority]
            if counts[line.priority] > most:
                lines[place] = line._replace(priority=lower_priority)
    return sorted(lines, key=lambda line: line.priority)


def _proofs_of_sharing(index: EvidenceIndex) -> set[str]:
    """Returns the most recent runs that prove state to be shared.

    Such a run was answered for by a second process, or by a container after its only worker had died.
    """
    latest: dict[tuple[str, str], tuple[float, str]] = {}
    for run in index.multi_process_runs:
        for first, second in answers_for_others(index, run):
            pair = first.process, second.process
            latest[pair] = max(latest.get(pair, (0.0, "")), (second.last, run))
    for process, deaths in index.deaths_in.items():
        times = [death.at for death in deaths if death.worker is not None and not death.other_workers]
        for run in index.runs_in.get(process, ()) if times else ():
            for event in () if may_be_a_fixed_path(run) else index.runs[run]:
                if (
                    event.kind == "alive"
                    and event.process == process
                    and any(event.at < increment < event.last for increment in times)
                ):
                    latest[process, ""] = max(latest.get((process, ""), (0.0, "")), (event.last, run))
    return {run for _, run in sorted(latest.values())[-PROOFS_OF_SHARING:]}


def _increments(lines: Sequence[Line]) -> Iterable[CounterIncrement]:
    return (increment for line in lines if isinstance(increment := line.evidence[0], CounterIncrement))


def _run_events(lines: Iterable[Line]) -> Iterable[RunEvent]:
    return (item for line in lines for item in line.evidence if isinstance(item, RunEvent))


def _not_founds_shed(left_out: Sequence[Line]) -> Iterable[WorkloadTrait]:
    """Marks when not-founds were left out. Without those before a death, the ones after it would look like a spike."""
    times: defaultdict[Workload, list[float]] = defaultdict(list)
    for event in _run_events(left_out):
        if event.kind == "not_found":
            times[event.workload].append(event.at)
    return (WorkloadTrait(workload, min(at), max(at) + 1, "not_founds_shed") for workload, at in times.items())


def _gaps(left_out: Sequence[Line]) -> Iterable[Gap]:
    """Marks corrections that did not fit as log gaps, since the reader misses them as it would miss unread lines."""
    corrections = (
        line
        for line in left_out
        if line.priority <= Priority.CORRECTION and not isinstance(line.evidence[-1], Verdict | Suspicion)
    )
    times: defaultdict[tuple[Workload, str], list[float]] = defaultdict(list)
    for event in _run_events(corrections):
        if event.process and event.kind != "not_found":
            times[event.workload, event.process].append(event.last)
    gaps = (Gap(workload, min(at), max(at), process, "left_out") for (workload, process), at in times.items())
    return sorted(gaps, key=lambda gap: gap.until)[-MOST_GAPS:]
