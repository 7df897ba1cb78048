from collections.abc import Callable, Iterable

from restart_loss.config import Settings
from restart_loss.evidence import Evidence


def disguiser(settings: Settings) -> Callable[[Iterable[Evidence]], Iterable[Evidence]]:
    return lambda evidence: evidence
