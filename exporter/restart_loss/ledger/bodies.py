"""Holds the bodies of entries between the transaction that read them and their delivery to the engine."""

import marshal
import zlib
from collections import deque
from collections.abc import Iterable, Iterator
from itertools import islice

BODIES_IN_A_BLOCK = 256


def set_aside(bodies: Iterable[str]) -> Iterator[str]:
    """Reads them all now, and frees them as they are taken. As text they would outweigh the evidence in them."""
    remaining, blocks = iter(bodies), deque[bytes]()
    while block := list(islice(remaining, BODIES_IN_A_BLOCK)):
        blocks.append(zlib.compress(marshal.dumps(block), level=1))
    return (body for _ in range(len(blocks)) for body in marshal.loads(zlib.decompress(blocks.popleft())))
