"""Judges one workload's runs, and records the verdicts and counter increments that changed."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cache
from math import inf

from msgspec.structs import replace

from restart_loss.engine.workload_state import FullPass, WorkloadState
from restart_loss.evidence import Counter, CounterIncrement, Death, RunEvent, Suspicion, Verdict
from restart_loss.judge import unasked_runs, unnamed_harm
from restart_loss.judge.context import JudgeContext
from restart_loss.judge.evidence_index import known_at
from restart_loss.judge.idless_requests import IdlessRequests
from restart_loss.judge.not_founds import Explained, explain_idless, explain_run
from restart_loss.judge.outcomes import MAY_BE_MISROUTED, UNLOGGED_RUN
from restart_loss.judge.policy import SLACK, Policy
from restart_loss.judge.verdicts import judge_tree

# New evidence has every run of an open death judged again. These rates keep that from taking all the CPU.
RUNS_EVALUATED_PER_SECOND = 1000
RUNS_EVALUATED_PER_SECOND_AT_A_DEADLINE = 25_000
RUNS_EVALUATED_PER_SECOND_UNPROMPTED = 100
# After a pass that changed nothing, the ordinary lines of other runs are unlikely to change anything either.
RUNS_EVALUATED_PER_SECOND_AT_REST = 25
LONGEST_REST = 20.0
RUNS_JUDGED_IN_A_TICK = 4000
RUNS_SKIPPED_FOR_ONE_JUDGED = 25  # In the same time.
LONGEST_WAIT_WHILE_UNDECIDED = 20.0
DEATHS_JUDGED_AGAIN = 4  # Of a run in a crash loop. It has long been picked up from the earlier ones.
WITHDRAWN = "Later evidence shows that the death did not touch it."


@dataclass
class _Judged:
    """How the runs of a dead process that nobody has asked about were last judged. See `judge/unasked_runs.py`."""

    inputs: object
    closes_after: float  # When its latest death became known.
    waiting: set[str] = field(default_factory=set)  # The runs whose verdicts can change with time alone.
    holds_until: float = inf  # No wait of theirs ends earlier.


class EvaluationPass:
    def __init__(self, state: WorkloadState, policy: Policy, now: float, announce: Callable[[Verdict], None]) -> None:
        self._state = state
        self._index = state.index
        self._now = now
        self._announce = announce
        self._context = JudgeContext(state.index, policy, now)
        self._idless = IdlessRequests(self._context)
        # For each process with an open death. Without it, its runs are only judged once more.
        self._judged: dict[str, _Judged] = state.index.derived("judged", (), dict)
        self.urgent = False  # A verdict changed, so the metrics should not wait.
        self.error: Exception | None = None  # From judging one tree of runs. The others were still judged.

    def evaluate_changed(self) -> None:
        """Judges only the runs that have new events, so that a confirmed loss is reported at once."""
        runs, self._state.unjudged = self._state.unjudged, set()
        self._evaluate(runs)
        if self.urgent:
            self._state.rests_until = -inf
        self._state.next_deadline = min(self._state.next_deadline, self._context.next_deadline)

    def evaluate_all(self) -> None:
        """Judges every run whose verdict may have changed with time, or with evidence about something else.

        If they are too many for one tick it leaves `full_pass` set, and the next call goes on with them.
        """
        state = self._state
        is_first = state.full_pass is None
        state.full_pass = full = state.full_pass or self._begin_full_pass()
        runs, state.unjudged = state.unjudged | self._next_runs(full), set()
        full.evaluated += self._evaluate(runs)
        full.changed |= self.urgent
        if full.runs:
            full.next_deadline = min(full.next_deadline, self._context.next_deadline)
            self.urgent &= is_first  # A report reads every verdict, so one for each tick would cost more than judging.
        else:
            state.full_pass = None
            self.urgent |= not is_first
            self._end_full_pass(full)

    def _begin_full_pass(self) -> FullPass:
        state, index = self._state, self._index
        runs = state.unjudged | {root for root, at in state.overdue_at.items() if at <= self._now}
        unchanged = self._unchanged_processes()
        skipped: set[str] = set()
        for process, judged in self._judged.items():
            held = index.runs_in.get(process, ())
            (skipped if process in unchanged else runs).update(held)
            if judged.holds_until <= self._now:
                runs |= judged.waiting
                judged.waiting, judged.holds_until = set(), inf
        if self._judged:
            runs.update(index.runs_in.get("", ()), index.not_found_runs)
        runs.update([run for run in skipped if run not in runs and not unasked_runs.is_unasked(index, run)])
        runs.update([run for run in state.undecided if run not in skipped or self._waits_on_a_closed_death(run)])
        state.unjudged, state.undecided = set(), state.undecided - runs
        state.changed_since_evaluation = False
        changed_from, state.changed_from = state.changed_from, inf
        state.next_deadline, state.recheck_at = inf, self._now + LONGEST_WAIT_WHILE_UNDECIDED
        return FullPass(
            sorted(runs, key=index.root, reverse=True) if index.deaths_in else list(runs),
            changed_from,
            evaluated=len(skipped) // RUNS_SKIPPED_FOR_ONE_JUDGED,
            next_deadline=min((self._judged[process].holds_until for process in unchanged), default=inf),
        )

    def _unchanged_processes(self) -> set[str]:
        """Renews `_judged`, and returns the dead processes for which no input has changed."""
        before, unchanged = {} if self._state.failed else dict(self._judged), set()
        self._judged.clear()
        for process, inputs in unasked_runs.inputs_by_process(self._context).items():
            known = before.get(process)
            if known and known.inputs == inputs:
                unchanged.add(process)
                self._judged[process] = known
            else:
                self._judged[process] = _Judged(inputs, max(map(known_at, self._index.deaths_in[process])))
        return unchanged

    def _waits_on_a_closed_death(self, run: str) -> bool:
        """`_judged` holds nothing on such a death."""
        return not all(self._is_open(verdict.death) for verdict in self._state.pending.get(run, ()))

    def _next_runs(self, full: FullPass) -> set[str]:
        """A tree is not split, since it is judged whole. With no death there is little to do for each run."""
        runs, root = full.runs, self._index.root
        cut = max(len(runs) - RUNS_JUDGED_IN_A_TICK, 0) if self._index.deaths_in else 0
        while cut and root(runs[cut - 1]) == root(runs[cut]):
            cut -= 1
        taken = set(runs[cut:])
        del runs[cut:]
        return taken

    def _end_full_pass(self, full: FullPass) -> None:
        state, evaluated = self._state, full.evaluated + self._explain_idless()
        if self._index.deaths or self._index.suspicions_on:
            self._revise_suspicions([""], list(unnamed_harm.suspicions(self._context)), set())
        state.awaits_last_lines = unnamed_harm.is_waiting(self._context)
        state.evaluated_at = self._now + evaluated / RUNS_EVALUATED_PER_SECOND
        rest = min(evaluated / RUNS_EVALUATED_PER_SECOND_AT_REST, LONGEST_REST)
        state.rests_until = -inf if full.changed or self.error else self._now + rest
        rested_at = self._now + evaluated / RUNS_EVALUATED_PER_SECOND_AT_A_DEADLINE
        anyway_at = self._now + max(LONGEST_WAIT_WHILE_UNDECIDED, evaluated / RUNS_EVALUATED_PER_SECOND_UNPROMPTED)
        deadline = min(state.next_deadline, full.next_deadline, self._context.next_deadline, anyway_at)
        state.next_deadline, state.recheck_at = max(deadline, rested_at), max(state.recheck_at, rested_at)

    def _evaluate(self, runs: set[str]) -> int:
        index = self._index
        touched = self._touched_by_a_death(runs)
        for root in sorted({index.root(run) for run in touched}):
            try:
                self._judge_and_note_wait(root)
            except Exception as error:
                self.error = error
                self._state.undecided.add(root)
        not_found_runs = runs & index.not_found_runs
        for run in not_found_runs:
            self._state.explained[run] = explained = explain_run(self._context, self._idless, run)
            for one in explained:
                if not self._count_not_found(run, one):
                    self._state.undecided.add(run)
        return len(touched) + len(not_found_runs)

    def _touched_by_a_death(self, runs: set[str]) -> set[str]:
        index = self._index
        touched = {
            run
            for judged in (index.verdicts_on, index.suspicions_on, self._state.pending)
            if judged
            for run in runs
            if run in judged
        }
        if runs and (oldest := self._context.oldest_process):
            touched |= {index.root(run) for run in runs if (events := index.runs.get(run)) and events[0].at < oldest.at}
        if not index.deaths_in:
            return touched
        touched |= runs & self._idless.unlogged_runs.keys() if not runs.isdisjoint(index.unknown_ids) else set()
        touched.update(
            run
            for run in runs - touched
            for event in index.runs.get(run, ())
            if event.kind != "not_found" and (not event.process or event.process in index.deaths_in)
        )
        linked = {run for run in runs if run in index.parent or run in index.children}
        touched_roots: set[str] = set()
        for process in ("", *index.deaths_in) if linked else ():
            held = index.runs_in.get(process, {})
            touched_roots.update(index.root(run) for run in held if run in index.parent or run in index.children)
        return touched | {
            run for run in linked if index.root(run) in touched_roots or index.root(run) in index.verdicts_on
        }

    def _settled_until(self, verdicts: Iterable[Verdict]) -> float:
        """Returns the time of the last death that need not be judged again, for a run that many have affected."""
        earlier = sorted(verdicts, key=lambda verdict: verdict.died_at)
        full = self._state.full_pass
        changed_from = min(self._state.changed_from, full.changed_from if full else inf)
        if len(earlier) <= DEATHS_JUDGED_AGAIN or changed_from <= earlier[-DEATHS_JUDGED_AGAIN].died_at:
            return -inf
        last = earlier[-DEATHS_JUDGED_AGAIN - 1]
        return last.died_at if last.outcome in ("redone", "resumed") else -inf

    def _judge_and_note_wait(self, root: str) -> None:
        context, earlier = self._context, self._context.next_deadline
        context.next_deadline = inf
        try:
            self._judge(root)
        finally:
            deadline, context.next_deadline = context.next_deadline, min(context.next_deadline, earlier)
        processes = {event.process for event in self._index.runs.get(root, ())} & self._judged.keys()
        for process in processes:
            self._judged[process].waiting.discard(root)
        if processes and deadline < inf:
            # The deaths of the last one to die stay open the longest.
            judged = self._judged[max(processes, key=lambda process: self._judged[process].closes_after)]
            judged.waiting.add(root)
            judged.holds_until = min(judged.holds_until, deadline)

    def _judge(self, root: str) -> None:
        state = self._state
        members = self._index.tree(root)
        was_pending = {verdict.death for run in members for verdict in state.pending.pop(run, ())}
        current = {(v.death, run): v for run in members for v in self._index.current_verdicts_on(run).values()}
        since = self._settled_until(current.values()) if len(members) == 1 else -inf
        current = {key: verdict for key, verdict in current.items() if verdict.died_at > since}
        # That a run's events were evicted to save memory is no reason to revise what they showed.
        final = {key for key, verdict in current.items() if self._lost_its_evidence(verdict)}
        verdicts, suspicions = judge_tree(self._context, self._idless, root, since)
        state.overdue_at.pop(root, None)
        for verdict in verdicts:
            if verdict.outcome == "delayed" and verdict.overdue_at:
                state.overdue_at[root] = verdict.overdue_at
            key = verdict.death, verdict.run
            before = current.pop(key, None)
            if key in final:
                continue
            if verdict.outcome == "pending":
                if before is None:
                    state.pending.setdefault(root, []).append(verdict)
                state.undecided.add(root)
            elif self._is_open(verdict.death) or verdict.death in was_pending or _picked_up(before, verdict):
                self._record_verdict(before, verdict)
        for key, before in current.items():
            if (self._is_open(before.death) or before.overdue_at) and key not in final:
                withdrawn = replace(before, outcome="cleared", certainty=None, reason=WITHDRAWN, at=self._now)
                self._record_verdict(before, withdrawn)
        self._revise_suspicions(members, suspicions, {verdict.death for verdict in verdicts} | was_pending, since)
        if bool(was_pending) != (root in state.pending):
            state.changed_since_report = self.urgent = True

    def _revise_suspicions(
        self, members: list[str], suspicions: list[Suspicion], judged_deaths: set[str], since: float = -inf
    ) -> None:
        current = {s.key: s for run in members for s in self._index.suspicions_on.get(run, ()) if s.died_at > since}
        revised = {key: replace(s, count=0) for key, s in current.items() if not self._lost_its_evidence(s)}
        for key, suspicion in (revised | {suspicion.key: suspicion for suspicion in suspicions}).items():
            before = current.get(key)
            changed = before is None or (before.count, before.reason) != (suspicion.count, suspicion.reason)
            if changed and (self._is_open(suspicion.death) or suspicion.death in judged_deaths):
                self._state.keep(
                    replace(suspicion, revised_at=max(self._now, before.revised_at + 1e-3 if before else 0))
                )
                self.urgent = True

    def _is_open(self, death: str) -> bool:
        return not death or death in self._context.open_deaths

    def _lost_its_evidence(self, judged: Verdict | Suspicion) -> bool:
        """Whether nothing is left of what the run showed before the death."""
        if not judged.run:
            return False
        events = self._index.runs.get(judged.run)
        if not events or judged.reason in (UNLOGGED_RUN.reason, MAY_BE_MISROUTED):  # These rest on not-founds alone.
            return not events
        death = self._index.fact(Death, judged.workload, judged.death)
        return not any(
            event.kind != "not_found"
            and (event.at <= judged.died_at + SLACK or (death and event.process == death.process))
            for event in events
        )

    def _record_verdict(self, before: Verdict | None, verdict: Verdict) -> None:
        if before and not verdict.death:
            verdict = replace(verdict, died_at=before.died_at)  # It moves as old processes are forgotten.
        if before and replace(verdict, at=before.at, revised_at=before.revised_at) == before:
            return
        # Another exporter's clock may be ahead, and this revision must still be the latest.
        latest = max((v.revised_at for v in self._index.verdicts_on.get(verdict.run, ())), default=0.0)
        verdict = replace(verdict, revised_at=max(self._now, latest + 1e-3))
        self._state.keep(verdict)
        self._state.unmeasured.update((verdict.run, *verdict.children))
        self.urgent = True
        for increment in self._increments(verdict):
            self._state.count(increment)
        if before is None or (before.outcome, before.certainty) != (verdict.outcome, verdict.certainty):
            self._announce(verdict)

    def _increments(self, verdict: Verdict) -> Iterable[CounterIncrement]:
        def increment(counter: Counter, subject: str, labels: tuple[str, ...], amount: float = 1) -> CounterIncrement:
            subject = f"{verdict.death}/{verdict.root}/{subject}"
            return CounterIncrement(
                verdict.workload, verdict.died_at, counter, subject, _shared(labels), self._now, amount
            )

        if verdict.outcome == "cleared":
            return
        yield increment("runs", verdict.outcome, (verdict.outcome, verdict.cause))
        for tool in verdict.repeated_tools:
            yield increment("repeated_effects", tool, ())
        lost = verdict.work_lost
        for unit, amount in (("seconds", lost.seconds), ("steps", lost.steps), ("tokens", lost.tokens)):
            if amount:
                yield increment("work_lost", unit, (unit,), amount)

    def _explain_idless(self) -> int:
        explained = list(explain_idless(self._context, self._idless)) if self._index.facts(RunEvent) else []
        self._state.idless_explained = [one for _, one in explained]
        counted = [self._count_not_found(event.key, one, once=True) for event, one in explained]
        self._state.idless_undecided = not all(counted)
        return len(explained) // 4

    def _count_not_found(self, subject: str, one: Explained, *, once: bool = False) -> bool:
        """Counts a not-found unless it is held back, and returns False if it is.

        A run counts once for each explanation. A not-found that names no run counts once in all.
        """
        if not one.held:
            subject = subject if once else f"{one.explanation}/{subject}"
            self._state.count(
                CounterIncrement(one.workload, one.at, "not_founds", subject, (one.explanation,), self._now)
            )
        return not one.held


@cache
def _shared(labels: tuple[str, ...]) -> tuple[str, ...]:
    """Returns one copy of equal labels, of which there are few."""
    return labels


def _picked_up(before: Verdict | None, verdict: Verdict) -> bool:
    if before and before.overdue_at:
        return True  # A broker may take hours, so the wait for it outlasts the death's own.
    return (
        before is not None
        and before.outcome in ("lost", "stranded", "survived")
        and verdict.outcome in ("resumed", "redone")
    )
