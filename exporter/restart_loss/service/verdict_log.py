"""Logs each death's first verdict of each kind. One line for every run would rotate the exporter's own log away."""

import logging

from restart_loss.evidence import Verdict
from restart_loss.sources.bounded_dict import BoundedDict

log = logging.getLogger(__name__)


class VerdictLog:
    def __init__(self) -> None:
        self._logged: BoundedDict[tuple[object, ...], None] = BoundedDict(1000)

    def add(self, verdict: Verdict) -> None:
        """Without the run's id, which can be a credential."""
        key = verdict.workload, verdict.death, verdict.outcome, verdict.certainty
        if key in self._logged:
            return
        self._logged.put(key, None)
        fields = {"workload": str(verdict.workload), "death": verdict.death, "cause": verdict.cause}
        level = logging.WARNING if verdict.outcome in ("lost", "stranded", "redone") else logging.DEBUG
        log.log(level, "a run is %s", verdict.outcome, extra={"fields": fields | {"certainty": verdict.certainty}})
