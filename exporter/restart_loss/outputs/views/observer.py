"""What the views may look at."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import NamedTuple

from restart_loss.docket.docket import Docket
from restart_loss.docket.file import CaseFile
from restart_loss.docket.health import Health
from restart_loss.evidence import Verdict, Workload


@dataclass(frozen=True)
class Observer:
    docket: Docket
    health: Health
    lock: AbstractContextManager[object]  # Judging stops while it is held, so copy under it and work outside.
    stored_id: Callable[[str], str] = str  # What a run's own id is kept as.
    is_watching: Callable[[], bool] = lambda: True


class Selection(NamedTuple):
    """Of workloads. An empty part matches any."""

    namespace: str = ""
    kind: str = ""
    name: str = ""

    def has(self, workload: Workload) -> bool:
        return (
            self.namespace in ("", workload.namespace)
            and self.name in ("", workload.name)
            and self.kind.lower() in ("", workload.kind.lower())
        )

    def files(self, docket: Docket) -> list[CaseFile]:
        return [file for file in docket.files() if any(map(self.has, file.workloads))]


def standing_verdicts(file: CaseFile) -> Iterator[Verdict]:
    """Those that hold now, and the pending ones."""
    for run, verdicts in file.case.verdicts_on.items():
        if len(verdicts) > 1:
            yield from file.case.holding_verdicts(run).values()
        elif verdicts[0].outcome != "cleared":
            yield verdicts[0]
    for pending in file.pending.values():
        yield from pending


_GRAVITY = {outcome: place for place, outcome in enumerate(("lost", "stranded", "redone", "pending", "resumed"))}
HARMFUL = ("lost", "stranded", "redone")


def gravest_first(verdicts: Iterable[Verdict]) -> list[Verdict]:
    return sorted(verdicts, key=lambda verdict: (_GRAVITY[verdict.outcome], verdict.died_at, verdict.run))
