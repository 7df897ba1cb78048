"""Inference from requests whose ids were not logged."""

from bisect import bisect_left, bisect_right
from collections import Counter
from functools import cached_property

from restart_loss.evidence import Death, Hint, Sighting
from restart_loss.judge.inquiry import AFTER_RESTART, Inquiry
from restart_loss.judge.policy import HOUR, SKEW, SLACK
from restart_loss.judge.spans import Stretch, contains, united


class Nameless:
    def __init__(self, inquiry: Inquiry) -> None:
        self._inquiry = inquiry
        self._case = inquiry.case
        self._began: dict[str, bool] = {}

    @cached_property
    def not_founds(self) -> list[Sighting]:
        """Those that carry no id, from whichever source saw the most: a proxy and its application see the same."""
        in_order = sorted((s for s in self._case.facts(Sighting) if s.kind == "not_found"), key=lambda s: (s.at, s.key))
        own = [seen for seen in in_order if seen.source != "proxy"]
        return own if 2 * len(own) >= len(in_order) else [seen for seen in in_order if seen.source == "proxy"]

    def window(self, death: Death) -> Stretch:
        start, end = self._inquiry.restart_window(death)
        if self._inquiry.hinted("memory_sessions", death.process):
            end = max(end, death.at + self._inquiry.policy.not_found_window)
        return start - SKEW, end

    def began_with(self, death: Death) -> bool:
        """Whether not-founds that carry no id began with the death, or at least leapt."""
        if death.id not in self._began:
            start, end = self.window(death)
            after = sum(
                start <= s.at <= end and (s.process != death.process or s.at > death.at) for s in self.not_founds
            )
            since = start - self._inquiry.policy.not_found_window
            before = sum(since <= time < start for time in self._unexplained_times)
            self._began[death.id] = after > 0 and (before == 0 or after >= max(3, 2 * before)) and not self._shed(since)
        return self._began[death.id]

    @cached_property
    def orphans(self) -> dict[str, Death]:
        """Ids never seen before a death that must be the jobs which it accepted without logging their ids."""
        if not self._accepted or not self._case.strangers:
            return {}
        orphans: dict[str, Death] = {}
        for deaths in self._restarts():
            start, end = deaths[0].began_at - SKEW, max(self._inquiry.restart_window(death)[1] for death in deaths)
            first_misses = [seen for seen in self._first_misses if start - HOUR <= seen.at <= end]
            if self._shed(start - HOUR) or any(s.at < start and s.run not in orphans for s in first_misses):
                continue
            strangers = [seen for seen in first_misses if seen.at >= start and seen.run in self._case.strangers]
            orphans |= self._share_out(strangers, deaths) if strangers else {}
        return orphans

    def has_waited_for_orphans(self, death: Death) -> bool:
        """Until the window has closed, another id may show that they are a scanner's."""
        inquiry = self._inquiry
        settled_at = inquiry.settled_at(death, inquiry.settle_time(death.workload))
        return inquiry.now >= max(settled_at, inquiry.restart_window(death)[1] - AFTER_RESTART + inquiry.policy.settle)

    def _share_out(self, strangers: list[Sighting], deaths: list[Death]) -> dict[str, Death]:
        """Empty when there are more ids than jobs, since then nothing tells which are real."""
        room = {death.id: self._unlogged_jobs(death) for death in deaths}
        shares = {}
        for seen in strangers:
            asked = {s.process for s in self._case.runs[seen.run]}
            fitting = [
                death
                for death in deaths
                if room[death.id] > 0
                and death.began_at - SKEW <= seen.at
                and (death.process not in asked or (death.worker is not None and seen.at > death.at))
            ]
            if not fitting:
                return {}
            room[fitting[0].id] -= 1
            shares[seen.run] = fitting[0]
        return shares

    def _unlogged_jobs(self, death: Death) -> int:
        since, until = death.began_at - HOUR, death.at + (SLACK if death.worker is None else 0)
        if death.other_workers or self._inquiry.shared(death) or self._inquiry.has_gap(death.process, since):
            return 0
        accepted = Counter((s.process, s.source) for s in self._accepted if since <= s.at <= until)
        surplus: Counter[str] = Counter()
        for (process, _), count in accepted.items():
            surplus[process] = max(surplus[process], count)
        times, processes = self._first_seen
        surplus.subtract(processes[bisect_left(times, since) : bisect_right(times, until)])
        # A job that was accepted here may have shown its id in another process.
        shown_elsewhere = -sum(count for process, count in surplus.items() if count < 0 and process != death.process)
        return surplus[death.process] - shown_elsewhere

    def _restarts(self) -> list[list[Death]]:
        """Deaths whose windows overlap, as those of one rollout do."""
        groups: list[list[Death]] = []
        end = 0.0
        for death in sorted(self._inquiry.deaths, key=lambda death: (death.began_at, death.id)):
            if death.at < self._accepted[0].at - SLACK:
                continue
            if not groups or death.began_at - SKEW > end:
                groups.append([])
            groups[-1].append(death)
            end = max(end, self._inquiry.restart_window(death)[1])
        return groups

    def _shed(self, since: float) -> bool:
        return any(hint.kind == "not_founds_shed" and hint.until >= since for hint in self._case.facts(Hint))

    @cached_property
    def _accepted(self) -> list[Sighting]:
        return sorted((s for s in self._case.facts(Sighting) if s.kind == "accepted"), key=lambda seen: seen.at)

    @cached_property
    def _first_misses(self) -> list[Sighting]:
        """Not-founds of ids that were unknown at the time."""
        firsts = (self._case.runs[run][0] for run in self._case.missed)
        return sorted((seen for seen in firsts if seen.kind == "not_found"), key=lambda seen: (seen.at, seen.run))

    @cached_property
    def _first_seen(self) -> tuple[list[float], list[str]]:
        firsts = (next((s for s in run if s.kind != "not_found"), None) for run in self._case.runs.values())
        in_order = sorted((seen.at, seen.process) for seen in firsts if seen)
        return [at for at, _ in in_order], [process for _, process in in_order]

    @cached_property
    def _unexplained_times(self) -> list[float]:
        windows = united(self.window(death) for death in self._inquiry.deaths)
        return [seen.at for seen in self.not_founds if not contains(windows, seen.at)]
