"""Turns log lines into evidence."""

from collections import deque
from collections.abc import Callable, Iterable

from restart_loss.config.logs import LogSettings
from restart_loss.evidence import Evidence, Lesson, SavedState
from restart_loss.records import LogLines, Record
from restart_loss.sources.bounded_dict import BoundedDict
from restart_loss.sources.logs.formats import FORMATS
from restart_loss.sources.logs.formats.declared.stream import DeclaredFormats
from restart_loss.sources.logs.http.proxy_upstream import answered_at, is_gateway, is_passed_on, upstream_of
from restart_loss.sources.logs.http.request import HttpRequest
from restart_loss.sources.logs.learning.learner import Learner
from restart_loss.sources.logs.parsing.evidence_sink import LOG, EvidenceSink, ProcessState, ReaderState
from restart_loss.sources.logs.parsing.prefilter import BUSY_BYTES, cut_long_lines
from restart_loss.sources.logs.parsing.rule_cache import RuleCache
from restart_loss.sources.logs.parsing.scanner import Scanner
from restart_loss.sources.pod_index import Pod, PodIndex
from restart_loss.sources.reader import Drop, Reader

UNKNOWN_POD_WAIT = 60.0
MAX_HELD_BYTES = 8 * 2**20
MOST_EVIDENCE_HELD_BACK = 8000

_HELD_OVERHEAD = 500
_SWEEP_EVERY = 60.0
_STATE_NAMES = {DeclaredFormats.saved_state, *(kind.saved_state for kind in FORMATS if kind.saved_state)}


class LogReader(Reader):
    reads = (LogLines,)

    def __init__(
        self, pod_index: PodIndex, settings: LogSettings, drop: Drop, hash_id: Callable[[str], str] = str
    ) -> None:
        self._pod_index = pod_index
        self._max_line_bytes = settings.max_line_bytes
        self._drop = drop
        self._shared = ReaderState(pod_index, drop, hash_id)
        self.matches = self._shared.matches
        self._rule_cache = RuleCache(settings, drop, self.matches)
        self._learner = Learner(self._shared, self._answering, enabled=settings.learn)
        self._process_states: dict[str, ProcessState] = {}
        self._scanners: dict[tuple[str, str], Scanner] = {}
        self._touched: dict[Scanner, float] = {}  # Since the last `take`, with how far each had read before.
        self._unsettled: dict[Scanner, None] = {}
        self._saved_states: BoundedDict[tuple[str, str], SavedState] = BoundedDict(10_000)
        self._held: dict[str, deque[LogLines]] = {}
        self._held_bytes = 0
        self._swept_at = 0.0

    def read(self, record: Record) -> Iterable[Evidence]:
        assert isinstance(record, LogLines)
        if not record.data:  # Its cursor is saved at once, and must not be ahead of its evidence.
            return self._shared.take()
        pod = self._pod_index.by_uid(record.uid)
        if pod is None:
            self._hold(record)
            return ()
        self._release(pod)
        self.scan(pod, record.container, record.container_id, LOG, record.data, record.seen_at)
        self._note_progress(record.seen_at)
        # A backlog's evidence waits for the next tick, so that the polls of one run become one event.
        is_backlog = len(record.data) >= BUSY_BYTES and self._shared.untaken < MOST_EVIDENCE_HELD_BACK
        return () if is_backlog else self._shared.take()

    def tick(self, now: float) -> Iterable[Evidence]:
        self._shared.now = now
        for uid in list(self._held):
            if pod := self._pod_index.by_uid(uid):
                self._release(pod)
            else:
                self._expire(uid, now)
        for scanner in list(self._unsettled):
            scanner.settle(now)
            if not scanner.waiting:
                del self._unsettled[scanner]
        self._learner.tick()
        if now - self._swept_at >= _SWEEP_EVERY:
            self._swept_at = now
            self._sweep()
        return self.take(now)

    def learn(self, evidence: Evidence) -> None:
        if isinstance(evidence, Lesson):
            self._learner.inherit(evidence)
        if not isinstance(evidence, SavedState):
            return
        self._shared.run_names.learn(evidence)
        if evidence.name in _STATE_NAMES:
            key = evidence.name, evidence.process
            self._saved_states.put(key, evidence.merge(self._saved_states.get(key, evidence)))

    @property
    def waiting(self) -> bool:
        return bool(self._held or self._unsettled or self._shared.untaken or self._learner.waiting)

    def scan(self, pod: Pod, container: str, process: str, channel: str, data: bytes, now: float) -> None:
        """Reads lines that begin with a timestamp. `take` returns the evidence from them."""
        if is_ignored(pod, container):
            return
        self._shared.now = now
        data, cut = cut_long_lines(data, self._max_line_bytes)
        if cut:
            self._drop("long_line", cut)
        data = data if data.endswith(b"\n") else data + b"\n"
        scanner = self.scanner(pod, container, process, channel)
        scanner.scan(data)
        self._learner.read(pod, scanner, data)

    def scanner(self, pod: Pod, container: str, process: str, channel: str) -> Scanner:
        rules = self._rule_cache.for_pod(pod)
        scanner = self._scanners.get((process, channel))
        if scanner is None:
            process_state = self._process_states.setdefault(
                process, ProcessState(pod.workload, process, pod.name, pod.uid, container)
            )
            scanner = Scanner(EvidenceSink(self._shared, process_state, channel), rules, self._read_proxied)
            self._scanners[process, channel] = scanner
            for each in scanner.formats:
                if saved_state := self._saved_states.get((each.saved_state, process)):
                    each.restore(saved_state.body)
        scanner.rules = rules
        scanner.helper = any(instance.container == container and not instance.main for instance in pod.instances)
        scanner.gateway = is_gateway(pod, container)
        self._touched.setdefault(scanner, scanner.latest)
        return scanner

    def take(self, now: float) -> list[Evidence]:
        self._note_progress(now)
        return self._shared.take()

    def _note_progress(self, now: float) -> None:
        for scanner, before in self._touched.items():
            scanner.latest = max(scanner.latest, scanner.sink.last_request)
            if scanner.latest > before or scanner not in self._unsettled:
                scanner.lag = now - scanner.latest
            if scanner.waiting:
                self._unsettled[scanner] = None
        self._touched.clear()

    def _read_proxied(self, proxy: Scanner, request: HttpRequest, logged_at: float) -> None:
        if upstream := self._upstream(proxy, request, logged_at):
            upstream[0].answer(request, upstream[1])
            return
        own = proxy.sink.process_state
        if (pod := self._pod_index.by_uid(own.uid)) and is_passed_on(pod, own.container, request):
            self._drop("proxy_no_pod", 1)

    def _answering(self, scanner: Scanner, request: HttpRequest, logged_at: float) -> tuple[Scanner, float] | None:
        return self._upstream(scanner, request, logged_at) if scanner.is_proxied(request) else (scanner, logged_at)

    def _upstream(self, proxy: Scanner, request: HttpRequest, logged_at: float) -> tuple[Scanner, float] | None:
        process_state = proxy.sink.process_state
        own_pod = self._pod_index.by_uid(process_state.uid)
        at = answered_at(request, logged_at)
        if own_pod and (upstream := upstream_of(self._pod_index, own_pod, process_state.container, request, at)):
            pod, instance = upstream
            # Replicas of a proxy see different requests.
            channel = f"proxy/{process_state.workload}/{process_state.container}"
            return self.scanner(pod, instance.container, instance.id, channel), at
        return None

    def _hold(self, record: LogLines) -> None:
        if self._held_bytes + len(record.data) > MAX_HELD_BYTES:
            self._drop("unknown_pod", record.data.count(b"\n") or 1)
            return
        self._held.setdefault(record.uid, deque()).append(record)
        self._held_bytes += len(record.data) + _HELD_OVERHEAD

    def _release(self, pod: Pod) -> None:
        for record in self._held.pop(pod.uid, ()):
            self._held_bytes -= len(record.data) + _HELD_OVERHEAD
            self.scan(pod, record.container, record.container_id, LOG, record.data, record.seen_at)

    def _expire(self, uid: str, now: float) -> None:
        records = self._held[uid]
        while records and records[0].seen_at + UNKNOWN_POD_WAIT <= now:
            data = records.popleft().data
            self._held_bytes -= len(data) + _HELD_OVERHEAD
            self._drop("unknown_pod", data.count(b"\n") or 1)
        if not records:
            del self._held[uid]

    def _sweep(self) -> None:
        """Forgets the processes that the pod index has forgotten, and that have been quiet since."""
        for process, process_state in list(self._process_states.items()):
            pod = self._pod_index.by_uid(process_state.uid)
            scanners = [self._scanners[process, sink.channel] for sink in process_state.sinks]
            listed = pod is not None and any(instance.id == process for instance in pod.instances)
            if listed or any(each in self._unsettled or each in self._touched for each in scanners):
                process_state.missed_sweeps = 0
                continue
            process_state.missed_sweeps += 1
            if process_state.missed_sweeps > 1:  # A container's first lines may come before its status.
                del self._process_states[process]
                for sink in process_state.sinks:
                    del self._scanners[process, sink.channel]
        self._learner.sweep(set(self._scanners.values()))


def is_ignored(pod: Pod, container: str) -> bool:
    ignored = [name.strip() for name in pod.annotations.get("restart-loss/ignore", "").split(",") if name.strip()]
    return container == "restart-loss" or container in ignored or ignored == ["true"]
