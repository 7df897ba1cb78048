"""Reads sessions from the logs of Google's Agent Development Kit."""

import re

from restart_loss.sources.logs.formats.base import Format
from restart_loss.sources.logs.http.request import HttpRequest
from restart_loss.sources.logs.parsing.evidence_sink import EvidenceSink
from restart_loss.sources.logs.parsing.text import Fields, find_phrase

_MESSAGES = re.compile(
    r"New session created: (?P<created>.++)"
    r"|(?P<stored>Using session service URI: (?!memory:)|Auto-configuring session service)"
    r"|(?P<in_memory>Using session service URI: memory:|Local session storage is disabled"
    r"|Failed to initialize local session storage)"
    r"|(?P<fell_back>Detected Cloud Run/Kubernetes runtime; using in-memory services)"
)


class AdkFormat(Format):
    name = "ADK"
    triggers = (b"ession",)
    paths = (b"/run", b"/Kubernetes runtime")

    def __init__(self, sink: EvidenceSink) -> None:
        super().__init__(sink)
        self.active = True  # Its start-up warning has no trigger word, and is found through `paths`.
        self._stored = False
        self._empty = False  # It began with no sessions, and has logged the creation of none.

    def read(self, message: str, fields: Fields, at: float) -> None:
        found = find_phrase(_MESSAGES, message)
        if found is None:
            return
        self.sink.add_feature("serves_adk")
        self.sink.process_state.names_runs = True
        if found["created"]:
            self._empty = False
            self.sink.add_event(at, found["created"], "started", "access")
        elif found["stored"]:
            self._stored = True
        elif found["in_memory"] or not self._stored:  # It falls back in the same words for artifacts alone.
            self._empty = True
            self.sink.add_trait(at, "memory_sessions", "ADK")

    def answered(self, request: HttpRequest, path: str, at: float) -> None:
        if request.method != "POST" or not path.endswith(("/run", "/run_sse")):
            return
        if request.status == 200:
            if path.endswith("/run_sse"):
                self.sink.add_feature("serves_adk")
            if self._empty:
                self.sink.add_trait(at, "silent_recreation", "ADK")
        elif request.status == 404 and path in ("/run", "/run_sse") and self.sink.has_feature("serves_adk"):
            self.sink.add_idless(at, "not_found", self.sink.request_source, request.worker)
