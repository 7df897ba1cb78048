"""Notes what a log holds in place of runs, so that a blind workload can be given the advice that fits it."""

import re
from functools import lru_cache

from restart_loss.evidence import TraitKind
from restart_loss.sources.logs.learning.line_shapes import Wording
from restart_loss.sources.logs.parsing.evidence_sink import EvidenceSink
from restart_loss.sources.logs.parsing.text import DIGITS_TO_ZERO

BANNER_LINES = 200
STARTS_WITH_NO_END = 3
REQUESTS_WITH_NO_JOB = 200

_BANNERS: dict[TraitKind, str] = {
    "keeps_no_runs": r"database system is ready to accept|(?:mysqld|mariadbd): ready for connections"
    r"|(?:Redis|Valkey) is starting|MongoDB starting|Starting RabbitMQ \d|Kafka Server started|CoreDNS-\d"
    r"|starting an etcd server|Starting Prometheus|Starting Alertmanager|Starting nats-server|start worker processes",
    "fastmcp": r"FastMCP \d|Starting MCP server",
    "serves_http": r"(?i:\b(?:listening|running|serving|available|started|go to)\b[^\n]{0,40}?(?:https?://|\bport\b))",
}
_BANNER = re.compile("|".join(f"(?P<{kind}>{banner})" for kind, banner in _BANNERS.items()))


@lru_cache(maxsize=256)
def _banner_in(line: bytes) -> TraitKind | None:
    found = _BANNER.search(line.decode(errors="replace"))
    return found and next(kind for kind in _BANNERS if kind == found.lastgroup)


class LogContents:
    """Of one stream."""

    def __init__(self, sink: EvidenceSink) -> None:
        self._sink = sink
        self._lines = self._requests = self._starts = 0

    def add_line(self, line: bytes, at: float) -> None:
        self._lines += 1
        if kind := _banner_in(line[:400].translate(DIGITS_TO_ZERO)):
            self._sink.add_trait(at, kind)

    @property
    def expects_a_banner(self) -> bool:
        return self._lines < BANNER_LINES

    def add_request(self, status: int, at: float) -> None:
        self._requests += 1
        if self._requests == 1:
            self._sink.add_trait(at, "logs_requests")
        if status == 202:
            self._sink.add_trait(at, "speaks_of_jobs")
        if self._requests == REQUESTS_WITH_NO_JOB:
            self._sink.add_trait(at, "logs_many_requests")

    @property
    def counts_job_lines(self) -> bool:
        return self._starts < STARTS_WITH_NO_END

    def add_job_line(self, wording: Wording, at: float) -> None:
        self._sink.add_trait(at, "speaks_of_jobs")
        self._starts += wording.verb == "start"
        if self._starts >= STARTS_WITH_NO_END:
            self._sink.add_trait(at, "logs_starts")
