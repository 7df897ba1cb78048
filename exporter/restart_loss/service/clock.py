"""The exporter's time. It follows the system clock, except through a step, when it goes on by the monotonic one."""

import threading
import time

from restart_loss.judge.policy import SKEW


class Clock:
    """Safe to use from many threads. It never goes back: after `accept_step` it may stand still instead."""

    def __init__(self) -> None:
        self.step = 0.0  # How far the system clock is ahead of this one; 0 while they agree.
        self._latest = time.time()
        self._offset = self._latest - time.monotonic()
        self._lock = threading.Lock()

    def now(self) -> float:
        with self._lock:
            before, system, after = time.monotonic(), time.time(), time.monotonic()
            if after - before < SKEW / 4:  # Otherwise the process was paused between the readings.
                step = system - (after + self._offset)
                self.step = step if abs(step) > SKEW else 0.0
                self._offset += step - self.step
            self._latest = max(self._latest, after + self._offset)
            return self._latest

    def accept_step(self) -> None:
        with self._lock:
            self._offset, self.step = self._offset + self.step, 0.0

    def corrected(self, stamp: float) -> float:
        """Takes a time that was read from the system clock, and gives the present for one that a step has spoilt."""
        if not self.step and abs(stamp - self._latest) <= SKEW:  # Nearly always, and it saves reading three clocks.
            return stamp
        now, step = self.now(), self.step
        return now if stamp > now + SKEW or (step and abs(stamp - now - step) < abs(stamp - now)) else stamp
