"""How the exporter itself is doing: which sources work, and what was dropped."""

from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from typing import Literal

from msgspec.structs import replace

from restart_loss.config import Settings
from restart_loss.evidence import Outage, Workload
from restart_loss.judge.policy import RECENT
from restart_loss.records import SourceState

OUTAGE_LOOKAHEAD = 1.5  # An outage is extended by this many seconds at a time, so that it ends if the exporter dies.


class Health:
    """Other threads may read `sources` and `dropped`, and call `recently_dropped`."""

    def __init__(self, settings: Settings | None = None) -> None:
        self.settings = settings or Settings()  # For the outputs, which name the cluster and link to the exporter.
        self.sources: dict[tuple[str, str, str, Workload | None], SourceState] = {}
        self.dropped: Counter[str] = Counter()
        self.log_matches: Mapping[tuple[Literal["format", "pattern"], str], int] = {}  # The log reader's own counts.
        self.now = 0.0
        self.placement = "standalone"
        self._dropped_by_minute: Counter[tuple[int, str]] = Counter()
        self.shows_only_harm = False  # Set while the reports lack what earlier exporters stored.
        self._reported_until = 0.0
        self._have_worked: set[tuple[str, str]] = set()

    @property
    def awaits_history(self) -> bool:
        """Whether what earlier exporters stored has yet to be read. After `RECENT` no stored loss could page again."""
        return any(
            (state.source == "ledger" or ((state.source, state.name) == ("handover", "read") and not state.optional))
            and (state.source, state.name) not in self._have_worked
            and self.now < state.seen_at + RECENT
            for state in self.sources.values()
        )

    def note(self, state: SourceState) -> bool:
        """Records a source's state, and returns whether it went up or down or its problem changed."""
        key = state.source, state.name, state.namespace, state.workload
        known = self.sources.get(key)
        if state.up:
            self._have_worked.add((state.source, state.name))
        if known and known.up == state.up and known.optional == state.optional:
            state = replace(state, seen_at=known.seen_at)
        self._reported_until = 0.0
        sources = self.sources | {key: state}
        if state.up and state.workload and state.source == "logs":
            del sources[key]  # Otherwise an entry would stay for every workload that ever existed.
        self.sources = sources
        return (known.up, known.problem) != (state.up, state.problem) if known else not state.up

    def drop(self, reason: str, count: int) -> None:
        self.dropped[reason] += count
        key = int(self.now // 60), reason
        if key not in self._dropped_by_minute:
            recent = {k: n for k, n in self._dropped_by_minute.items() if k[0] >= (self.now - RECENT) // 60}
            self._dropped_by_minute = Counter(recent)
        self._dropped_by_minute[key] += count

    def recently_dropped(self, now: float) -> Counter[str]:
        recent: Counter[str] = Counter()
        for (minute, reason), count in list(self._dropped_by_minute.items()):
            recent[reason] += count if minute >= (now - RECENT) // 60 else 0
        return recent

    def outages(self, workloads: Iterable[Workload]) -> Iterator[Outage]:
        down = [state for state in self.sources.values() if not state.up and not state.optional]
        if not down or self.now < self._reported_until - OUTAGE_LOOKAHEAD / 2:
            return
        self._reported_until = self.now + OUTAGE_LOOKAHEAD
        for workload in workloads:
            for state in down:
                if state.workload in (None, workload) and state.namespace in ("", workload.namespace):
                    yield Outage(workload, state.seen_at, self._reported_until, state.source)
