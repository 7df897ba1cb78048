"""What every benchmark reports: a figure beside its peer, and whether the target holds."""

import resource
import subprocess
import time
from collections.abc import Callable, Iterable, Sequence
from pathlib import Path
from typing import NamedTuple


class Row(NamedTuple):
    work: str
    measured: str
    target: str
    holds: bool


def print_rows(rows: Iterable[Row]) -> bool:
    """Prints each as a line of a Markdown table when it comes. Returns whether all held."""
    print("| Work | Measured | Target | Holds |\n|---|---|---|---|")
    held = True
    for row in rows:
        print(f"| {row.work} | {row.measured} | {row.target} | {'yes' if row.holds else 'NO'} |", flush=True)
        held &= row.holds
    return held


def cpu_seconds(work: Callable[[], object]) -> float:
    """Of this process, in all its threads."""
    before = time.process_time()
    work()
    return time.process_time() - before


def cpu_seconds_of(command: Sequence[str]) -> tuple[float, str]:
    """Of another program, and what it printed."""

    def spent() -> float:
        usage = resource.getrusage(resource.RUSAGE_CHILDREN)
        return usage.ru_utime + usage.ru_stime

    before = spent()
    output = subprocess.run(command, capture_output=True, text=True, check=True).stdout
    return spent() - before, output


def memory_mib(pid: int | str = "self", *, peak: bool = True) -> float:
    field = "VmHWM:" if peak else "VmRSS:"
    line = next(line for line in Path(f"/proc/{pid}/status").read_text().splitlines() if line.startswith(field))
    return int(line.split()[1]) / 1024
