"""Keeps how far each container's log has been read, and turns what could not be read into evidence.

It moves a cursor on the pipeline's thread, so a stored cursor is never ahead of the stored evidence of its lines.
"""

from collections.abc import Iterable
from contextlib import suppress
from typing import NamedTuple

import msgspec
from msgspec.structs import replace

from restart_loss.evidence import Evidence, Gap, Hint, Memo, Workload
from restart_loss.records import LogGap, LogLines, Record
from restart_loss.sources.directory import Directory
from restart_loss.sources.logs.following.position import Cursor
from restart_loss.sources.reader import Reader

MEMO = "log_cursor"
STORE_EVERY_SECONDS = 1.0
SWEEP_EVERY_SECONDS = 600.0

# The gaps that go on until someone acts, and what to do.
UNREAD = {
    "forbidden": "Grant `get` on `pods/log` to the exporter's account.",
    "stream_limit": "Raise logs.max_streams, or narrow the selector.",
    "unreadable": "Check that `kubectl logs` works for this pod.",
}


class _Kept(NamedTuple):
    workload: Workload
    cursor: Cursor
    at: float


class Cursors(Reader):
    """`LogLines` with no data says that nothing more will be read of that instance."""

    reads = (LogLines, LogGap)

    def __init__(self, directory: Directory) -> None:
        self._directory = directory
        self._kept: dict[str, _Kept] = {}
        self._moved: set[str] = set()
        self._unlisted: set[str] = set()
        self._next_store = self._next_sweep = 0.0

    def of(self, container_id: str) -> Cursor:
        """May be called from any thread."""
        kept = self._kept.get(container_id)
        return kept.cursor if kept else Cursor()

    def read(self, record: Record) -> Iterable[Evidence]:
        assert isinstance(record, LogLines | LogGap)
        process = record.container_id
        pod, kept = self._directory.by_uid(record.uid), self._kept.get(process)
        workload = pod.workload if pod else kept.workload if kept else None
        if workload is None:
            return ()
        if isinstance(record, LogGap):
            running = pod and not pod.deleted and any(i.id == process and i.ended_at is None for i in pod.instances)
            gap = Gap(workload, record.since, record.until, process, record.reason)
            if running and record.reason in UNREAD:
                return gap, Hint(workload, gap.at, gap.until, "logs_unread", process, UNREAD[record.reason])
            return (gap,)
        cursor = self.of(process).after(record.data) if record.data else replace(self.of(process), finished=True)
        self._kept[process] = _Kept(workload, cursor, max(record.seen_at, kept.at + 1e-6 if kept else 0.0))
        if cursor.finished:
            self._moved.discard(process)
            return (self._memo(process),)
        self._moved.add(process)
        return ()

    def tick(self, now: float) -> Iterable[Evidence]:
        if now < self._next_store:
            return ()
        self._next_store = now + STORE_EVERY_SECONDS
        memos = [self._memo(process) for process in self._moved]
        self._moved.clear()
        if now >= self._next_sweep and self._directory.version:
            self._next_sweep = now + SWEEP_EVERY_SECONDS
            self._sweep()
        return memos

    def learn(self, evidence: Evidence) -> None:
        if isinstance(evidence, Memo) and evidence.name == MEMO:
            kept = self._kept.get(evidence.process)
            if kept is None or kept.at < evidence.at:
                # With no cursor the log is read from its start, which loses nothing.
                with suppress(msgspec.ValidationError):
                    cursor = msgspec.convert(evidence.body, Cursor)
                    self._kept[evidence.process] = _Kept(evidence.workload, cursor, evidence.at)

    def _memo(self, process: str) -> Memo:
        workload, cursor, at = self._kept[process]
        return Memo(workload, at, MEMO, msgspec.to_builtins(cursor), process)

    def _sweep(self) -> None:
        """Forgets the instances that the directory has lacked at two sweeps."""
        unlisted = self._kept.keys() - {instance.id for pod in self._directory.pods() for instance in pod.instances}
        for process in unlisted & self._unlisted:
            del self._kept[process]
        self._unlisted = unlisted
