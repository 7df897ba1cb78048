"""Infers losses from requests whose run ids were not logged."""

from bisect import bisect_left, bisect_right
from collections import Counter
from functools import cached_property
from itertools import permutations
from math import inf

from restart_loss.evidence import Death, RunEvent, Verdict, WorkloadTrait
from restart_loss.judge.context import AFTER_RESTART, JudgeContext
from restart_loss.judge.intervals import Interval, contains, merged
from restart_loss.judge.policy import HOUR, SKEW, SLACK

FOUND_TO_SHOW_AFFINITY = 3  # Fewer ids than this can all have reached their own replica by chance.


class IdlessRequests:
    def __init__(self, context: JudgeContext) -> None:
        self._context = context
        self._index = context.index
        self._began: dict[str, bool] = {}
        self._answered_elsewhere: dict[str, bool] = {}

    @cached_property
    def not_founds(self) -> list[RunEvent]:
        """The not-founds with no id, from the proxy or the application, whichever saw more, since both log them."""
        in_order = sorted(
            (event for event in self._index.facts(RunEvent) if event.kind == "not_found" and not event.about.lesson),
            key=lambda event: (event.at, event.key),
        )
        own = [event for event in in_order if event.source != "proxy"]
        return own if 2 * len(own) >= len(in_order) else [event for event in in_order if event.source == "proxy"]

    def window(self, death: Death) -> Interval:
        start, end = self._context.restart_window(death)
        if self._context.has_trait("memory_sessions", death.process):
            end = max(end, death.at + self._context.policy.not_found_window)
        return start - SKEW, end

    def began_with(self, death: Death) -> bool:
        """Whether not-founds with no id began with the death, or at least rose sharply."""
        if death.id not in self._began:
            start, end = self.window(death)
            after = sum(
                start <= event.at <= end and (event.process != death.process or death.precedes(event))
                for event in self.not_founds
            )
            since = start - self._context.policy.not_found_window
            before = sum(since <= time < start for time in self._unexplained_times)
            self._began[death.id] = (
                after > 0 and (before == 0 or after >= max(3, 2 * before)) and not self._not_founds_were_shed(since)
            )
        return self._began[death.id]

    @cached_property
    def unlogged_runs(self) -> dict[str, Death]:
        """Maps ids that were only ever not found to the death of a process that accepted jobs without logging ids."""
        if not self._accepted or not self._index.unknown_ids:
            return {}
        unlogged_runs: dict[str, Death] = {}
        for deaths in self._restarts():
            start, end = deaths[0].began_at - SKEW, max(self._context.restart_window(death)[1] for death in deaths)
            first_not_founds = [event for event in self._first_not_founds if start - HOUR <= event.at <= end]
            if self._not_founds_were_shed(start - HOUR) or any(
                event.at < start and event.run not in unlogged_runs for event in first_not_founds
            ):
                continue
            unknown_ids = [
                event for event in first_not_founds if event.at >= start and event.run in self._index.unknown_ids
            ]
            unlogged_runs |= self._assign_to_deaths(unknown_ids, deaths) if unknown_ids else {}
        return unlogged_runs

    def has_waited_for_unlogged_runs(self, death: Death) -> bool:
        """Whether the wait is over. Until then, one more unknown id could show that they all come from a scanner."""
        context = self._context
        settled_at = context.settled_at(death, context.settle_time(death.workload))
        return not context.is_before(
            max(settled_at, context.restart_window(death)[1] - AFTER_RESTART + context.policy.settle)
        )

    def may_be_misrouted(self, run: str, death: Death) -> bool:
        """Whether the id could as well be a job of a process that outlived the death, and that nobody has asked."""
        events = self._index.runs[run]
        asked = {event.process for event in events} | {death.process}
        others = {event.process for event in self._accepted if event.at <= events[0].at} - asked
        may_misroute = self._misroutes or bisect_right(self._first_seen[0], events[0].at) < FOUND_TO_SHOW_AFFINITY
        return may_misroute and any((self._index.end_of(other) or inf) > events[0].at for other in others)

    def were_answered_elsewhere(self, death: Death) -> bool:
        """Whether another process has shown more ids than it accepted jobs, and the dead one fewer.

        That hints at shared state where no id was seen in two processes.
        """
        if death.id not in self._answered_elsewhere:
            since = death.began_at - HOUR
            surplus = self._surplus(since, inf)
            self._answered_elsewhere[death.id] = surplus[death.process] > 0 and any(
                count < 0 and self._was_read_whole(process, since) for process, count in surplus.items()
            )
        return self._answered_elsewhere[death.id]

    def _was_read_whole(self, process: str, since: float) -> bool:
        known = self._index.processes.get(process)
        return known is not None and known.at >= since and not self._context.has_gap(process, since)

    @cached_property
    def _misroutes(self) -> bool:
        """Whether some id was not found by one process, and was later found by another."""
        return any(
            missed.kind == "not_found"
            and found.kind == "alive"
            and found.process != missed.process
            and found.last > missed.at
            for run in self._index.not_found_runs - self._index.unknown_ids
            for missed, found in permutations(self._index.runs[run][:8], 2)
        )

    def _assign_to_deaths(self, unknown_ids: list[RunEvent], deaths: list[Death]) -> dict[str, Death]:
        """Gives each id a death. Returns nothing if there are more ids than jobs, since any of them could be fake."""
        room = {death.id: self._unlogged_jobs(death) for death in deaths}
        assigned: dict[str, Death] = {}
        assigned_until = inf
        for event in unknown_ids:
            asked = {answer.process for answer in self._index.runs[event.run]}
            route = event.about.lesson
            fitting = [
                death
                for death in deaths
                if room[death.id] > 0
                and not self._context.shared(death, route)
                and death.began_at - SKEW <= event.at
                and (death.process not in asked or (death.worker is not None and event.at > death.at))
            ]
            if not fitting:
                # A later process with a gap may have accepted this one unseen, which casts no doubt on the earlier ids.
                later = (death for death in deaths if assigned_until < death.began_at - SKEW <= event.at)
                return assigned if any(self._context.has_gap(d.process, d.began_at - HOUR) for d in later) else {}
            room[fitting[0].id] -= 1
            assigned[event.run], assigned_until = fitting[0], event.at
        return assigned

    def _unlogged_jobs(self, death: Death) -> int:
        since, until = death.began_at - HOUR, death.at + (SLACK if death.worker is None else 0)
        if death.other_workers or self._context.has_gap(death.process, since):
            return 0
        surplus = self._surplus(since, until)
        # A job that was accepted here may have shown its id in another process.
        shown_elsewhere = -sum(count for process, count in surplus.items() if count < 0 and process != death.process)
        return surplus[death.process] - shown_elsewhere

    def _surplus(self, since: float, until: float) -> Counter[str]:
        """How many more jobs each process accepted than it was the first to show ids."""
        accepted = Counter((event.process, event.source) for event in self._accepted if since <= event.at <= until)
        surplus: Counter[str] = Counter()
        for (process, _), count in accepted.items():
            surplus[process] = max(surplus[process], count)
        times, processes = self._first_seen
        surplus.subtract(processes[bisect_left(times, since) : bisect_right(times, until)])
        return surplus

    def _restarts(self) -> list[list[Death]]:
        """Groups the deaths whose restart windows overlap, as those of one rollout do."""
        groups: list[list[Death]] = []
        end = 0.0
        for death in sorted(self._context.deaths, key=lambda death: (death.began_at, death.id)):
            if death.at < self._accepted[0].at - SLACK:
                continue
            if not groups or death.began_at - SKEW > end:
                groups.append([])
            groups[-1].append(death)
            end = max(end, self._context.restart_window(death)[1])
        return groups

    def _not_founds_were_shed(self, since: float) -> bool:
        return any(
            trait.kind == "not_founds_shed" and trait.until >= since for trait in self._index.facts(WorkloadTrait)
        )

    @cached_property
    def _accepted(self) -> list[RunEvent]:
        return sorted(
            (
                event
                for event in self._index.facts(RunEvent)
                if event.kind == "accepted" and self._context.is_sure(event)
            ),
            key=lambda event: event.at,
        )

    @cached_property
    def _first_not_founds(self) -> list[RunEvent]:
        """Not-founds of ids that were unknown at the time."""
        firsts = (self._index.runs[run][0] for run in self._index.not_found_runs)
        lost = {verdict.run for verdict in self._index.facts(Verdict) if verdict.certainty == "confirmed"}
        # A status such as 500 means "unknown" on a route once it has confirmed a loss there.
        proven = {event.about for run in lost for event in self._index.runs.get(run, ()) if event.about.status}
        believed = (e for e in firsts if self._context.is_sure(e) and (not e.about.status or e.about in proven))
        return sorted(
            (event for event in believed if event.kind == "not_found"), key=lambda event: (event.at, event.run)
        )

    @cached_property
    def _first_seen(self) -> tuple[list[float], list[str]]:
        firsts = (
            next((event for event in run if event.kind != "not_found"), None) for run in self._index.runs.values()
        )
        in_order = sorted((event.at, event.process) for event in firsts if event)
        return [at for at, _ in in_order], [process for _, process in in_order]

    @cached_property
    def _unexplained_times(self) -> list[float]:
        windows = merged(self.window(death) for death in self._context.deaths)
        return [event.at for event in self.not_founds if not contains(windows, event.at)]
