"""Turns log lines into evidence."""

from collections import deque
from collections.abc import Iterable

from restart_loss.config.logs import LogSettings
from restart_loss.evidence import Evidence, Memo
from restart_loss.records import LogLines, Record
from restart_loss.sources.directory import Directory, Pod
from restart_loss.sources.logs.formats import FORMATS
from restart_loss.sources.logs.recent import Recent
from restart_loss.sources.logs.request import Request
from restart_loss.sources.logs.rules import Rulebook
from restart_loss.sources.logs.scanner import Scanner
from restart_loss.sources.logs.sieve import cut_long_lines
from restart_loss.sources.logs.stream import LOG, Shared, Stream, Subject
from restart_loss.sources.logs.upstream import answered_at, upstream_of
from restart_loss.sources.reader import Drop, Reader

UNKNOWN_POD_WAIT = 60.0
MAX_HELD_BYTES = 8 * 2**20

_HELD_OVERHEAD = 500
_SWEEP_EVERY = 60.0
_MEMOS = frozenset(kind.memo for kind in FORMATS if kind.memo)


class LogReader(Reader):
    reads = (LogLines,)

    def __init__(self, directory: Directory, settings: LogSettings, drop: Drop) -> None:
        self._directory = directory
        self._max_line_bytes = settings.max_line_bytes
        self._drop = drop
        self._rulebook = Rulebook(settings, drop)
        self._shared = Shared(directory, drop)
        self._subjects: dict[str, Subject] = {}
        self._scanners: dict[tuple[str, str], Scanner] = {}
        self._touched: dict[Scanner, float] = {}  # Since the last `take`, with how far each had read before.
        self._unsettled: dict[Scanner, None] = {}
        self._memos: Recent[tuple[str, str], Memo] = Recent(10_000)
        self._held: dict[str, deque[LogLines]] = {}
        self._held_bytes = 0
        self._swept_at = 0.0

    def read(self, record: Record) -> Iterable[Evidence]:
        assert isinstance(record, LogLines)
        if not record.data:
            return ()
        pod = self._directory.by_uid(record.uid)
        if pod is None:
            self._hold(record)
            return ()
        self._release(pod)
        self.scan(pod, record.container, record.container_id, LOG, record.data, record.seen_at)
        return self.take(record.seen_at)

    def tick(self, now: float) -> Iterable[Evidence]:
        self._shared.now = now
        for uid in list(self._held):
            if pod := self._directory.by_uid(uid):
                self._release(pod)
            else:
                self._expire(uid, now)
        for scanner in list(self._unsettled):
            scanner.settle(now)
            if not scanner.waiting:
                del self._unsettled[scanner]
        if now - self._swept_at >= _SWEEP_EVERY:
            self._swept_at = now
            self._sweep()
        return self.take(now)

    def learn(self, evidence: Evidence) -> None:
        if isinstance(evidence, Memo) and evidence.name in _MEMOS:
            key = evidence.name, evidence.process
            self._memos.put(key, evidence.merge(self._memos.get(key, evidence)))

    @property
    def waiting(self) -> bool:
        return bool(self._held or self._unsettled)

    def scan(self, pod: Pod, container: str, process: str, channel: str, data: bytes, now: float) -> None:
        """Reads stamped lines; `take` gives what came of them."""
        if is_ignored(pod, container):
            return
        self._shared.now = now
        data, cut = cut_long_lines(data, self._max_line_bytes)
        if cut:
            self._drop("long_line", cut)
        self.scanner(pod, container, process, channel).scan(data if data.endswith(b"\n") else data + b"\n")

    def scanner(self, pod: Pod, container: str, process: str, channel: str) -> Scanner:
        rules = self._rulebook.for_pod(pod)
        scanner = self._scanners.get((process, channel))
        if scanner is None:
            subject = self._subjects.setdefault(process, Subject(pod.workload, process, pod.name, pod.uid, container))
            scanner = Scanner(Stream(self._shared, subject, channel), rules, self._pass_on)
            self._scanners[process, channel] = scanner
            for each in scanner.formats:
                if memo := self._memos.get((each.memo, process)):
                    each.recall(memo.body)
        scanner.rules = rules
        scanner.helper = any(instance.container == container and not instance.main for instance in pod.instances)
        self._touched.setdefault(scanner, scanner.latest)
        return scanner

    def take(self, now: float) -> list[Evidence]:
        for scanner, before in self._touched.items():
            scanner.latest = max(scanner.latest, scanner.stream.last_request)
            if scanner.latest > before or scanner not in self._unsettled:
                scanner.lag = now - scanner.latest
            if scanner.waiting:
                self._unsettled[scanner] = None
        self._touched.clear()
        return self._shared.take()

    def _pass_on(self, proxy: Scanner, request: Request, logged_at: float) -> None:
        subject = proxy.stream.subject
        own_pod = self._directory.by_uid(subject.uid)
        at = answered_at(request, logged_at)
        if own_pod and (upstream := upstream_of(self._directory, own_pod, subject.container, request, at)):
            pod, instance = upstream
            channel = f"proxy/{subject.workload}/{subject.container}"  # Replicas of a proxy see different requests.
            self.scanner(pod, instance.container, instance.id, channel).answer(request, at)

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
        """Forgets the processes that the directory has forgotten, and that have been quiet since."""
        for process, subject in list(self._subjects.items()):
            pod = self._directory.by_uid(subject.uid)
            scanners = [self._scanners[process, stream.channel] for stream in subject.streams]
            listed = pod is not None and any(instance.id == process for instance in pod.instances)
            if listed or any(each in self._unsettled or each in self._touched for each in scanners):
                subject.missed_sweeps = 0
                continue
            subject.missed_sweeps += 1
            if subject.missed_sweeps > 1:  # A container's first lines may come before its status.
                del self._subjects[process]
                for stream in subject.streams:
                    del self._scanners[process, stream.channel]


def is_ignored(pod: Pod, container: str) -> bool:
    ignored = [name.strip() for name in pod.annotations.get("restart-loss/ignore", "").split(",") if name.strip()]
    return container == "restart-loss" or container in ignored or ignored == ["true"]
