"""Sets up glibc's allocator, whose defaults keep memory that a thread has freed from every other thread."""

import sys
from contextlib import suppress

_M_TRIM_THRESHOLD, _M_MMAP_THRESHOLD, _M_ARENA_MAX = -1, -3, -8
# Larger blocks go back to the system when they are freed. A buffer of log lines is smaller, and is used again.
LARGE_BLOCK_BYTES = 512 * 1024


def share_freed_memory() -> None:
    """Call it before threads start. One of them runs at a time, so one arena costs no speed."""
    if sys.platform == "linux":
        with suppress(ImportError, OSError, AttributeError):  # Another C library may have no `mallopt`.
            from ctypes import CDLL

            mallopt = CDLL(None).mallopt
            mallopt(_M_ARENA_MAX, 1)
            mallopt(_M_MMAP_THRESHOLD, LARGE_BLOCK_BYTES)
            mallopt(_M_TRIM_THRESHOLD, 2 * LARGE_BLOCK_BYTES)
