"""Takes evidence in, and sits at intervals to judge what is due."""

from collections.abc import Callable, Iterable, Iterator

from msgspec.structs import replace

from restart_loss.docket import retention
from restart_loss.docket.file import CaseFile, Entry
from restart_loss.docket.hearing import Hearing
from restart_loss.docket.report import Report, reports_on
from restart_loss.evidence import (
    Carry,
    Death,
    Evidence,
    Gap,
    Hint,
    Memo,
    Process,
    Rollout,
    Sighting,
    Tally,
    Verdict,
    Workload,
)
from restart_loss.judge.inquiry import Inquiry
from restart_loss.judge.policy import Policy
from restart_loss.judge.sight import traits_of

MAX_STRANGERS = 10_000
MAX_NAMELESS = 20_000
HEARING_EVERY = 1.0
REPORT_EVERY = 1.0
IDLE_REPORT_EVERY = 60.0
LIVELY_REPORT_EVERY = 5.0
SWEEP_EVERY = 120.0
RUNS_REPORTED_PER_SECOND = 10_000


class Docket:
    """Not thread-safe, except that `reports` may be read at any time: it is replaced, never changed."""

    def __init__(
        self, policy: Policy, *, retention_seconds: float, max_sightings: int, drop: Callable[[str, int], None]
    ) -> None:
        self.policy = policy
        self.now = 0.0
        self.reports: dict[Workload, Report] = {}
        self.only: Workload | None = None  # A sidecar knows its group, and reports on its own workload.
        self.on_verdict: list[Callable[[Verdict], None]] = []  # Called when this observer judges anew.
        self._retention = retention_seconds
        self._max_sightings = max_sightings
        self._drop = drop
        self._files: dict[Workload, CaseFile] = {}
        self._groups: dict[tuple[str, str], Workload] = {}
        self._sightings = 0  # At least the true number.
        self._urgent: set[CaseFile] = set()

    @property
    def workloads(self) -> list[Workload]:
        return list(self._files)

    @property
    def undecided(self) -> bool:
        return any(f.undecided or f.unjudged or f.changed_since_hearing for f in self._files.values())

    def files(self) -> list[CaseFile]:
        return list(dict.fromkeys(self._files.values()))

    def file_of(self, workload: Workload) -> CaseFile | None:
        return self._files.get(workload)

    def add(self, evidence: Iterable[Evidence], *, stored: bool = False) -> None:
        """`stored` says that it comes from the ledger, so it need not be written back."""
        workload, file = None, None
        for item in evidence:
            if file is None or item.workload is not workload:
                workload = item.workload
                file = self._files.get(workload) or self._files.setdefault(workload, CaseFile(workload))
            if type(item) is Sighting and item.run:
                self._add_sighting(file, item, stored)
            else:
                self._add_fact(file, item, stored)
                file = None  # It may have joined another.

    def sit(self, now: float) -> None:
        self.now = now
        if self._sightings > self._max_sightings:
            self._make_room()
        for file in self.files():
            due = file.changed_since_hearing or file.undecided or file.nameless_undecided
            hear_all = due and now >= file.heard_at + HEARING_EVERY
            if hear_all or file.unjudged:
                hearing = Hearing(file, self.policy, now, self._announce)
                hearing.hear_all() if hear_all else hearing.hear_news()
                if hearing.urgent:
                    self._urgent.add(file)
            if file.swept_at is None:
                file.swept_at = now
            elif now >= file.swept_at + SWEEP_EVERY:
                self._sweep(file)

    def report(self, *, everything: bool = False) -> None:
        """Renews the reports that are due."""
        due = [file for file in self.files() if everything or file in self._urgent or self._report_is_due(file)]
        self._urgent.clear()
        if not due and self.reports.keys() <= self._files.keys():
            return
        reports = {workload: report for workload, report in self.reports.items() if workload in self._files}
        for file in due:
            reports.update((report.workload, report) for report in reports_on(file, self.policy, self.now))
            file.reported_at, file.changed_since_report = self.now, False
        self.reports = {w: report for w, report in reports.items() if self.only in (None, w)}

    @property
    def has_unsaved(self) -> bool:
        return any(file.unsaved_runs or file.unsaved_facts for file in self._files.values())

    @property
    def has_unsaved_counts(self) -> bool:
        return any(of is Tally for file in self._files.values() for of, _, _ in file.unsaved_facts)

    def take_unsaved(self) -> tuple[list[Entry], Callable[[], None]]:
        """Also gives the function to call if storing them fails."""
        files = [file for file in self.files() if file.unsaved_runs or file.unsaved_facts]
        entries = [entry for file in files for entry in file.unsaved_entries()]
        taken = [(next(iter(file.workloads)), file.unsaved_runs, file.unsaved_facts) for file in files]
        for file in files:
            file.unsaved_runs, file.unsaved_facts = set(), set()

        def put_back() -> None:
            for workload, runs, facts in taken:
                if file := self._files.get(workload):
                    file.unsaved_runs |= runs
                    file.unsaved_facts |= facts

        return entries, put_back

    def deaths(self) -> list[Death]:
        return sorted((d for file in self.files() for d in file.case.facts(Death)), key=lambda d: (d.at, d.id))

    def verdicts(self) -> Iterator[Verdict]:
        """Those that hold now, and the pending ones."""
        for file in self.files():
            for run in file.case.verdicts_on:
                yield from file.case.holding_verdicts(run).values()
            for pending in file.pending.values():
                yield from pending

    def _add_sighting(self, file: CaseFile, seen: Sighting, stored: bool) -> None:
        case, run = file.case, seen.run
        if seen.kind == "not_found" and len(case.strangers) >= MAX_STRANGERS and run not in case.runs:
            return self._shed(file, seen)
        if not case.add_sighting(seen):
            return None
        self._sightings += 1
        file.unjudged.add(run)
        file.unmeasured.add(run)
        file.changed_since_hearing = file.changed_since_report = True
        if stored:
            return None
        file.unsaved_runs.add(run)
        about = seen.about
        sort = (seen.process or seen.workload, seen.kind, seen.source, about.session_scope, not about.idempotency_key)
        if sort not in file.traits_noted:
            file.traits_noted.add(sort)
            for trait in traits_of(seen):
                file.keep(Hint(seen.workload, seen.at, seen.at, trait, seen.process))
        return None

    def _add_fact(self, file: CaseFile, fact: Evidence, stored: bool) -> None:
        case, workload = file.case, fact.workload
        if isinstance(fact, Sighting) and len(case.facts(Sighting)) >= MAX_NAMELESS:
            if fact.kind == "not_found":
                return self._shed(file, fact)
            retention.trim_accepted(file)
        if isinstance(fact, Death) and self._is_forgotten(file, fact) and fact.worker is None:
            known = case.processes.get(fact.process)
            fact = replace(known, ended_at=fact.at) if known else fact
        if self._is_forgotten(file, fact) or not (case.add_fact(fact) if stored else file.keep(fact)):
            return None
        if isinstance(fact, Memo):
            return None
        file.changed_since_hearing = file.changed_since_report = True
        if isinstance(fact, Death):
            file.heard_at = min(file.heard_at, self.now - HEARING_EVERY)
            self._urgent.add(file)
        elif isinstance(fact, Verdict):
            file.unjudged.add(fact.run)
            file.unmeasured.add(fact.run)
            self._urgent.add(file)
        elif isinstance(fact, Carry):
            for tally in [t for t in case.facts(Tally) if file.is_carried(t.workload, t.counter, t.at)]:
                file.forget(tally)
        if not stored and (tally_of_fact := self._tally(fact)):
            file.count(tally_of_fact)
        if isinstance(fact, Process) and fact.group:
            self._join(workload, self._groups.setdefault((workload.namespace, fact.group), workload))
        return None

    def _tally(self, fact: Evidence) -> Tally | None:
        if isinstance(fact, Death):
            return Tally(fact.workload, fact.at, "deaths", fact.id, (fact.cause,), self.now)
        if isinstance(fact, Rollout):
            return Tally(fact.workload, fact.at, "rollouts", fact.key, (), self.now)
        if isinstance(fact, Gap):
            return Tally(fact.workload, fact.at, "gaps", fact.key, (), self.now)
        return None

    def _is_forgotten(self, file: CaseFile, fact: Evidence) -> bool:
        if isinstance(fact, Tally):
            return file.is_carried(fact.workload, fact.counter, fact.at)
        return isinstance(fact, Death) and file.is_carried(fact.workload, "deaths", fact.at)

    def _shed(self, file: CaseFile, seen: Sighting) -> None:
        self._drop("unknown_ids", 1)
        known = file.case.fact(Hint, seen.workload, "not_founds_shed/")
        if known is None or not known.at <= seen.at <= known.until:
            file.keep(Hint(seen.workload, seen.at, seen.last + 1, "not_founds_shed"))

    def _join(self, workload: Workload, other: Workload) -> None:
        joining, joined = self._files[workload], self._files.setdefault(other, self._files[workload])
        if joining is joined:
            return
        joined.workloads |= joining.workloads
        joined.unsaved_runs |= joining.unsaved_runs
        joined.unsaved_facts |= joining.unsaved_facts
        self._files.update(dict.fromkeys(joining.workloads, joined))
        self.add(list(joining.case.everything()), stored=True)

    def _announce(self, verdict: Verdict) -> None:
        for listener in self.on_verdict:
            listener(verdict)

    def _report_is_due(self, file: CaseFile) -> bool:
        waited = self.now - file.reported_at
        if file.changed_since_report:
            return waited >= REPORT_EVERY + len(file.case.runs) / RUNS_REPORTED_PER_SECOND
        return waited >= (LIVELY_REPORT_EVERY if file.case.deaths_in else IDLE_REPORT_EVERY)

    def _sweep(self, file: CaseFile) -> None:
        file.swept_at = self.now
        retention.sweep(file, Inquiry(file.case, self.policy, self.now), self._retention)
        file.bound_unsaved()
        remains = list(file.case.everything()) if not file.case.processes and not file.case.runs else None
        if remains is not None and all(isinstance(fact, Carry) for fact in remains):
            # The workload is long gone, and its series go with it once the ledger has heard of that.
            for carry in remains:
                file.forget(carry)
            if not file.unsaved_facts and not file.unsaved_runs:
                self._files = {workload: kept for workload, kept in self._files.items() if kept is not file}
                self._groups = {group: first for group, first in self._groups.items() if first in self._files}

    def _make_room(self) -> None:
        """Unknown ids go first and open runs last, each oldest first."""
        self._sightings = sum(len(run) for file in self.files() for run in file.case.runs.values())
        if self._sightings <= self._max_sightings * 0.95:
            return
        runs = [(file, run, sightings) for file in self.files() for run, sightings in file.case.runs.items()]
        ranked = [(retention.rank_of(file, run), file, run, sightings) for file, run, sightings in runs]
        for rank, file, run, sightings in sorted(ranked, key=lambda item: (item[0], max(s.last for s in item[3]))):
            if self._sightings <= self._max_sightings * 0.8:
                break
            self._sightings -= len(sightings)
            file.forget_run(run)
            if rank == retention.STRANGER:
                self._shed(file, sightings[0])
            elif rank >= retention.IDLE_ID:
                self._drop("runs", 1)
