"""What the callers know, without restart-loss."""

import socket
import threading
import time
from collections import defaultdict
from dataclasses import dataclass, field

RESULT_LOST = "result lost"  # It finished, and its caller was told "not found".


@dataclass
class Job:
    turns: list[tuple[str, float]] = field(default_factory=list)  # Each process that had it, and from when.
    resumed: bool = False  # Its later turns went on from a checkpoint.
    fetched_by: list[str] = field(default_factory=list)  # The workers that took it from their broker.
    finished: bool = False
    answer: str = ""  # What its caller was told in the end: `done`, `not found`, or `held` by a broker.


@dataclass
class Life:
    """Of one process, whose name is its pod's and a random word."""

    born_at: float
    cause: str = ""  # What was done to it.
    doomed_at: float = 0.0
    replaced_at: float = 0.0


def pod_of(process: str) -> str:
    return process.partition("/")[0]


def workload_of(process: str) -> str:
    return pod_of(process).rsplit("-", 2)[0]


@dataclass
class Journal:
    jobs: dict[str, Job] = field(default_factory=lambda: defaultdict(Job))
    lives: dict[str, Life] = field(default_factory=dict)

    def take_receipts(self, host: str) -> int:
        """From now on, at the port returned."""
        listener = socket.create_server((host, 0))

        def read(connection: socket.socket) -> None:
            with connection, connection.makefile() as receipts:
                for receipt in receipts:
                    self.note(*receipt.split(), at=time.time())

        def accept() -> None:
            while True:
                threading.Thread(target=read, args=(listener.accept()[0],), daemon=True).start()

        threading.Thread(target=accept, daemon=True).start()
        return int(listener.getsockname()[1])

    def note(self, *receipt: str, at: float) -> None:
        event, job, process = receipt
        if event == "born":
            self.lives[process] = Life(at)
        elif event == "finished":
            self.jobs[job].finished = True
        elif event == "fetched":
            self.jobs[job].fetched_by.append(process)
        else:
            self.jobs[job].resumed |= event == "resumed"
            self.jobs[job].turns.append((process, at))

    def newest(self, workload: str) -> str:
        return next((name for name in reversed(list(self.lives)) if workload_of(name) == workload), "")

    def finished_in(self, process: str) -> int:
        return sum(job.finished and job.turns[-1][0] == process for job in list(self.jobs.values()))

    def born_in(self, pod: str, since: float = 0.0) -> list[str]:
        return [name for name, life in self.lives.items() if pod_of(name) == pod and life.born_at >= since]

    def came_back(self, name: str, process: str) -> bool:
        """Whether that worker had only fetched the job, and the broker then gave it to another."""
        job = self.jobs.get(name, Job())
        return process in job.fetched_by[:-1] and process not in dict(job.turns)

    def outcomes(self) -> dict[tuple[str, str], str]:
        """By job and the process that died with it. It holds once every job has had the time to end."""
        found: dict[tuple[str, str], str] = {}
        for name, job in self.jobs.items():
            holders = job.fetched_by or [process for process, _ in job.turns]
            if not holders or (job.answer == "done" and not job.finished):
                raise RuntimeError(f"a receipt for {name} went missing, so the journal is not the truth")
            found |= {(name, process): "resumed" if job.resumed else "redone" for process, _ in job.turns[:-1]}
            if not job.finished:
                found[name, holders[-1]] = "delayed" if job.answer == "held" else "lost"
            elif job.answer == "not found":
                found[name, holders[-1]] = RESULT_LOST
        return found
