"""The times that judging goes by, in seconds."""

from dataclasses import dataclass

SKEW = 2.0  # Between the clocks of two nodes.
SLACK = SKEW + 1  # The same against a Kubernetes time, which is cut to whole seconds.
HOUR = 3600.0
RECENT = 900.0  # The span of the windowed gauges.
LONGEST_WAIT_FOR_SUCCESSOR = 600.0
ABANDONED_AFTER = 6 * HOUR


@dataclass(frozen=True)
class Policy:
    settle: float = 60.0
    not_found_window: float = 900.0
    step_interval: float | None = None
