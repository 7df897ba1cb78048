"""The format of a handover record: gzipped JSON Lines, with a head and then one list of evidence on each line."""

import gzip
import io
import zlib
from collections.abc import Callable, Iterator, Sequence

import msgspec

from restart_loss import stored_evidence
from restart_loss.evidence import Evidence, Workload
from restart_loss.interning import intern_strings

VERSION = 1
MAX_WRITTEN_BYTES = 2 * 2**20  # Before compression.
MAX_READ_BYTES = 4 * 2**20
_GZIP = 31  # The `wbits` value that makes zlib write the gzip format.


class Head(msgspec.Struct, frozen=True):
    version: int
    workload: Workload
    pod: str
    uid: str
    at: float
    group: str = ""
    final: bool = False  # Its pod's application has ended, so the record will not change again.
    left_out: int = 0  # Runs that were open or judged, and did not fit.


class UnreadableError(Exception):
    """Its text completes "The record ...", and names the fix."""


class _Versioned(msgspec.Struct):
    version: int


_encode = msgspec.json.Encoder().encode


def compress(lines: Sequence[Sequence[Evidence]], limit: int) -> tuple[bytes, int]:
    """Compresses as many of the first lines as fit in `limit` bytes. Returns the bytes and the number of lines."""
    packer, packed = zlib.compressobj(wbits=_GZIP), bytearray()
    taken, plain_size, step = 0, 0, 128
    while step and taken < len(lines):
        batch = lines[taken : taken + step]
        plain, trial = b"".join(stored_evidence.encode(line) + b"\n" for line in batch), packer.copy()
        piece = trial.compress(plain) + trial.flush(zlib.Z_SYNC_FLUSH)
        if len(packed) + len(piece) + 32 > limit or plain_size + len(plain) > MAX_WRITTEN_BYTES:
            step //= 2
        else:
            packer, taken, plain_size = trial, taken + len(batch), plain_size + len(plain)
            packed += piece
    return bytes(packed) + packer.flush(), taken


def with_head(head: Head, body: bytes) -> bytes:
    """Puts the head before a compressed body. gzip streams can be joined, so the head can be made last."""
    return gzip.compress(_encode(head) + b"\n", mtime=0) + body


def read(data: bytes, wanted: Callable[[Head], bool]) -> tuple[Head, list[Evidence]] | None:
    """Reads a whole record, or returns None if its head is not `wanted`.

    A damaged record is refused whole, because a part could show a run's start and hide its end.
    """
    try:
        with gzip.GzipFile(fileobj=io.BytesIO(data)) as file:
            first = file.readline(MAX_READ_BYTES)
            if (version := msgspec.json.decode(first, type=_Versioned).version) > VERSION:
                raise UnreadableError(f"has version {version}, and this release knows {VERSION}: upgrade restart-loss")
            if not wanted(head := msgspec.json.decode(first, type=Head)):
                return None
            return head, intern_strings(item for line in _lines(file) for item in stored_evidence.decode(line))
    except (OSError, EOFError, zlib.error, ValueError, msgspec.DecodeError, RecursionError):
        raise UnreadableError("is damaged: remove that key") from None


def _lines(file: gzip.GzipFile) -> Iterator[bytes]:
    left = MAX_READ_BYTES
    while line := file.readline(left + 1):
        if (left := left - len(line)) < 0:
            raise UnreadableError(f"is over {MAX_READ_BYTES >> 20} MiB when unpacked: remove that key")
        yield line
