"""Reads Model Context Protocol sessions from a server's messages and access lines.

The Python SDK's versions answer an unknown session differently, and none logs its version:
2.x logs the id and answers 404; 1.30 answers 404; 1.12 answers 400, and 404 for a session that it ended itself.
"""

import re
from collections import deque
from functools import cached_property
from math import inf

from restart_loss.evidence import NO_DETAILS, RunDetails, Source
from restart_loss.sources.logs.formats.base import Format
from restart_loss.sources.logs.http.request import HttpRequest
from restart_loss.sources.logs.parsing.evidence_sink import EvidenceSink
from restart_loss.sources.logs.parsing.text import Fields, find_phrase

_MESSAGES = re.compile(
    r"Created new transport with session ID: (?P<created>[\w-]++)"
    r"|Terminating session: (?P<ended>[\w-]++)"
    r"|Session (?P<expired>[\w-]{1,256}+) (?:idle timeout|crashed)"
    r"|Cleaning up crashed session (?P<crashed>[\w-]++)"
    r"|Rejected request with unknown or expired session ID: '?(?P<rejected>[^' ]*+)"
    r"|StreamableHTTP session manager (?P<manager>started|shutting down)"
)
_SSE_SESSION = re.compile(r"[?&]session(?:_id|Id)=([\w-]++)")
# Messages go to one output stream and access lines to the other, so the two of a request come in either order.
_PAIRING = 1.0
_SWAPPED = 0.1
_LATE_CALL = 60.0
_ORDINARY = RunDetails(ordinary_end=True)


class Mcp(Format):
    name = "MCP"
    triggers = (b"ession",)
    paths = (b"/mcp", b"/messages?session", b"/messages/?session")

    def __init__(self, sink: EvidenceSink) -> None:
        super().__init__(sink)
        self._python_sdk = False
        self._names_rejections = False
        self._unknown_status: int | None = None
        self._has_ended = False
        self._deleted_at = -inf  # Of a DELETE whose session has not been named yet.
        self._unexplained_end: tuple[float, str] | None = None
        self._has_queued = False

    # Every stream has this format, and three empty queues would be a fifth of what a pod costs.
    @cached_property
    def _unanswered(self) -> deque[tuple[float, str]]:
        return deque(maxlen=1000)

    @cached_property
    def _refusals(self) -> deque[tuple[float, int]]:
        return deque(maxlen=10_000)

    @cached_property
    def _ends(self) -> deque[tuple[float, str]]:
        return deque(maxlen=100)

    def read(self, message: str, fields: Fields, at: float) -> None:
        found = find_phrase(_MESSAGES, message)
        if found is None or found.lastgroup is None:
            return
        what, session = found.lastgroup, found[found.lastgroup]
        self.settle(at)
        self._python_sdk = True
        self.sink.add_feature("serves_mcp")
        if what == "created":
            self._has_queued = True
            self._unanswered.append((at, session))
            self.sink.add_event(at, session, "started", "session")
        elif what == "rejected":
            self._names_rejections = True
            self.sink.add_event(at, session, "not_found", "session")
        elif what != "manager" and session != "None":
            ordinary = what != "ended" or at <= self._deleted_at + _SWAPPED
            self._deleted_at, self._unexplained_end = -inf, None if ordinary else (at, session)
            self._end(session, at, ordinary=ordinary)

    def answered(self, request: HttpRequest, path: str, at: float) -> None:
        path = path.rstrip("/")
        if path.endswith("/messages") and (found := _SSE_SESSION.search(request.target)):
            self._read_named(request, found[1], at)
        if not path.endswith("/mcp") or request.method not in ("POST", "GET", "DELETE"):
            return
        self.settle(at)
        if 200 <= request.status < 300:
            self.sink.add_feature("serves_mcp")
            self.sink.add_trait(at, "json_rpc", "MCP")
        if request.method == "DELETE" and 200 <= request.status < 300:
            self._read_delete(at)
        if request.session:
            self._read_named(request, request.session, at)
        elif request.answered_session:
            if request.status == 200:
                self.sink.add_event(at, request.answered_session, "started", self.sink.request_source, request.worker)
        elif request.status == 404 or (request.status == 400 and self._python_sdk and not self._unanswered):
            self._has_queued = True
            self._refusals.append((at, request.status))
        elif self._unanswered and (request.status >= 400 or (request.method == "POST" and request.status < 300)):
            _, session = self._unanswered.popleft()
            if request.status >= 400:  # No client has this session, and 1.12 never closes it.
                self._end(session, at)

    def settle(self, clock: float) -> None:
        while self._unanswered and self._unanswered[0][0] + _PAIRING <= clock:
            created, session = self._unanswered.popleft()
            swapped = [each for each in self._refusals if each[1] == 400 and 0 <= created - each[0] <= _SWAPPED]
            if swapped:
                self._refusals.remove(swapped[-1])
                self._end(session, created + _SWAPPED)
        while self._refusals and self._refusals[0][0] + _PAIRING + _SWAPPED <= clock:
            self._read_refusal(*self._refusals.popleft())

    @property
    def waiting(self) -> bool:
        return self._has_queued and bool(self._refusals or self._unanswered)

    def _read_delete(self, at: float) -> None:
        """The server logs the same words whether a client closed the session or its own shutdown did."""
        ended, self._unexplained_end = self._unexplained_end, None
        if ended and at <= ended[0] + _PAIRING:
            self.sink.add_event(ended[0], ended[1], "ended", "session", about=_ORDINARY)
        else:
            self._deleted_at = at

    def _end(self, session: str, at: float, *, ordinary: bool = True) -> None:
        if all(session != ended for _, ended in self._ends):
            self._has_ended = True
            self._ends.append((at, session))
            self.sink.add_event(at, session, "ended", "session", about=_ORDINARY if ordinary else NO_DETAILS)

    def _read_named(self, request: HttpRequest, session: str, at: float) -> None:
        # Requests do not show expiry, so they show that a session existed, not that it is still open.
        source = self.sink.request_source
        if request.status == 404:
            self.sink.add_event(at, session, "not_found", source, request.worker)
        elif 200 <= request.status < 300:
            self.sink.add_event(at, session, "ended" if request.method == "DELETE" else "alive", source, request.worker)

    def _read_refusal(self, at: float, status: int) -> None:
        if self._names_rejections or not self.sink.has_feature("serves_mcp"):
            return
        if status == 400:
            self._unknown_status = self._unknown_status or 400
        elif not self._has_ended:
            self._unknown_status = 404
        elif late := [end for end in self._ends if 0 <= at - end[0] <= _LATE_CALL]:
            self._ends.remove(late[0])  # Most likely the last call of the session that was just closed.
            return
        if status == (self._unknown_status or 404):
            source: Source = "session" if self._python_sdk else self.sink.request_source
            self.sink.add_idless(at, "not_found", source)
