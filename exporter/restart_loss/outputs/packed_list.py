"""Holds a long list of JSON values, compressed.

`report` sorts its runs and reads them several times. It runs within the exporter's memory limit, where there may be no
place to write a file.
"""

import gzip
import heapq
import json
from collections.abc import Callable, Iterable, Iterator
from io import BytesIO
from itertools import islice
from typing import Any, Generic, TypeVar

Item = TypeVar("Item")

SORTED_AT_ONCE = 1000


class PackedList(Generic[Item]):
    """Can be iterated any number of times."""

    def __init__(self, items: Iterable[Item]) -> None:
        packed = BytesIO()
        with gzip.GzipFile(fileobj=packed, mode="wb", compresslevel=4) as file:
            for item in items:
                file.write(f"{json.dumps(item)}\n".encode())
        self._packed = packed.getvalue()

    def __iter__(self) -> Iterator[Item]:
        with gzip.GzipFile(fileobj=BytesIO(self._packed)) as file:
            yield from map(json.loads, file)


def packed_in_order(items: Iterable[Item], key: Callable[[Item], Any]) -> PackedList[Item]:
    """Sorts as `sorted` does, with few of the items unpacked at a time."""
    remaining, parts = iter(items), []
    while part := sorted(islice(remaining, SORTED_AT_ONCE), key=key):
        parts.append(PackedList(part))
        part.clear()
    return PackedList(heapq.merge(*parts, key=key))
