"""The figures of each workload, as the outputs show them."""

from collections import Counter as Counts
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from math import inf

from restart_loss.docket.file import CaseFile, OpenRun
from restart_loss.evidence import Carry, Counter, Death, Gap, Hint, HintKind, Rollout, Tally, Verdict, Workload
from restart_loss.judge import pace, sight
from restart_loss.judge.correlation import Correlation, correlate
from restart_loss.judge.history import nature_of, standing_after
from restart_loss.judge.inquiry import Inquiry
from restart_loss.judge.policy import ABANDONED_AFTER, HOUR, RECENT, Policy
from restart_loss.judge.spans import united, without

Labels = tuple[str, ...]
NEVER = -inf


@dataclass(frozen=True, slots=True)
class Report:
    """None means that it cannot be seen, which is not zero."""

    workload: Workload
    processes: int
    recently_lost: int
    recent_runs: dict[Labels, int]  # By outcome, certainty and cause.
    recent_repeated_effects: int
    recent_rollouts: int
    recent_gaps: int
    pending: int
    counters: dict[Counter, dict[Labels, float]]
    open_runs: int | None
    runs_at_risk: int | None
    oldest_save: float | None  # Infinite with no open run.
    lag_steps: int | None
    step_interval: float | None
    correlation: Correlation | None
    blind: sight.Blindness | None
    durability: sight.Durability | None
    shared_state: bool
    memory_sessions: bool

    def checkpoint_lag(self, now: float) -> float | None:
        return None if self.oldest_save is None else max(now - self.oldest_save, 0.0)


def reports_on(file: CaseFile, policy: Policy, now: float) -> Iterator[Report]:
    inquiry = Inquiry(file.case, policy, now)
    _measure(file)
    correlation = _correlation(file, inquiry)
    verdicts = [v for run in file.case.verdicts_on for v in file.case.holding_verdicts(run).values()]
    pending = [verdict for verdicts in file.pending.values() for verdict in verdicts]
    for workload in file.workloads:
        hints = sight.current_hints(file.case, workload, now)
        recent = [v for v in verdicts + pending if v.workload == workload and v.at > now - RECENT]
        open_runs = list(_open_runs(file, inquiry, workload))
        running = [run for run in open_runs if not run.paused and run.shows_checkpoints]
        sees_runs = bool(hints & {"shows_work", "store_bound", "memory_sessions"})
        sees_checkpoints = bool(hints & {"shows_events", "store_checkpoints"})
        died_lately = any(d.workload == workload and d.at > now - HOUR for d in file.case.facts(Death))
        yield Report(
            workload=workload,
            processes=sum(
                p.workload == workload and p.main and file.case.end_of(p.id) is None
                for p in file.case.processes.values()
            ),
            recently_lost=len({verdict.root for verdict in recent if verdict.outcome == "lost"}),
            recent_runs=_by_outcome(recent),
            recent_repeated_effects=sum(len(verdict.repeated_tools) for verdict in recent),
            recent_rollouts=sum(r.workload == workload and r.at > now - RECENT for r in file.case.facts(Rollout))
            or int(
                any(d.workload == workload and d.cause == "rollout" and d.at > now - RECENT for d in inquiry.deaths)
            ),
            recent_gaps=sum(g.workload == workload and g.until > now - RECENT for g in file.case.facts(Gap)),
            pending=sum(verdict.workload == workload for verdict in pending),
            counters=_counters(file, workload),
            open_runs=len(open_runs) if sees_runs else None,
            runs_at_risk=sum(run.durable_until < now for run in open_runs) if sees_runs else None,
            oldest_save=min((run.saved_at for run in running), default=inf) if sees_checkpoints else None,
            lag_steps=max((run.unsaved_steps or 0 for run in running), default=0) if "shows_steps" in hints else None,
            step_interval=inquiry.step_interval(workload) or (_learned_interval(file) if sees_checkpoints else None),
            correlation=correlation if died_lately else None,
            blind=sight.blindness(hints),
            durability=sight.durability(hints),
            shared_state=inquiry.shared_lately,
            memory_sessions="memory_sessions" in hints,
        )


def _measure(file: CaseFile) -> None:
    """Brings the open runs up to date with the sightings."""
    case = file.case
    in_memory = {hint.process for hint in case.facts(Hint) if hint.kind == "memory_sessions"}
    runs, file.unmeasured = file.unmeasured, set()
    for run in runs:
        file.open_runs.pop(run, None)
        sightings = case.runs.get(run)
        if not sightings or (standing := standing_after(sightings)).closing or not (latest := standing.latest):
            continue
        nature = nature_of(sightings)
        if nature == "id" and latest.process not in in_memory:
            continue
        if run in case.verdicts_on and any(
            verdict.outcome in ("lost", "stranded") and latest.at <= verdict.at
            for verdict in case.holding_verdicts(run).values()
        ):
            continue
        saved = standing.checkpoint
        saved_step = saved.step if saved else 0
        file.open_runs[run] = OpenRun(
            workload=latest.workload,
            process=latest.process,
            # The wait of a pause is no lag.
            saved_at=max(standing.saved_at, standing.resumed_at),
            progressed_at=latest.at if nature == "work" else max(seen.last for seen in sightings),
            durable_until=inf if standing.is_durable(inf) else (saved.about.ttl or inf) if saved else NEVER,
            unsaved_steps=None if standing.step is None or saved_step is None else max(standing.step - saved_step, 0),
            paused=standing.pause is not None,
            shows_checkpoints=latest.source in ("events", "store"),
        )


def _open_runs(file: CaseFile, inquiry: Inquiry, workload: Workload) -> Iterator[OpenRun]:
    """Without the abandoned ones, which are counted here, and those whose process is gone and no verdict is due."""
    case, idle_since = file.case, inquiry.now - ABANDONED_AFTER
    gone = {process for process in case.runs_in if process and case.end_of(process) is not None}
    for run, state in file.open_runs.items():
        if state.workload != workload or (state.process in gone and case.root(run) not in file.pending):
            continue
        if state.paused or state.progressed_at > idle_since:
            yield state
        elif state.shows_checkpoints:
            at = state.progressed_at + ABANDONED_AFTER
            file.count(Tally(workload, at, "abandoned", f"{run}/{at!r}", (), inquiry.now))


def _by_outcome(verdicts: list[Verdict]) -> dict[Labels, int]:
    trees = {((v.outcome, v.certainty or "", v.cause), v.root) for v in verdicts}
    return dict(Counts(labels for labels, _ in trees))


def _counters(file: CaseFile, workload: Workload) -> dict[Counter, dict[Labels, float]]:
    counters: defaultdict[Counter, dict[Labels, float]] = defaultdict(dict)
    for carry in file.case.facts(Carry):
        if carry.workload == workload:
            counters[carry.counter] = dict(carry.counts)
    for tally in file.case.facts(Tally):
        if tally.workload == workload:
            counts = counters[tally.counter]
            counts[tally.labels] = counts.get(tally.labels, 0) + tally.amount
    return dict(counters)


def _learned_interval(file: CaseFile) -> float | None:
    return pace.high_quantile([gap for run in pace.sample_of_runs(file.case) for gap in pace.save_intervals(run)])


def _correlation(file: CaseFile, inquiry: Inquiry) -> Correlation | None:
    case, now = file.case, inquiry.now
    deaths = [death for death in inquiry.deaths if death.at > now - 2 * HOUR]
    if not deaths:
        return None
    watched_since = min((process.seen_at for process in case.processes.values()), default=now - HOUR)
    shed: HintKind = "not_founds_shed"
    unseen = [(gap.at, gap.until) for gap in case.facts(Gap) if inquiry.is_main(gap.process)]
    unseen += [(hint.at, hint.until) for hint in case.facts(Hint) if hint.kind == shed]
    firsts = (min((e.at for e in explained if e.correlates), default=None) for explained in file.explained.values())
    times = [at for at in firsts if at is not None] + [e.at for e in file.nameless_explained]
    # A node's clock may be ahead of this one.
    observed = without([(max(watched_since, now - HOUR), max([now, *times]))], united(unseen))
    return correlate(times, map(inquiry.restart_window, deaths), observed)
