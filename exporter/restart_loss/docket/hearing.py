"""Brings a case's runs before the judge, and writes down what changed."""

from collections.abc import Callable, Iterable

from msgspec.structs import replace

from restart_loss.docket.file import CaseFile
from restart_loss.evidence import Counter, Tally, Verdict
from restart_loss.judge.inquiry import Inquiry
from restart_loss.judge.nameless import Nameless
from restart_loss.judge.not_founds import Explained, explain_nameless, explain_run
from restart_loss.judge.policy import Policy
from restart_loss.judge.verdicts import verdicts_on_tree

RUNS_HEARD_PER_SECOND = 1000
WITHDRAWN = "Later evidence shows that the death did not touch it."


class Hearing:
    def __init__(self, file: CaseFile, policy: Policy, now: float, announce: Callable[[Verdict], None]) -> None:
        self._file = file
        self._case = file.case
        self._now = now
        self._announce = announce
        self._inquiry = Inquiry(file.case, policy, now)
        self._nameless = Nameless(self._inquiry)
        self.urgent = False  # A verdict changed, so the metrics should not wait.

    def hear_news(self) -> None:
        """Only the runs with new sightings, so that a confirmed loss is reported at once."""
        runs, self._file.unjudged = self._file.unjudged, set()
        self._hear(runs)

    def hear_all(self) -> None:
        """Every run whose verdict may have changed through time, or through evidence about something else."""
        file, case = self._file, self._case
        runs = file.unjudged | file.undecided
        file.unjudged, file.undecided = set(), set()
        file.changed_since_hearing = False
        open_deaths = self._inquiry.open_deaths.values()
        for process in {death.process for death in open_deaths} | ({""} if open_deaths else set()):
            runs.update(case.runs_in.get(process, ()))
        if open_deaths:
            runs |= case.missed
        heard = self._hear(runs) + self._explain_nameless()
        file.heard_at = self._now + heard / RUNS_HEARD_PER_SECOND

    def _hear(self, runs: set[str]) -> int:
        case = self._case
        touched = self._touched_by_a_death(runs) if case.deaths_in else set()
        for root in sorted({case.root(run) for run in touched}):
            self._judge(root)
        missed = runs & case.missed
        for run in missed:
            self._file.explained[run] = explained = explain_run(self._inquiry, self._nameless, run)
            for one in explained:
                if not self._count_not_found(run, one):
                    self._file.undecided.add(run)
        return len(touched) + len(missed)

    def _touched_by_a_death(self, runs: set[str]) -> set[str]:
        case = self._case
        touched = {run for run in runs if run in case.verdicts_on or run in self._file.pending}
        touched |= runs & self._nameless.orphans.keys() if not runs.isdisjoint(case.strangers) else set()
        touched |= {run for run in runs if run in case.parent or run in case.children}
        for process in case.runs_in:
            if not process or process in case.deaths_in:
                touched |= case.runs_in[process].keys() & runs
        return touched

    def _judge(self, root: str) -> None:
        file = self._file
        members = self._case.tree(root)
        was_pending = {verdict.death for run in members for verdict in file.pending.pop(run, ())}
        holding = {(v.death, run): v for run in members for v in self._case.holding_verdicts(run).values()}
        if not any(run in self._case.runs for run in members):
            return  # Its sightings made room for others, which is no reason to withdraw a verdict.
        for verdict in verdicts_on_tree(self._inquiry, self._nameless, root):
            before = holding.pop((verdict.death, verdict.run), None)
            if verdict.outcome == "pending":
                if before is None:
                    file.pending.setdefault(root, []).append(verdict)
                file.undecided.add(root)
            elif self._is_open(verdict) or verdict.death in was_pending or _picked_up(before, verdict):
                self._hand_down(before, verdict)
        for before in holding.values():
            if self._is_open(before):
                self._hand_down(
                    before, replace(before, outcome="cleared", certainty=None, reason=WITHDRAWN, at=self._now)
                )
        if bool(was_pending) != (root in file.pending):
            file.changed_since_report = self.urgent = True

    def _is_open(self, verdict: Verdict) -> bool:
        return verdict.death in self._inquiry.open_deaths

    def _hand_down(self, before: Verdict | None, verdict: Verdict) -> None:
        if before and replace(verdict, at=before.at, revised_at=before.revised_at) == before:
            return
        # Another observer's clock may be ahead, and the revision still has to win.
        latest = max((v.revised_at for v in self._case.verdicts_on.get(verdict.run, ())), default=0.0)
        verdict = replace(verdict, revised_at=max(self._now, latest + 1e-3))
        self._file.keep(verdict)
        self._file.unmeasured.update((verdict.run, *verdict.children))
        self.urgent = True
        for tally in self._tallies(verdict):
            self._file.count(tally)
        if before is None or (before.outcome, before.certainty) != (verdict.outcome, verdict.certainty):
            self._announce(verdict)

    def _tallies(self, verdict: Verdict) -> Iterable[Tally]:
        def tally(counter: Counter, subject: str, labels: tuple[str, ...], amount: float = 1) -> Tally:
            subject = f"{verdict.death}/{verdict.root}/{subject}"
            return Tally(verdict.workload, verdict.died_at, counter, subject, labels, self._now, amount)

        if verdict.outcome == "cleared":
            return
        yield tally("runs", verdict.outcome, (verdict.outcome, verdict.cause))
        for tool in verdict.repeated_tools:
            yield tally("repeated_effects", tool, ())
        lost = verdict.work_lost
        for unit, amount in (("seconds", lost.seconds), ("steps", lost.steps), ("tokens", lost.tokens)):
            if amount:
                yield tally("work_lost", unit, (unit,), amount)

    def _explain_nameless(self) -> int:
        explained = list(explain_nameless(self._inquiry, self._nameless))
        self._file.nameless_explained = [one for _, one in explained]
        counted = [self._count_not_found(seen.key, one, once=True) for seen, one in explained]
        self._file.nameless_undecided = not all(counted)
        return len(explained) // 4

    def _count_not_found(self, subject: str, one: Explained, *, once: bool = False) -> bool:
        """A run counts once for each explanation, and an answer that names no run just once."""
        if not one.held:
            subject = subject if once else f"{one.explanation}/{subject}"
            self._file.count(Tally(one.workload, one.at, "not_founds", subject, (one.explanation,), self._now))
        return not one.held


def _picked_up(before: Verdict | None, verdict: Verdict) -> bool:
    return before is not None and before.outcome in ("lost", "stranded") and verdict.outcome in ("resumed", "redone")
