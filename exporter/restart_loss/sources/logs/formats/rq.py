"""Reads jobs from the logs of RQ's workers."""

import re
from functools import cached_property

from restart_loss.evidence import QueueBehaviour
from restart_loss.sources.bounded_dict import BoundedDict
from restart_loss.sources.logs.formats.base import Format
from restart_loss.sources.logs.parsing.text import Fields, find_phrase

_ID = r"[\w:.-]{1,256}"
_UUID = re.compile(r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}")
# Newer versions name the worker. Older ones begin with the queue, behind RQ's own time format.
_NAMED = re.compile(r"Worker (?P<worker>[^ ]{1,200}): (?P<queue>[^ ]{1,200}): ")
_IDLESS = re.compile(r"(?:\d\d:\d\d:\d\d )?(?P<worker>)(?P<queue>[^ ]{1,200}): ")
_LISTENING = re.compile(r"\*\*\* Listening on (.{1,2000})\.\.\.")
_SUCCEEDED = re.compile(rf"Job OK \(({_ID})\)$")
_FAILED = re.compile(
    rf"(?:\[Job |job )({_ID})\]?: exception raised"
    rf"|StartedJobRegistry cleanup: (?:Moving job )?({_ID}) (?:Moved )?to FailedJobRegistry"
    rf"|[Mm]oving job ({_ID}) to FailedJobRegistry"
    rf"|[Jj]ob ({_ID}) (?:stopped by user|failed \(|has exceeded maximum retry)"
    r"|Moving job to FailedJobRegistry"
)
_IDLE = re.compile(r"Worker ([^ ]{1,200}): (?:stopping on request|cleaning registries|done, quitting)")
_JOB_ID = re.compile(_ID)
_ASSUMPTION = "This assumes that the job has no `retry`, which is RQ's default."
_PREVENTION = "Enqueue the job with `retry=Retry(max=1)`, so that RQ runs it again once it finds it abandoned."


class Rq(Format):
    name = "RQ"
    triggers = (b"Worker ", b"rq:worker:", b"rq.worker", b"*** Listening on ", b"Job OK (")
    needles = (b"JobRegistry", b"exception raised", b")\n", b")\r", b')"')

    # Made when first used, since most streams are not of RQ.
    @cached_property
    def _queues(self) -> set[str]:
        return set()

    @cached_property
    def _busy(self) -> BoundedDict[str, str]:
        return BoundedDict(1000)  # By worker.

    def read(self, message: str, fields: Fields, at: float) -> None:
        if found := find_phrase(_LISTENING, message):
            self._queues = {queue.strip() for queue in found[1].split(",")}
            self._recognise(at)
        elif found := find_phrase(_FAILED, message):
            job = next(filter(None, found.groups()), self._busy.get("", ""))
            if job:
                self._close(job)
                self.sink.add_event(at, job, "failed", "worker")
        elif found := find_phrase(_IDLE, message):
            self._end_earlier(found[1], at)
        elif found := find_phrase(_NAMED, message) or _IDLESS.match(message):
            self._read_job(found["worker"], found["queue"], message[found.end() :], at)

    def _read_job(self, worker: str, queue: str, text: str, at: float) -> None:
        if succeeded := _SUCCEEDED.match(text):
            if len(self._queues) < 1000:
                self._queues.add(queue)
            self._close(succeeded[1])
            self.sink.add_event(at, succeeded[1], "finished", "worker")
            return
        call, _, job = text.removesuffix(")").rpartition(" (")
        described = text.endswith(")") and bool(call) and _JOB_ID.fullmatch(job)
        if not (described or _UUID.fullmatch(text)):
            return
        # Jobs print what they like, so an unknown queue needs all the other marks of RQ's own line.
        if queue not in self._queues and not (
            worker and not self._queues and (call.endswith(")") or _UUID.fullmatch(job))
        ):
            return
        if self._busy.get(worker) != job:
            self._end_earlier(worker, at)
        self._busy.put(worker, job)
        self._recognise(at)
        self.sink.add_event(at, job, "started", "worker")

    def _recognise(self, at: float) -> None:
        sink = self.sink
        if not sink.process_state.framework:
            sink.process_state.framework = self.name
            sink.shared.out.append(
                QueueBehaviour(
                    sink.workload,
                    at,
                    sink.process,
                    self.name,
                    assumption=_ASSUMPTION,
                    set_per_job=True,
                    prevention=_PREVENTION,
                )
            )

    def _end_earlier(self, worker: str, at: float) -> None:
        """A worker runs one job at a time, and does not log the id of every one that fails or is put back."""
        if earlier := self._busy.pop(worker, None):
            self.sink.add_event(at, earlier, "failed", "worker")

    def _close(self, job: str) -> None:
        for worker in [worker for worker, running in self._busy.items() if running == job]:
            del self._busy[worker]
