"""Recognises an access line that polls a run as an earlier line did, so that it need not be parsed again."""

from restart_loss.evidence import MAX_ID_LENGTH
from restart_loss.sources.logs.http.access_text import is_a_servers_prefix
from restart_loss.sources.logs.http.request import HttpRequest
from restart_loss.sources.logs.http.routes import Target

MAX_POLLS = 8192
MAX_POLL_LENGTH = 400


class RepeatedPolls:
    """A line is known by what follows its first quote, since the time and the caller's port come before that."""

    def __init__(self) -> None:
        self._runs: dict[str, str] = {}

    def run_in(self, text: str) -> str | None:
        """The run that the line shows to be alive, if it is a known poll."""
        prefix, _, poll = text.partition('"')
        run = self._runs.get(poll)
        return run if run and is_a_servers_prefix(prefix) else None

    def remember(self, text: str, request: HttpRequest, target: Target) -> None:
        """Keeps the line only if it means the same whatever its prefix, and whatever was read before."""
        poll, run = text.partition('"')[2], target.run
        # A proxy's line has more fields than the request and the two headers of the Combined Log Format.
        is_a_servers = (quotes := poll.count('"')) == 1 or (quotes == 5 and poll.endswith('"'))
        is_a_poll = request.status == 200 and request.method == "GET" and (not target.below or target.shows_status)
        is_unique = 0 < len(run) <= MAX_ID_LENGTH and run.isprintable() and not (target.noun or target.word)
        if is_a_servers and is_a_poll and is_unique and len(poll) <= MAX_POLL_LENGTH:
            if len(self._runs) >= MAX_POLLS:
                self._runs.clear()
            self._runs[poll] = run
