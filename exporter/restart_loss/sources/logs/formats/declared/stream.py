"""Recognises the programs in one stream by their formats' words, and then reads their lines."""

from collections.abc import Sequence
from contextlib import suppress
from functools import lru_cache
from math import inf, nextafter
from typing import Any

import msgspec

from restart_loss.evidence import SavedState
from restart_loss.sources.logs.formats.base import Format
from restart_loss.sources.logs.formats.declared.line_format import LineFormat
from restart_loss.sources.logs.formats.declared.worker_log import WorkerLog
from restart_loss.sources.logs.parsing import prefilter
from restart_loss.sources.logs.parsing.evidence_sink import EvidenceSink
from restart_loss.sources.logs.parsing.text import Fields, json_fields, logfmt_fields, message_of

# A banner comes early, and a worker whose banner was missed goes on logging jobs. So only the start of a stream is
# searched in full for programs. After that a quiet stream still is, and of a busy one a sample, which keeps the formats
# from slowing other programs' streams.
SEARCHED_IN_FULL = 128 * 1024
BYTES_A_SECOND = 500
SAMPLE = 1 / 256

_EXIT_WAIT = 5.0  # For news that the container has ended, before a job is presumed to have begun when it was due.
_LONGEST_TIMER = 900.0  # A job that is due later is looked at with the next line.


class DeclaredFormats(Format):
    saved_state = "log_formats"

    def __init__(self, sink: EvidenceSink, formats: Sequence[LineFormat]) -> None:
        super().__init__(sink)
        self.wanted: frozenset[bytes] = frozenset()  # Every line that a format may match holds one of these.
        self._formats = tuple(formats)
        self._logs: dict[str, WorkerLog] = {}  # Of the programs that have been recognised.
        self._candidates: list[LineFormat] = []  # Those, and the ones whose words are in this buffer.
        self._allowance = float(SEARCHED_IN_FULL)
        self._marked_at = inf
        self._read_until = self._restored_until = self._saved_at = -inf

    def look_for_programs(self, data: bytes) -> None:
        """Sets `wanted` for this buffer."""
        now = self.sink.shared.now
        self._allowance += len(data) * SAMPLE + max(now - self._marked_at, 0.0) * BYTES_A_SECOND
        self._marked_at = now
        if self._allowance > 0:
            self._allowance = min(self._allowance, SEARCHED_IN_FULL) - len(data)
            found = _triggers_of(self._formats).first_in(data).keys()
            self._candidates = [
                each for each in self._formats if each.name in self._logs or not found.isdisjoint(each.triggers)
            ]
        elif len(self._candidates) > len(self._logs):
            self._candidates = [log.format for log in self._logs.values()]
        self.wanted = _needles_of(tuple(self._candidates))

    def take(self, text: str, at: float) -> bool:
        """Returns whether the line was a format's, and so is of no concern to any other reader."""
        message, fields, is_structured = _message_and_fields(text)
        for each in self._candidates:
            if (found := each.find(message, fields)) is None:
                continue
            if (log := self._logs.get(each.name)) is None:
                if not found.rule.line.recognises:
                    continue
                log = self._logs[each.name] = WorkerLog(self.sink, each)
            # The saved state is newer than the saved cursor, so some lines come again after a restart.
            if at <= self._restored_until or log.read(found, at, is_structured=is_structured):
                self._read_until = max(self._read_until, at)
                self.sink.shared.matches.add("format", each.name)
                return True
        return False

    def save(self) -> None:
        changed = [log.jobs for log in self._logs.values() if log.jobs.changed]
        if not changed:
            return
        for jobs in changed:
            jobs.changed = False
        self._saved_at = max(self._read_until, nextafter(self._saved_at, inf))
        body = {"until": self._read_until, "formats": {name: log.saved() for name, log in self._logs.items()}}
        self.sink.shared.out.append(
            SavedState(self.sink.workload, self._saved_at, self.saved_state, body, self.sink.process)
        )

    def restore(self, body: dict[str, Any]) -> None:
        # State that another release wrote may not fit. The worker is then read as if its start had been missed.
        with suppress(KeyError, TypeError, ValueError, msgspec.ValidationError):
            for each in self._formats:
                if each.name in body["formats"]:
                    self._logs[each.name] = log = WorkerLog(self.sink, each)
                    self._candidates.append(each)
                    log.restore(body["formats"][each.name])
            self._read_until = self._restored_until = self._saved_at = float(body["until"])

    def settle(self, clock: float) -> None:
        if self.waiting:
            for log in self._logs.values():
                log.jobs.advance(clock - _EXIT_WAIT)
            self.save()

    @property
    def waiting(self) -> bool:
        if not self._logs or all(log.jobs.next_due > self._read_until + _LONGEST_TIMER for log in self._logs.values()):
            return False
        pod = self.sink.shared.pod_index.by_uid(self.sink.process_state.uid)
        instances = pod.instances if pod and not pod.deleted else ()
        return any(each.id == self.sink.process and each.ended_at is None for each in instances)


@lru_cache(maxsize=8)
def _triggers_of(formats: tuple[LineFormat, ...]) -> prefilter.Words:
    return prefilter.Words(trigger for each in formats for trigger in each.triggers)


@lru_cache(maxsize=64)
def _needles_of(formats: tuple[LineFormat, ...]) -> frozenset[bytes]:
    return frozenset(needle for each in formats for needle in each.needles)


def _message_and_fields(text: str) -> tuple[str, Fields, bool]:
    if text[:1] == "{" and (fields := json_fields(text)) is not None:
        record = fields.get("record")  # Where loguru puts its fields.
        return message_of(record if isinstance(record, dict) and "message" in record else fields), fields, True
    if "=" not in text:
        return text, {}, False
    fields = logfmt_fields(text)
    message = message_of(fields) if len(fields) > 1 else ""
    return message or text, fields, bool(message)
