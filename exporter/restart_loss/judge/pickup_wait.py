"""How long silence must last before it is unlikely that another process will pick a run up.

Brokers and leases give a killed job to another worker after one to five minutes, and a few take over ten.
"""

from restart_loss.evidence import Verdict
from restart_loss.judge.evidence_index import EvidenceIndex

AFTER_DEATH = 325.0  # Longer than the common five-minute timeouts, and short enough to page within six minutes.
AFTER_REPLACEMENT = 240.0  # For recovery that begins only when the new process does.
LATEST_AUTOMATIC_PICKUP = 900.0  # A later one was probably made by a person, who must not delay the next page.


def learned_wait(index: EvidenceIndex) -> float:
    """Returns the wait after a replacement that covers the latest pickup which this workload has shown."""
    latest = index.accumulated("latest pickup", Verdict, (), float, _later_pickup)
    # Timers are exact, but brokers that take longer than the default also vary more.
    return 1.1 * latest + 10 if latest <= AFTER_DEATH else 1.5 * latest


def _later_pickup(latest: float, verdict: Verdict) -> float:
    delay = verdict.picked_up_after or 0.0
    return delay if latest < delay <= LATEST_AUTOMATIC_PICKUP else latest
