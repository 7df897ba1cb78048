"""Two places to keep jobs: one that dies with the process, and one that does not."""

import fcntl
import re
from collections.abc import Iterator
from pathlib import Path
from typing import IO

from pydantic import BaseModel, computed_field

STEPS = 12


class Job(BaseModel):
    id: str
    document: str
    step_seconds: float
    step: int = 0

    @computed_field  # type: ignore[prop-decorator]
    @property
    def status(self) -> str:
        return "done" if self.step == STEPS else "running"


class MemoryJobs:
    """The bug: a dict. No other process can see it, and the next deploy empties it."""

    durable = False

    def __init__(self) -> None:
        self._jobs: dict[str, Job] = {}

    def save(self, job: Job) -> None:
        self._jobs[job.id] = job

    def find(self, job_id: str) -> Job | None:
        return self._jobs.get(job_id)

    def claim(self, job: Job) -> bool:
        return True

    def release(self, job: Job) -> None:
        pass

    def claim_orphans(self) -> Iterator[Job]:
        return iter(())


class DurableJobs:
    """The fix: a file for each job, on a volume that all replicas share.

    An unfinished job also has a lock file. Its owner holds the lock, and the kernel frees it however the owner dies.
    """

    durable = True

    def __init__(self, directory: Path) -> None:
        self._directory = directory
        self._locks: dict[str, IO[str]] = {}

    def save(self, job: Job) -> None:
        draft = self._directory / f"{job.id}.draft"
        draft.write_text(job.model_dump_json())
        draft.replace(draft.with_suffix(".json"))  # Atomic, so no reader sees half a checkpoint.

    def find(self, job_id: str) -> Job | None:
        path = self._directory / f"{job_id}.json"
        if re.fullmatch(r"job_[0-9a-f]{12}", job_id) and path.exists():
            return Job.model_validate_json(path.read_text())
        return None

    def claim(self, job: Job) -> bool:
        lock = (self._directory / f"{job.id}.lock").open("w")
        try:
            fcntl.flock(lock, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except BlockingIOError:
            lock.close()
            return False
        self._locks[job.id] = lock
        return True

    def release(self, job: Job) -> None:
        (self._directory / f"{job.id}.lock").unlink(missing_ok=True)
        self._locks.pop(job.id).close()

    def claim_orphans(self) -> Iterator[Job]:
        for lock in self._directory.glob("*.lock"):
            if (job := self.find(lock.stem)) and self.claim(job):
                job = self.find(job.id) or job  # Its owner may have saved once more before letting go.
                if job.step < STEPS:
                    yield job
                else:
                    self.release(job)
