"""Orders a case by how much the next sidecar needs each part, and makes up for the parts that do not fit."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from enum import IntEnum, auto
from typing import NamedTuple

from restart_loss.docket.file import CaseFile
from restart_loss.evidence import (
    Carry,
    Evidence,
    Gap,
    Hint,
    Memo,
    Outage,
    Replicas,
    Rollout,
    Sighting,
    Tally,
    Verdict,
    Workload,
)
from restart_loss.handover.claims import Claims, state_of
from restart_loss.judge.case import Case
from restart_loss.judge.history import PROGRESS, nature_of
from restart_loss.judge.inquiry import Inquiry
from restart_loss.judge.policy import HOUR, Policy
from restart_loss.judge.sharing import answers_for_others, may_be_a_fixed_path

LARGEST_TREE = 4000  # In sightings. A larger one would keep everything behind it out.
PROOFS_OF_SHARING = 30
MOST_GAPS = 20
MOST_RUNS = 4000  # About as many as fit. Ordering all that a sidecar may hold would take too long at SIGTERM.
_OF_THE_LIVING = PROGRESS | {"alive"}


class Need(IntEnum):
    """Greatest first. What guards against a false page stands before what would give a true one."""

    CARRY = auto()
    PROCESS = auto()
    WORKLOAD = auto()
    PROOF_OF_SHARING = auto()
    CORRECTION = auto()
    NAMELESS = auto()
    LATEST_VERDICT = auto()
    LATEST_TALLY = auto()
    DYING_RUN = auto()
    LATE_CORRECTION = auto()
    OWN_RUN = auto()
    OTHER_RUN = auto()
    VERDICT = auto()
    TALLY = auto()
    BACKGROUND = auto()
    HISTORY = auto()
    # An accepted job counts as one whose id was never logged unless its run is there, so these come after all runs.
    ACCEPTED = auto()


# How many lines may have a need, and the need of the older ones.
_SHARES = {
    Need.PROCESS: (200, Need.VERDICT),
    Need.WORKLOAD: (300, Need.TALLY),
    Need.NAMELESS: (300, Need.BACKGROUND),
    Need.LATEST_VERDICT: (100, Need.VERDICT),
    Need.LATEST_TALLY: (400, Need.TALLY),
}


class Line(NamedTuple):
    """Evidence that is handed over whole or not at all."""

    need: Need
    at: float
    evidence: tuple[Evidence, ...]
    matters: bool = False  # It is a run that is open, or lately judged.


class Selection:
    """Made under the docket's lock, and usable without it."""

    def __init__(self, file: CaseFile, policy: Policy, claims: Claims, own_uid: str, now: float) -> None:
        case = self._case = file.case
        open_deaths = Inquiry(case, policy, now).open_deaths.values()
        self.has_open_deaths = bool(open_deaths)
        self._history_ends = min((death.began_at for death in open_deaths), default=now) - 2 * HOUR
        self._claims = claims
        self._own = {process.id for process in case.processes.values() if process.uid == own_uid}
        self._dying = {death.process for death in open_deaths} | {
            p.id for p in case.processes.values() if p.terminating_at and case.end_of(p.id) is None
        }
        self._proofs = _proofs_of_sharing(case)
        runs = self._likeliest(file) | self._proofs | case.verdicts_on.keys() | (claims.runs() & case.runs.keys())
        roots = {case.root(run) if run in case.parent else run for run in runs}
        self.lines = _in_order([*self._facts(), *map(self._tree, sorted(roots))])
        passed_over = {run for run in case.runs.keys() - runs if run not in case.parent and run not in roots}
        if passed_over:
            self.lines = [line for line in self.lines if line.need != Need.ACCEPTED]
        self._open_passed_over = len(passed_over & file.open_runs.keys())
        self._missed_passed_over = Line(
            Need.HISTORY, 0, tuple(seen for run in passed_over & case.missed for seen in case.runs[run])
        )

    def runs_left_out(self, taken: int) -> int:
        """Of those that are open, or lately judged."""
        return self._open_passed_over + sum(line.matters for line in self.lines[taken:])

    def amends(self, taken: int) -> list[Evidence]:
        """What tells a reader of the first `taken` lines not to trust their silence."""
        left_out = self.lines[taken:]
        return [*self._carries(left_out), *_shed([*left_out, self._missed_passed_over]), *_gaps(left_out)]

    def _likeliest(self, file: CaseFile) -> set[str]:
        runs = file.case.runs
        urgency = dict.fromkeys(self._own, 1) | dict.fromkeys(self._dying, 2)

        def promise(run: str) -> tuple[bool, bool, int, float]:
            last = runs[run][-1]
            return run in file.open_runs, last.kind in _OF_THE_LIVING, urgency.get(last.process, 0), last.at

        return set(runs if len(runs) <= MOST_RUNS else sorted(runs, key=promise)[-MOST_RUNS:])

    def _facts(self) -> Iterable[Line]:
        case = self._case
        of_process: defaultdict[str, list[Evidence]] = defaultdict(list)
        attached: tuple[Gap | Hint | Memo, ...] = (*case.facts(Gap), *case.facts(Hint), *case.facts(Memo))
        for fact in attached:
            if fact.process:
                of_process[fact.process].append(fact)
            else:
                yield Line(Need.CARRY if isinstance(fact, Hint) else Need.WORKLOAD, fact.at, (fact,))
        for name in dict.fromkeys((*case.processes, *case.deaths_in, *of_process)):
            known = [case.processes[name]] if name in case.processes else []
            facts: tuple[Evidence, ...] = (*known, *case.deaths_in.get(name, ()), *of_process[name])
            end = case.end_of(name) or (float("inf") if known else max(fact.at for fact in facts))
            yield Line(Need.PROCESS if end >= self._history_ends else Need.HISTORY, end, facts)
        yield from (Line(Need.CARRY, carry.at, (carry,)) for carry in case.facts(Carry))
        yield from (Line(Need.WORKLOAD, outage.until, (outage,)) for outage in case.facts(Outage))
        yield from (Line(Need.WORKLOAD, wish.at, (wish,)) for wish in case.facts(Replicas))
        yield from (Line(Need.WORKLOAD, rollout.at, (rollout,)) for rollout in case.facts(Rollout))
        for tally in case.facts(Tally):
            need = Need.BACKGROUND if tally.counter == "not_founds" else Need.LATEST_TALLY
            yield Line(need if tally.at >= self._history_ends else Need.HISTORY, tally.at, (tally,))
        for seen in case.facts(Sighting):
            yield Line(Need.NAMELESS if seen.kind == "not_found" else Need.ACCEPTED, seen.at, (seen,))

    def _tree(self, root: str) -> Line:
        """Runs and their verdicts go together: either one alone would be judged again."""
        case = self._case
        members = case.tree(root) if root in case.children else [root]
        sightings = [seen for run in members for seen in case.runs.get(run, ())]
        verdicts = [verdict for run in members for verdict in case.verdicts_on.get(run, ())]
        states = {
            run: state_of(case.runs[run], run in case.verdicts_on)
            for run in members
            if run in case.runs and run not in case.strangers
        }
        is_open = any(not state.closed for state in states.values())
        at = max((v.revised_at for v in verdicts), default=0.0) or max(seen.last for seen in sightings)
        processes = {seen.process for seen in sightings}
        if verdicts:
            need = Need.LATEST_VERDICT if at >= self._history_ends else Need.HISTORY
        elif not is_open:
            need = Need.BACKGROUND
        elif not self._dying.isdisjoint(processes) and (nature_of(sightings) != "id" or at >= self._history_ends):
            need = Need.DYING_RUN
        else:
            need = Need.OTHER_RUN if self._own.isdisjoint(processes) else Need.OWN_RUN
        matters = need < Need.BACKGROUND
        if not self._proofs.isdisjoint(members):
            need = Need.PROOF_OF_SHARING
        elif any(self._claims.contradict(*run_and_state) for run_and_state in states.items()):
            need = Need.CORRECTION
        elif any(self._claims.contradicted(*run_and_state) for run_and_state in states.items()):
            need = min(need, Need.LATE_CORRECTION)
        if not (is_open or verdicts) and len(processes) == 1 and processes != {""}:
            # No verdict can follow, so its steps are of no more use.
            sightings = [seen for seen in sightings if seen.kind != "step" and seen.kind != "checkpoint"]
        if len(sightings) > LARGEST_TREE:
            need = Need.HISTORY
        return Line(need, at, (*sightings, *verdicts), matters)

    def _carries(self, left_out: Sequence[Line]) -> Iterable[Carry]:
        """Old tallies that did not fit go on as a sum, so that no counter falls."""
        folded = {(t.workload, t.counter) for t in _tallies(left_out) if t.at < self._history_ends}
        carried = {(c.workload, c.counter): c for line in self.lines if isinstance(c := line.evidence[0], Carry)}
        old = [tally for tally in _tallies(self.lines) if tally.at < self._history_ends]
        for workload, counter in sorted(folded):
            own = [tally for tally in old if (tally.workload, tally.counter) == (workload, counter)]
            counts = dict(carried[workload, counter].counts) if (workload, counter) in carried else {}
            for tally in own:
                counts[tally.labels] = counts.get(tally.labels, 0) + tally.amount
            yield Carry(workload, max(tally.at for tally in own), counter, tuple(sorted(counts.items())))


def _in_order(lines: list[Line]) -> list[Line]:
    lines.sort(key=lambda line: -line.at)
    counts: Counter[Need] = Counter()
    for place, line in enumerate(lines):
        if line.need in _SHARES:
            counts[line.need] += 1
            most, lesser = _SHARES[line.need]
            if counts[line.need] > most:
                lines[place] = line._replace(need=lesser)
    return sorted(lines, key=lambda line: line.need)


def _proofs_of_sharing(case: Case) -> set[str]:
    """The latest run that each process answered for in another's stead, or after its only worker had died."""
    latest: dict[tuple[str, str], tuple[float, str]] = {}
    for run in case.travelled:
        for first, second in answers_for_others(case, run):
            pair = first.process, second.process
            latest[pair] = max(latest.get(pair, (0.0, "")), (second.last, run))
    for process, deaths in case.deaths_in.items():
        times = [death.at for death in deaths if death.worker is not None and not death.other_workers]
        for run in case.runs_in.get(process, ()) if times else ():
            for seen in () if may_be_a_fixed_path(run) else case.runs[run]:
                if seen.kind == "alive" and seen.process == process and any(seen.at < t < seen.last for t in times):
                    latest[process, ""] = max(latest.get((process, ""), (0.0, "")), (seen.last, run))
    return {run for _, run in sorted(latest.values())[-PROOFS_OF_SHARING:]}


def _tallies(lines: Sequence[Line]) -> Iterable[Tally]:
    return (tally for line in lines if isinstance(tally := line.evidence[0], Tally))


def _sightings(lines: Iterable[Line]) -> Iterable[Sighting]:
    return (item for line in lines for item in line.evidence if isinstance(item, Sighting))


def _shed(left_out: Sequence[Line]) -> Iterable[Hint]:
    """Without the not-founds from before a death, those after it would look like a leap."""
    times: defaultdict[Workload, list[float]] = defaultdict(list)
    for seen in _sightings(left_out):
        if seen.kind == "not_found":
            times[seen.workload].append(seen.at)
    return (Hint(workload, min(at), max(at) + 1, "not_founds_shed") for workload, at in times.items())


def _gaps(left_out: Sequence[Line]) -> Iterable[Gap]:
    """A correction that did not fit is as good as a line that was never read."""
    corrections = (
        line for line in left_out if line.need <= Need.CORRECTION and not isinstance(line.evidence[-1], Verdict)
    )
    times: defaultdict[tuple[Workload, str], list[float]] = defaultdict(list)
    for seen in _sightings(corrections):
        if seen.process and seen.kind != "not_found":
            times[seen.workload, seen.process].append(seen.last)
    gaps = (Gap(workload, min(at), max(at), process, "left_out") for (workload, process), at in times.items())
    return sorted(gaps, key=lambda gap: gap.until)[-MOST_GAPS:]
