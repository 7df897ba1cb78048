"""Tracks which watches are up to date, so that an outage is not mistaken for nothing having happened."""

from restart_loss.records import Listed, SourceState

CATCH_UP = 3.0  # Seconds in which a watch that has resumed delivers what it missed.
EVENT_RETRY = 12.0  # A kubelet or a controller that could not send an Event tries again after 10 s.


class WatchCoverage:
    def __init__(self) -> None:
        self.resumed_at = (
            0.0  # When this exporter took over from an earlier one, which may have gone with the API server.
        )
        self._listed: set[tuple[str, str]] = set()
        self._unreadable: set[tuple[str, str]] = set()
        self._down_since: dict[tuple[str, str], float] = {}
        self._last_outage: dict[tuple[str, str], tuple[float, float]] = {}

    def record_list(self, listed: Listed) -> None:
        self._listed.add((listed.of, listed.namespace))

    def record_state(self, state: SourceState) -> None:
        watch = (state.name, state.namespace)
        if state.up:
            self._unreadable.discard(watch)
            if watch in self._down_since:
                self._last_outage[watch] = (self._down_since.pop(watch), state.seen_at)
            return
        self._down_since.setdefault(watch, state.seen_at)
        if state.optional:
            self._unreadable.add(watch)

    def listed(self, resource: str, namespace: str) -> bool:
        return (resource, namespace) in self._listed or (resource, "") in self._listed

    def unreadable(self, resource: str, namespace: str) -> bool:
        return (resource, namespace) in self._unreadable or (resource, "") in self._unreadable

    def interrupted_since(self, resource: str, namespace: str, now: float) -> float | None:
        """When the outage began that the watch is in, or is catching up on."""
        for watch in (resource, namespace), (resource, ""):
            if watch in self._down_since:
                return self._down_since[watch]
            began, ended = self._last_outage.get(watch, (None, 0.0))
            if now < ended + CATCH_UP:
                return began
        return None

    def behind(self, resource: str, namespace: str, now: float) -> bool:
        """Whether the watch has yet to catch up. A recording that marks no list is taken to be complete."""
        if self.unreadable(resource, namespace):
            return False
        unlisted = bool(self._listed) and not self.listed(resource, namespace)
        return unlisted or self.interrupted_since(resource, namespace, now) is not None

    def events_may_be_late(self, namespace: str, now: float) -> bool:
        """Whether the API server was away so lately that the Events of that time are still to be sent."""
        ends = (self._last_outage.get(("events", name), (0.0, 0.0))[1] for name in (namespace, ""))
        return not self.unreadable("events", namespace) and now < max(self.resumed_at, *ends) + EVENT_RETRY

    def blind(self, resource: str, namespace: str, now: float) -> bool:
        return self.unreadable(resource, namespace) or self.behind(resource, namespace, now)
