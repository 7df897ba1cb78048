"""The LangGraph server's log of its runs, on the console or in JSON."""

import re
from functools import cached_property

from restart_loss.evidence import RunEventKind
from restart_loss.sources.bounded_dict import BoundedDict
from restart_loss.sources.logs.formats.base import Format
from restart_loss.sources.logs.parsing.text import Fields, find_phrase, whole_number

_MESSAGES = re.compile(
    r"(?P<started>Starting background run)"
    r"|(?P<finished>Background run (?:succeeded|interrupted|rolled back))"
    r"|(?P<failed>Background run (?:failed(?!, will retry)|timed out))"
    r"|(?P<retried>Retrying runs left running)"
    r"|(?P<queued>Created run)\b"
)
_RUN = re.compile(r" run_id=([0-9a-f-]{32,36})\b")
_ATTEMPT = re.compile(r" run_attempt=(\d++)")
_RUNS = re.compile(r" run_ids=\[([^\]]*+)")
_UUID = re.compile(r"[0-9a-f-]{32,36}")


class LangGraphFormat(Format):
    name = "LangGraph server"
    triggers = (b"langgraph_",)

    @cached_property
    def _retried(self) -> BoundedDict[str, None]:
        return BoundedDict(10_000)

    def read(self, message: str, fields: Fields, at: float) -> None:
        found = find_phrase(_MESSAGES, message)
        if found is None:
            return
        self.sink.process_state.names_runs = True
        if found["retried"]:
            listed = fields.get("run_ids")
            for run in listed if isinstance(listed, list) else _UUID.findall(_value(_RUNS, message)):
                if isinstance(run, str):
                    self._retried.put(run[:300], None)
                    self.sink.add_event(at, run, "resumed", "worker")
            return
        run = fields.get("run_id") or _value(_RUN, message)
        # A queued run belongs to no process until a worker, perhaps in another pod, starts it.
        if found["queued"] or not isinstance(run, str) or run in ("", "None"):
            return
        kind: RunEventKind = "finished" if found["finished"] else "failed"
        if found["started"]:
            attempt = whole_number(fields.get("run_attempt") or _value(_ATTEMPT, message)) or 1
            kind = "resumed" if attempt > 1 or run in self._retried else "started"
        self.sink.add_event(at, run, kind, "worker")


def _value(field: re.Pattern[str], message: str) -> str:
    found = field.search(message)
    return found[1] if found else ""
