"""The callers, who give each workload its jobs and note in the journal what they are told."""

import json
import random
import threading
import time
import uuid
from contextlib import suppress
from http.client import HTTPConnection, HTTPException
from typing import Any, NamedTuple

from celery import Celery
from redis import Redis

from benchmarks.soak.journal import Journal

CALL_EVERY_SECONDS = 2.0
STEP_SECONDS = 0.3, 2.0  # A job of a service has 12 steps.
TASK_SECONDS = 1.0, 6.0
RENDER_SECONDS = 0.5, 3.0
LOOK_AGAIN_SHARE = 0.2
LOOK_AGAIN_SECONDS = 5, 40


class Answer(NamedTuple):
    status: int
    body: Any
    process: str


def ask(address: str, method: str, path: str, body: object = None) -> Answer:
    """On a new connection, so that the Service chooses the pod each time."""
    connection = HTTPConnection(address, timeout=3)
    try:
        connection.request(method, path, json.dumps(body) if body else None, {"Content-Type": "application/json"})
        response = connection.getresponse()
        return Answer(response.status, json.loads(response.read() or "null"), response.headers.get("x-process", ""))
    finally:
        connection.close()


class Caller:
    def __init__(self, journal: Journal, seed: str) -> None:
        self._journal, self._chance = journal, random.Random(seed)

    def call(self, last_orders: threading.Event) -> None:
        """Submits jobs at a steady rate, and follows them until none is left."""
        while not last_orders.is_set() or self.is_waiting():
            began = time.monotonic()
            with suppress(OSError, HTTPException):
                if not last_orders.is_set():
                    self.submit()
                self.follow()
            time.sleep(max(began + CALL_EVERY_SECONDS - time.monotonic(), 0))

    def submit(self) -> None:
        raise NotImplementedError

    def is_waiting(self) -> bool:
        raise NotImplementedError

    def follow(self) -> None:
        pass

    def note_last_answers(self) -> None:
        """Once every job has had the time to end."""


class Poller(Caller):
    """Polls each job until it is done or not found."""

    def __init__(self, journal: Journal, seed: str, address: str, paths: tuple[str, str], looks_again: bool) -> None:
        """One that `looks_again` asks once more for some results that it has had. A 404 then is no loss."""
        super().__init__(journal, seed)
        self._address, (self._submit_at, self._poll_at), self._looks_again = address, paths, looks_again
        self._open_jobs: list[str] = []
        self._looks_due: dict[str, float] = {}

    def submit(self) -> None:
        order = {"step_seconds": self._chance.uniform(*STEP_SECONDS)}
        self._open_jobs.append(ask(self._address, "POST", self._submit_at, order).body["id"])

    def is_waiting(self) -> bool:
        return bool(self._open_jobs)

    def follow(self) -> None:
        for job in list(self._open_jobs):
            status, body, _ = ask(self._address, "GET", f"{self._poll_at}/{job}")
            if status == 404 or body["status"] == "done":
                self._journal.jobs[job].answer = "not found" if status == 404 else "done"
                self._open_jobs.remove(job)
                if status != 404 and self._looks_again and self._chance.random() < LOOK_AGAIN_SHARE:
                    self._looks_due[job] = time.monotonic() + self._chance.uniform(*LOOK_AGAIN_SECONDS)
        for job in [job for job, due in self._looks_due.items() if due <= time.monotonic()]:
            del self._looks_due[job]
            ask(self._address, "GET", f"{self._poll_at}/{job}")


class Producer(Caller):
    """Puts jobs on a Redis list."""

    def __init__(self, journal: Journal, seed: str, url: str, queue: str) -> None:
        super().__init__(journal, seed)
        self._redis: Any = Redis.from_url(url)
        self._queue = queue

    def submit(self) -> None:
        self._redis.rpush(self._queue, f"{uuid.uuid4().hex[:12]} {self._chance.uniform(*RENDER_SECONDS)}")

    def is_waiting(self) -> bool:
        return bool(self._redis.llen(self._queue))


class CeleryProducer(Producer):
    def __init__(self, journal: Journal, seed: str, url: str, queue: str) -> None:
        super().__init__(journal, seed, url, queue)
        self._celery = Celery(broker=url, set_as_current=False)

    def submit(self) -> None:
        self._celery.send_task("tasks.export", [self._chance.uniform(*TASK_SECONDS)], queue=self._queue)

    def note_last_answers(self) -> None:
        """The broker keeps what a killed worker had not acknowledged for an hour, which outlasts the soak."""
        for entry in self._redis.hvals("unacked"):
            if (task := json.loads(entry)[0]["headers"]["id"]) in self._journal.jobs:
                self._journal.jobs[task].answer = "held"
