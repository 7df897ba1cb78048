"""Celery's `unacked` hash: the tasks that workers have fetched and not acknowledged. It names no worker."""

from collections import Counter, defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, replace

import msgspec

from restart_loss.sources.stores.redis.client import Reading
from restart_loss.sources.stores.redis.layouts.base import (
    MAX_JOBS,
    Fate,
    Job,
    Layout,
    PollState,
    ask,
    decode,
    payload,
    with_scores,
)

VISIBILITY_TIMEOUT = 3600.0  # The default. Redis does not show the setting.
BINDING = "_kombu.binding."
PRIORITY_STEPS = (3, 6, 9)


class _Headers(msgspec.Struct):
    id: str | None = None
    task: str | None = None
    eta: str | None = None


class _Properties(msgspec.Struct):
    correlation_id: str | None = None  # The task's id in the first protocol, which has no headers.
    delivery_tag: str = ""
    priority: int | None = None


class _Message(msgspec.Struct):
    headers: _Headers = msgspec.field(default_factory=_Headers)
    properties: _Properties = msgspec.field(default_factory=_Properties)


@dataclass(frozen=True, kw_only=True)
class _Task(Job):
    tag: str
    queue_key: str
    was_bound: bool  # The binding key existed when the task was last listed.


class Celery(Layout):
    name = "celery"
    key_pattern = r"_kombu\.binding\.|unacked_index$"
    shows_running = False
    advice = (
        "Celery takes a task out of Redis as it begins, unless task_acks_late is set. "
        "A running task is therefore seen only if its worker runs with `-l INFO`."
    )

    def __init__(self, queues: tuple[str, ...]) -> None:
        super().__init__(queues)
        self._bindings: defaultdict[str, str] = defaultdict(str)

    def usual_keys(self) -> Iterable[str]:
        return ("unacked_index", *(BINDING + queue for queue in self.queues or ("celery",)))

    def recognise(self, key: str) -> Reading[None]:
        prefix, bound, exchange = key.partition(BINDING)
        if (yield "TYPE", key) == ("set" if bound else "zset"):
            self.roots.add(prefix if bound else key.removesuffix("unacked_index"))
            if bound and not exchange.endswith(("pidbox", "celeryev")):  # Those come and go with the workers.
                self._bindings[prefix] = key

    def jobs(self, poll: PollState) -> list[Job]:
        readings = {}
        for root in self.roots:
            was_bound = poll.client.read(self._is_bound(root))
            listed = poll.client.read(ask("ZREVRANGE", f"{root}unacked_index", 0, MAX_JOBS, "WITHSCORES"))
            for tag, taken_at in with_scores(listed):
                readings[root + tag] = self._job(poll, root, tag, taken_at, was_bound)
        return poll.read_jobs(readings)

    def prepare_fates(self, poll: PollState, jobs: list[Job]) -> None:
        for queue_key, missing in Counter(job.queue_key for job in jobs if isinstance(job, _Task)).items():
            poll.read_tail(queue_key, missing, lambda text: decode(text, _Message).properties.delivery_tag)

    def fate(self, poll: PollState, job: Job, again: Job | None, put_back: bool) -> Reading[Fate]:
        assert isinstance(job, _Task)
        if again or job.tag in poll.tails[job.queue_key]:
            return Fate("requeued")
        if (yield "HEXISTS", f"{job.root}unacked", job.tag):
            return Fate()
        if job.was_bound and not (yield from self._is_bound(job.root)):
            return Fate("ended")  # The database was emptied, which is no acknowledgement.
        return Fate("released")

    def _is_bound(self, root: str) -> Reading[bool]:
        return bool(self._bindings[root] and (yield "EXISTS", self._bindings[root]))

    def _job(self, poll: PollState, root: str, tag: str, taken_at: float, was_bound: bool) -> Reading[Job | None]:
        known = poll.known.get(root + tag)
        if isinstance(known, _Task) and known.delivery == repr(taken_at):
            return known if known.was_bound == was_bound else replace(known, was_bound=was_bound)
        if not (text := (yield from payload(f"{root}unacked", tag))):
            return None
        message, exchange, routing_key = decode(text, tuple[_Message, str | None, str | None])
        queue = routing_key or exchange or ""
        if not (task_id := message.headers.id or message.properties.correlation_id):
            raise ValueError("the message is not a task")
        step = max((step for step in PRIORITY_STEPS if step <= (message.properties.priority or 0)), default=0)
        return _Task(
            key=root + tag,
            id=task_id,
            root=root,
            queue=queue,
            delivery=repr(taken_at),
            # A task with an ETA only waits in its worker. An older one may be a dead worker's.
            taken_at=taken_at if poll.is_recent(taken_at) and not message.headers.eta else None,
            begun=False,
            due_at=taken_at + VISIBILITY_TIMEOUT,
            workflow=message.headers.task,
            tag=tag,
            queue_key=root + queue + (f"\x06\x16{step}" if step else ""),
            was_bound=was_bound,
        )
