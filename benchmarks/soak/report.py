"""What a soak leaves behind, and the table that is made of it."""

import statistics
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from pathlib import Path

from benchmarks.measure import Row
from benchmarks.soak.journal import Journal, workload_of
from benchmarks.soak.score import Fault, Said, Sample, death_faults, true_for_a_while, verdict_faults


@dataclass
class Outcome:
    journal: Journal
    said: Said
    samples: list[Sample]
    kills: dict[str, int]
    ledger_mib: float


def rows(outcome: Outcome, faults_file: Path) -> Iterator[Row]:
    journal, said, samples = outcome.journal, outcome.said, outcome.samples
    verdicts, deaths = list(verdict_faults(journal, said)), list(death_faults(journal, said))
    faults_file.write_text("".join(" ".join(fault) + "\n" for fault in verdicts + deaths))
    truth = journal.outcomes()
    yield _fault_row(f"Verdicts: {len(truth)}, of {len(journal.jobs)} jobs", verdicts)
    for kind in sorted({_kind_of(process) for process in journal.lives}):
        found = Counter(what for (_, process), what in truth.items() if _kind_of(process) == kind)
        yield Row(f"The truth for `{kind}`", _counts(found), "some, or nothing is tested", bool(found))
    yield Row("Stranded by a scale to zero, and resumed later", str(len(true_for_a_while(journal, said))), "", True)
    workloads = {workload_of(process) for process in journal.lives}
    yield _fault_row(f"Deaths and their causes: {len(journal.lives) - len(workloads)}", deaths)
    yield Row("Causes that are `unknown`", str(sum(death["cause"] == "unknown" for death in said.deaths)), "", True)
    falls = sum(after.counted < before.counted for before, after in pairwise(samples))
    fell = f"the count of verdicts fell in {falls} of {len(samples)} scrapes"
    yield Row(f"Kills: {_counts(outcome.kills)}", fell, "", True)
    memory = [sample.memory_mib for sample in samples]
    grown = f"{memory[0]:.0f} MiB at first, {memory[-1]:.0f} at the end, {max(memory):.0f} at most"
    yield Row("The exporter's memory", grown, "at most 250 MiB", max(memory) <= 250)
    size = outcome.ledger_mib
    yield Row("The ledger", f"{size:.1f} MiB, {size * 1024 / len(journal.jobs):.1f} KiB a job", "", True)
    yield Row("Load average", f"{statistics.mean(sample.load for sample in samples):.1f}", "", True)


def _fault_row(work: str, faults: list[Fault]) -> Row:
    def counts(blind: bool) -> str:
        found = Counter(fault.kind for fault in faults if bool(fault.within) == blind)
        return _counts({kind: found[kind] for kind in ("missed", "false", "doubled")})

    measured = f"{counts(False)}; inside a reported gap or outage {counts(True)}"
    return Row(work, measured, "none, except missed ones inside", all(fault.is_allowed for fault in faults))


def _counts(found: dict[str, int]) -> str:
    return ", ".join(f"{count} {what}" for what, count in found.items()) or "none"


def _kind_of(process: str) -> str:
    return workload_of(process).partition("-")[0]
