"""Compares what the exporter said with the journal."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, field
from itertools import pairwise
from typing import Any, NamedTuple

from benchmarks.soak.journal import RESULT_LOST, Journal, workload_of
from restart_loss.evidence import Death, Evidence, Gap, Outage, Process, Verdict
from restart_loss.sources.kubernetes.state.pods import UNSEEN

SETTLE_SECONDS = 10


@dataclass
class Said:
    deaths: list[dict[str, Any]]  # From the API.
    runs: list[dict[str, Any]]
    counted: int  # The sum of restart_loss_runs_total.
    ledger: list[Evidence]  # It also has the verdicts that were withdrawn, and the gaps and outages.
    paged: list[dict[str, Any]] = field(default_factory=list)  # Lost at some time, even if the ledger was away then.


class Sample(NamedTuple):
    memory_mib: float
    counted: int
    load: float


class Fault(NamedTuple):
    kind: str  # missed, false or doubled
    what: str
    within: str = ""  # The gap or outage that the exporter reported for that time, if there is one.

    @property
    def is_allowed(self) -> bool:
        """A gap may cost a verdict or a cause. It excuses nothing that is untrue."""
        return self.kind == "missed" and bool(self.within)


def verdict_faults(journal: Journal, said: Said) -> Iterator[Fault]:
    truth, process_of = journal.outcomes(), _processes(journal, said)
    stored = [verdict for verdict in said.ledger if isinstance(verdict, Verdict) and verdict.outcome != "cleared"]
    results = {(verdict.run, verdict.death, "lost") for verdict in stored if verdict.result_lost}

    def claim(job: str, death: str, outcome: str) -> tuple[str, str, str]:
        return job, process_of.get(death, death), RESULT_LOST if (job, death, outcome) in results else outcome

    def fault(kind: str, job: str, process: str, outcome: str) -> Fault:
        return Fault(kind, f"{job} {outcome} with {process}", _blind_spot(journal, said, process_of, job, process))

    standing = [(run["id"], run["death"], run["outcome"]) for run in said.runs if run["outcome"] != "pending"]
    holds = Counter(claim(*verdict) for verdict in standing)
    for (job, process), outcome in truth.items():
        if not holds[job, process, outcome]:
            yield fault("missed", job, process, outcome)
    # One that was withdrawn may have paged all the same.
    counted = {(verdict.run, verdict.death, verdict.outcome) for verdict in stored} | set(standing)
    ever = counted | {(run["id"], run["death"], "lost") for run in said.paged}
    for job, process, outcome in sorted(claim(*verdict) for verdict in ever - true_for_a_while(journal, said)):
        if outcome == "delayed" and journal.came_back(job, process):
            if holds[job, process, outcome]:
                yield fault("missed", job, process, "no longer delayed")
        elif truth.get((job, process)) != outcome:
            yield fault("false", job, process, outcome)
    for verdict, times in holds.items():
        yield from [Fault("doubled", " ".join(verdict))] * (times - 1)
    surplus = said.counted - len(counted)
    yield from [Fault("doubled" if surplus > 0 else "missed", "a count in restart_loss_runs_total")] * abs(surplus)


def true_for_a_while(journal: Journal, said: Said) -> set[tuple[str, str, str]]:
    """A job that was resumed in the end had been stranded, if a scale to zero left it for the settle time."""
    process_of = _processes(journal, said)
    found: set[tuple[str, str, str]] = set()
    for verdict in said.ledger:
        if isinstance(verdict, Verdict) and verdict.outcome == "stranded" and verdict.run in journal.jobs:
            for (process, _), (_, picked_up_at) in pairwise(journal.jobs[verdict.run].turns):
                life = journal.lives[process]
                in_time = life.doomed_at + SETTLE_SECONDS <= verdict.at < picked_up_at
                if process == process_of.get(verdict.death) and life.cause == "scale_down" and in_time:
                    found.add((verdict.run, verdict.death, verdict.outcome))
    return found


def death_faults(journal: Journal, said: Said) -> Iterator[Fault]:
    process_of = _processes(journal, said)
    told: dict[str, list[str]] = {}
    for death in said.deaths:
        told.setdefault(process_of[death["id"]], []).append(death["cause"])
    for process, life in journal.lives.items():
        causes, within = told.pop(process, []), _blind_spot(journal, said, process_of, "", process)
        dead = journal.newest(workload_of(process)) != process
        if dead and not causes:
            yield Fault("missed", f"the death of {process}", within)
        elif causes and (not dead or life.cause not in ("", causes[0])):
            kind = "missed" if dead and causes[0] == "unknown" else "false"
            yield Fault(kind, f"{process} died of {causes[0]}, not {life.cause or 'at all'}", within)
        yield from [Fault("doubled", f"the death of {process}")] * (len(causes) - 1)
    yield from (Fault("false", f"a death in {pod} before any process was born") for pod in told)


def _processes(journal: Journal, said: Said) -> dict[str, str]:
    """The process that each death is about: by its container, since the time of a death may be an estimate."""
    containers = {fact.id: fact for fact in said.ledger if isinstance(fact, Process)}
    container_of = {fact.id: containers.get(fact.process) for fact in said.ledger if isinstance(fact, Death)}

    def candidates(death: dict[str, Any]) -> list[str]:
        born, container = journal.born_in(death["pod"]), container_of.get(death["id"])
        if container is None:
            return [name for name in reversed(born) if journal.lives[name].born_at <= death["at"]]
        # Of a container that no status showed, only the number is known.
        return (
            born[container.restarts :]
            if container.id.startswith(UNSEEN)
            else journal.born_in(death["pod"], container.at)
        )

    return {death["id"]: next(iter(candidates(death)), death["pod"]) for death in said.deaths}


def _blind_spot(journal: Journal, said: Said, process_of: dict[str, str], job: str, process: str) -> str:
    """A gap counts from the start of the job to the end of the wait for a pickup, and an outage during the death."""
    life = journal.lives.get(process)
    if not life or not life.replaced_at:
        return ""
    told = (d for d in said.deaths if process_of[d["id"]] == process)
    began_at, died_at = next(((d["began_at"], d["at"]) for d in told), (life.doomed_at, life.replaced_at))
    since = next((at for _, at in journal.jobs[job].turns), life.doomed_at) if job in journal.jobs else life.doomed_at
    until = max(died_at, life.replaced_at) + (SETTLE_SECONDS if job else 0)
    spans = [s for s in said.ledger if isinstance(s, Gap | Outage) and s.workload.name == workload_of(process)]
    for gap in spans:
        if isinstance(gap, Gap) and gap.at <= until and gap.until >= since:
            return f"gap ({gap.reason})"
    for outage in spans:
        # Every death has a moment of `logs`, and nothing goes unseen while the ledger is away.
        unwatched = isinstance(outage, Outage) and outage.source in ("exporter", "kubernetes")
        if unwatched and outage.at <= died_at and outage.until >= began_at:
            return "outage"
    return ""
