"""The base class of log formats."""

from typing import Any, ClassVar

from restart_loss.sources.logs.http.request import HttpRequest
from restart_loss.sources.logs.parsing.evidence_sink import EvidenceSink
from restart_loss.sources.logs.parsing.text import Fields


class Format:
    """Reads the log lines of one kind of server. There is one instance for each stream."""

    # Under this name `doctor` counts the lines that gave evidence.
    name: ClassVar[str] = ""
    # Text that selects a line and activates the format. Other programs should rarely print it.
    triggers: ClassVar[tuple[bytes, ...]] = ()
    # More text that selects a line, searched for only once the format is active.
    needles: ClassVar[tuple[bytes, ...]] = ()
    # Text that selects the lines of the requests that it wants, whether or not it is active.
    paths: ClassVar[tuple[bytes, ...]] = ()
    # The name of the `SavedState` in which it keeps its state, if it does.
    saved_state: ClassVar[str] = ""

    def __init__(self, sink: EvidenceSink) -> None:
        self.sink = sink
        self.active = False

    def read(self, message: str, fields: Fields, at: float) -> None:
        """Takes a line that is neither a request nor an event line. Most are of no concern to it."""

    def answered(self, request: HttpRequest, path: str, at: float) -> None:
        """Takes a request whose path names no run."""

    def settle(self, clock: float) -> None:
        """Emits the events that were waiting for later lines. `clock` is in the log's own time."""

    def restore(self, body: dict[str, Any]) -> None:
        """Restores its `SavedState`, before any line is read."""

    @property
    def waiting(self) -> bool:
        return False
