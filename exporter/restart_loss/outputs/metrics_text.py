"""Renders a scrape a part at a time. All at once, it would take four times the size of its text in memory."""

from collections.abc import Iterable, Iterator
from typing import NamedTuple

from prometheus_client import generate_latest
from prometheus_client.core import Metric

SERIES_AT_ONCE = 500
PART_BYTES = 128 * 1024


class _Only(NamedTuple):
    metric: Metric

    def collect(self) -> Iterable[Metric]:
        return (self.metric,)


def text_in_parts(metrics: Iterable[Metric]) -> Iterator[bytes]:
    """Metrics of one name in a row are one family, which gets its HELP and TYPE lines once."""
    part, name = b"", None
    for metric in metrics:
        if len(part) >= PART_BYTES:
            yield part
            part = b""
        text = generate_latest(_Only(metric))
        part += text.split(b"\n", 2)[2] if metric.name == name else text
        name = metric.name
    yield part
