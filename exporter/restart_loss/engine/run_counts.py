"""Counts the runs that start and finish, and their lengths, with no stored fact for each run.

Each process has one `RunTally` for each hour. Exporters that read the same log reach the same tally, and tallies merge
by taking the greater count, so nothing is counted twice. An exporter that takes over another's counts goes on from
the time that the tally had reached.
"""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import inf, nextafter

from restart_loss.evidence import CounterBase, Lesson, RunEvent, RunTally, Workload
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.policy import HOUR
from restart_loss.judge.turns import Turn, turns_in

# The upper bounds of the histogram. Their text is stored in tallies, so one may be added but none removed.
BOUNDS = (1.0, 5.0, 10.0, 30.0, 60.0, 120.0, 300.0, 900.0, 3600.0, inf)
_BUCKETS = tuple(map(str, BOUNDS))
STARTED, FINISHED, MILLISECONDS = "started", "finished", "milliseconds"

_Key = tuple[Workload, str, float]  # Of a tally: its workload, process and hour.
_News = defaultdict[_Key, list[tuple[float, Turn | None]]]  # The time of each start, and of each end with its turn.


class RunCounter:
    def __init__(self, index: EvidenceIndex) -> None:
        self._index = index
        self._run_counted_until: defaultdict[Workload, dict[str, float]] = defaultdict(dict)
        self._known: dict[_Key, dict[str, int]] = {}  # Each tally's counts, when they were last seen here.
        self._covered_until: dict[_Key, float] = {}  # Earlier events are in the tally, though no run here says so.
        # Caches, for one call of `count`.
        self._checked: dict[_Key, float] = {}
        self._sure_since: dict[tuple[Workload, str], float] = {}

    def count(self, runs: Iterable[str]) -> list[RunTally]:
        """Counts what is new in these runs, and returns the tallies that changed. The caller must keep them."""
        self._checked, self._sure_since = {}, {}
        news: _News = defaultdict(list)
        for run in runs:
            if run not in self._index.parent:  # A tree of runs is lost as one, so it counts as one.
                self._add_news_of(run, news)
        return [self._add_to_tally(key, each) for key, each in news.items()]

    def forget_run(self, run: str) -> None:
        """Call it before the run leaves the index. Its events may come again, from another exporter."""
        for workload, counted in self._run_counted_until.items():
            until = counted.pop(run, -inf)
            for event in self._index.runs[run]:
                if event.at <= until and event.workload == workload and (key := _key_of(event)) in self._known:
                    self._covered_until[key] = max(self._covered_until.get(key, -inf), event.at)

    def fold(self, before: float) -> tuple[list[RunTally], list[CounterBase]]:
        """Returns the tallies of the hours that ended by then, to be forgotten, and the bases that now hold them."""
        old = [tally for tally in self._index.facts(RunTally) if _end_of_hour(tally.at) < before]
        bases = []
        for workload in {tally.workload for tally in old}:
            own = [tally for tally in old if tally.workload == workload]
            counts = sorted(((name,), float(count)) for name, count in _sum(self._index, workload, own).items())
            bases.append(CounterBase(workload, _end_of_hour(max(t.at for t in own)), "run_tallies", tuple(counts)))
        for tally in old:
            self._known.pop(_key_of(tally), None)
            self._covered_until.pop(_key_of(tally), None)
        return old, bases

    def _add_news_of(self, run: str, news: _News) -> None:
        """Adds each start and end that has not been counted."""
        by_workload: dict[Workload, list[RunEvent]] = {}
        for event in self._index.runs.get(run, ()):
            if not event.about.lesson or (event.until or event.at) >= self._surely_learned_since(event):
                by_workload.setdefault(event.workload, []).append(event)
        for workload, events in by_workload.items():
            counted = self._run_counted_until[workload]
            until = counted.get(run, -inf)
            for turn in turns_in(events):
                if turn.life and turn.life[0].at > until:
                    counted[run] = until = turn.life[0].at
                    self._add_unless_covered(turn.life, None, news)
                # An end can have the same time as its start, and must still come after it.
                if turn.ends and turn.ends[0].at >= until:
                    counted[run] = until = nextafter(turn.ends[0].at, inf)
                    self._add_unless_covered(turn.ends, turn, news)

    def _add_unless_covered(self, shown: list[RunEvent], ended: Turn | None, news: _News) -> None:
        for event in shown:
            key = _key_of(event)
            if event.at <= (self._checked.get(key) or self._check(key, event)):
                return
        event = shown[0] if len(shown) == 1 else _most_direct(shown)
        news[_key_of(event)].append((event.at, ended))

    def _add_to_tally(self, key: _Key, news: list[tuple[float, Turn | None]]) -> RunTally:
        workload, process, _ = key
        at = max(at for at, _ in news)
        before = self._index.fact(RunTally, workload, RunTally.key_for(process, at))
        counts = defaultdict(int, before.counts if before else {})
        for _, ended in news:
            counts[FINISHED if ended else STARTED] += 1
            if ended and (seconds := ended.seconds) is not None:
                counts[MILLISECONDS] += round(seconds * 1000)
                counts[_BUCKETS[bisect_left(BOUNDS, seconds)]] += 1
        self._known[key] = dict(counts)
        return RunTally(workload, max(at, before.at) if before else at, process, self._known[key])

    def _surely_learned_since(self, event: RunEvent) -> float:
        if (key := (event.workload, event.about.lesson)) not in self._sure_since:
            lesson = self._index.fact(Lesson, *key)
            self._sure_since[key] = lesson.since if lesson and lesson.state == "sure" else inf
        return self._sure_since[key]

    def _check(self, key: _Key, event: RunEvent) -> float:
        """Returns the time up to which that tally's events have been counted already."""
        tally = self._index.fact(RunTally, event.workload, RunTally.key_for(event.process, event.at))
        if tally and tally.counts != self._known.get(key):  # Another exporter, or an earlier one, counted more.
            self._known[key], self._covered_until[key] = tally.counts, tally.at
        base = self._index.fact(CounterBase, event.workload, "run_tallies")
        self._checked[key] = max(self._covered_until.get(key, -inf), base.at if base else -inf)
        return self._checked[key]


def totals(index: EvidenceIndex, workload: Workload) -> dict[str, int]:
    """By `STARTED`, `FINISHED`, `MILLISECONDS` and the text of each bound."""
    return _sum(index, workload, (tally for tally in index.facts(RunTally) if tally.workload == workload))


def _sum(index: EvidenceIndex, workload: Workload, tallies: Iterable[RunTally]) -> dict[str, int]:
    base = index.fact(CounterBase, workload, "run_tallies")
    total = Counter({labels[0]: int(count) for labels, count in (base.counts if base else ()) if labels})
    for tally in tallies:
        if base is None or tally.at > base.at:
            total.update(tally.counts)
    return dict(total)


def _most_direct(events: Sequence[RunEvent]) -> RunEvent:
    """Every exporter must choose the same one, whether or not the slower sources have spoken yet."""
    for event in events:
        if event.source not in ("store", "proxy"):
            return event
    return events[0]


def _key_of(fact: RunEvent | RunTally) -> _Key:
    return fact.workload, fact.process, fact.at // HOUR


def _end_of_hour(time: float) -> float:
    return nextafter((time // HOUR + 1) * HOUR, -inf)
