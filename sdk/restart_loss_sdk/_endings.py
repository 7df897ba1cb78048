"""Tells a run that is over from one that a shutdown cut short.

A cancellation looks the same whether a client hung up or the pod is going away. Ending the run would hide a loss, and
leaving it open for good would blame the next restart for it. So it ends only once the process has outlived it.
"""

from __future__ import annotations

import os
import sys
import threading
import time
from collections.abc import Iterator
from enum import Enum, auto
from queue import SimpleQueue

from restart_loss_sdk._lines import announce, shielded

SHUTDOWN_SECONDS = 60.0  # Twice the default grace period of a pod.


class Ending(Enum):
    OVER = auto()
    CANCELLED = auto()
    SHUTDOWN = auto()


def ending_of(error: BaseException, earlier: BaseException | None) -> Ending:
    """`earlier` was already being handled when the run began, so it says nothing about the run."""
    errors = list(_with_causes(error, earlier))
    if _exiting() or any(isinstance(each, (KeyboardInterrupt, SystemExit)) for each in errors):
        return Ending.SHUTDOWN
    # By name, because the CancelledError of concurrent.futures is an ordinary Exception.
    if any(not isinstance(each, Exception) or type(each).__name__ == "CancelledError" for each in errors):
        return Ending.CANCELLED
    return Ending.OVER


def cancel_requests() -> int:
    """How often the running task was asked to stop. Python 3.11 counts this even if the task swallows the error."""
    try:
        return int(sys.modules["asyncio"].current_task().cancelling())
    except (KeyError, RuntimeError, AttributeError):
        return 0


def _with_causes(error: BaseException, earlier: BaseException | None) -> Iterator[BaseException]:
    waiting: list[BaseException | None] = [error]
    seen = {id(earlier)}
    while waiting:
        each = waiting.pop()
        if each is None or id(each) in seen:
            continue
        seen.add(id(each))
        yield each
        if type(each).__name__ != "TimeoutError":  # asyncio makes a timeout out of a cancellation of its own.
            waiting += [each.__cause__, each.__context__]
        if any(kind.__name__ == "BaseExceptionGroup" for kind in type(each).__mro__):
            waiting += getattr(each, "exceptions", ())


def _exiting() -> bool:
    return sys.is_finalizing() or not threading.main_thread().is_alive()


def _shutdown_seconds() -> float:
    with shielded("read RESTART_LOSS_SHUTDOWN_SECONDS, which must be a number of seconds up to a day"):
        seconds = float(os.environ.get("RESTART_LOSS_SHUTDOWN_SECONDS") or SHUTDOWN_SECONDS)
        if not 0 <= seconds <= 86_400:
            raise ValueError
        return seconds
    return SHUTDOWN_SECONDS


class CancelledRuns:
    """Finishes cancelled runs later, on a daemon thread. Finalizers call it, so nothing here may wait for a lock."""

    def __init__(self) -> None:
        self.forget_all()

    def forget_all(self) -> None:
        self._due: dict[str, float] = {}
        self._queue: SimpleQueue[tuple[str, float]] = SimpleQueue()
        self._has_thread = threading.Lock()

    def add(self, run: str) -> None:
        if _exiting():
            return
        self._due[run] = due = time.monotonic() + _shutdown_seconds()
        self._queue.put((run, due))
        if self._has_thread.acquire(blocking=False):
            try:
                threading.Thread(target=self._finish_when_due, name="restart-loss", daemon=True).start()
            except RuntimeError:
                self._has_thread.release()
                raise

    def forget(self, run: str) -> None:
        self._due.pop(run, None)

    def _finish_when_due(self) -> None:
        while True:
            run, due = self._queue.get()
            time.sleep(max(0.0, due - time.monotonic()))
            if self._due.get(run) == due and not _exiting():
                self.forget(run)
                announce("finished", run, error="cancelled")


cancelled_runs = CancelledRuns()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=cancelled_runs.forget_all)
