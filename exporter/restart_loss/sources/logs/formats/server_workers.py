"""Detects the deaths of gunicorn's and uvicorn's worker processes, which restart no container."""

import re
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from restart_loss.evidence import Cause, SavedState
from restart_loss.sources.bounded_dict import BoundedDict
from restart_loss.sources.logs.formats.base import Format
from restart_loss.sources.logs.parsing.evidence_sink import EvidenceSink
from restart_loss.sources.logs.parsing.text import Fields, find_phrase
from restart_loss.sources.logs.parsing.worker_death import add_worker_death

_PID = r"\d{1,9}"
_MESSAGES = re.compile(
    rf"Booting worker with pid: (?P<booted>{_PID})"
    rf"|Started server process \[(?P<serving>{_PID})\]"
    rf"|WORKER TIMEOUT \(pid: ?(?P<hung>{_PID})\)"
    rf"|Worker \(pid: ?(?P<left>{_PID})\) (?:was sent SIG(?:TERM|INT|QUIT)|exited with code 0)\b"
    rf"|Worker \(pid: ?(?P<killed>{_PID})\) (?:was sent \w+|exited with code \d+)"
    rf"|Worker with pid (?P<signalled>{_PID}) was terminated due to signal \d+"
    rf"|Child process \[(?P<died>{_PID})\] died"
    rf"|Worker exiting \(pid: ?(?P<exiting>{_PID})\)"
    rf"|Finished server process \[(?P<finished>{_PID})\]"
    r"|(?P<stopping>Handling signal: (?:term|int|quit)|Shutting down: Master|Received SIG(?:TERM|INT), exiting"
    r"|Stopping (?:parent|reloader) process)"
    r"|(?P<reloading>Handling signal: (?:hup|ttou)|Received SIG(?:HUP|TTOU))"
)
_SUDDEN = ("killed", "signalled", "died")
_SHUTDOWN_WAIT = 5.0  # In case a later line shows that the whole container is stopping.
_REPLACEMENT_WAIT = 60.0
_ACCESS_LOG_WAIT = 5.0
_MAX_WORKERS = 1000


@dataclass
class _End:
    at: float
    cause: Cause
    words: str
    others: int
    certain: bool  # Otherwise it is a death only if another worker takes its place.


class Workers(Format):
    name = "gunicorn and uvicorn"
    triggers = (
        b"orker with pid",
        b"Worker (pid:",
        b"Worker exiting (pid:",
        b"WORKER TIMEOUT",
        b" process [",
        b"Handling signal",
        b"Shutting down: Master",
        b"Received SIG",
    )
    saved_state = "workers"

    def __init__(self, sink: EvidenceSink) -> None:
        super().__init__(sink)
        self._ends: BoundedDict[int, _End] = BoundedDict(_MAX_WORKERS)
        self._stopping = False
        self._reloaded_at = float("-inf")
        self._server: tuple[float, str] | None = None  # Until it is clear whether it logs requests.

    # Made when first used, since most streams are not of such a server.
    @cached_property
    def _live(self) -> BoundedDict[int, None]:
        return BoundedDict(_MAX_WORKERS)

    @cached_property
    def _gone(self) -> BoundedDict[int, None]:
        return BoundedDict(_MAX_WORKERS)

    @cached_property
    def _hung(self) -> BoundedDict[int, None]:
        return BoundedDict(_MAX_WORKERS)

    def read(self, message: str, fields: Fields, at: float) -> None:
        found = find_phrase(_MESSAGES, message)
        if found is None or (what := found.lastgroup) is None:
            return
        self.settle(at)
        if what == "stopping":
            self._stopping = True
            self._ends.clear()
        elif what == "reloading":
            self._reloaded_at = at
        elif what == "hung":
            self._hung.put(int(found[what]), None)
        elif what in ("booted", "serving"):
            self._boot(int(found[what]), "gunicorn" if what == "booted" else "uvicorn", at)
        else:
            self._end(int(found[what]), what in _SUDDEN, found[0], at)
        body = {"live": list(self._live), "stopping": self._stopping}
        self.sink.shared.out.append(SavedState(self.sink.workload, at, self.saved_state, body, self.sink.process))

    def settle(self, clock: float) -> None:
        if self._server and clock >= self._server[0] + _ACCESS_LOG_WAIT:
            if not self.sink.logs_requests:
                self.sink.add_trait(self._server[0], "no_access_log", self._server[1])
            self._server = None
        for pid, end in list(self._ends.items()):
            if clock >= end.at + (_SHUTDOWN_WAIT if end.certain else _REPLACEMENT_WAIT):
                del self._ends[pid]
                if end.certain and not self._container_ended(end.at + _SHUTDOWN_WAIT):
                    self._emit_death(pid, end)

    def restore(self, body: dict[str, Any]) -> None:
        self.active = self.sink.process_state.serves = True
        self._stopping = bool(body.get("stopping"))
        for pid in body.get("live", ()):
            self._live.put(pid, None)

    @property
    def waiting(self) -> bool:
        return bool(self._ends or self._server)

    def _boot(self, pid: int, server: str, at: float) -> None:
        if pid in self._live:  # Under gunicorn, uvicorn announces the same worker again.
            return
        if not self._live and not self._gone:
            self._server = at, server
        self.sink.process_state.serves = True
        self._stopping = False
        self._gone.pop(pid, None)
        self._live.put(pid, None)
        if len(self._live) > 1 and at > self._reloaded_at + _REPLACEMENT_WAIT:
            self.sink.add_trait(at, "several_workers", server)
        while self._ends:
            self._emit_death(*self._ends.popitem(last=False))

    def _end(self, pid: int, sudden: bool, words: str, at: float) -> None:
        if pid in self._gone:
            if sudden and (end := self._ends.get(pid)):
                end.certain = True
                if not words.startswith("Child"):  # uvicorn says "died" after a tidy exit too.
                    end.cause, end.words = "crash", words
            return
        known = pid in self._live
        self._live.pop(pid, None)
        self._gone.put(pid, None)
        if self._stopping:
            return
        if pid in self._hung:
            del self._hung[pid]
            sudden, words = True, f"WORKER TIMEOUT (pid:{pid})"
        # If its start was not seen, neither were those of the others, and they must not be blamed.
        others = len(self._live) if known else max(len(self._live), 1)
        end = _End(at, "crash" if sudden else "exited", words, others, certain=sudden)
        if at <= self._reloaded_at + _REPLACEMENT_WAIT:  # On a reload the replacements come first.
            self._emit_death(pid, end)
        else:
            self._ends.put(pid, end)

    def _container_ended(self, by: float) -> bool:
        pod = self.sink.shared.pod_index.by_uid(self.sink.process_state.uid)
        own = (instance for instance in (pod.instances if pod else ()) if instance.id == self.sink.process)
        return any(instance.ended_at is not None and instance.ended_at <= by for instance in own)

    def _emit_death(self, pid: int, end: _End) -> None:
        add_worker_death(self.sink, end.at, pid, end.words, end.others, end.cause)
