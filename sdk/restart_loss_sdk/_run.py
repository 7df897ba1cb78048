from __future__ import annotations

import sys
import time
from contextvars import ContextVar
from types import TracebackType
from typing import Literal

from restart_loss_sdk._endings import Ending, cancel_requests, cancelled_runs, ending_of
from restart_loss_sdk._lines import MAX_ENCODED, announce, count, shielded, text

Scope = Literal["persistent", "session"]

current_run: ContextVar[Run | None] = ContextVar("restart_loss_run", default=None)


class Run:
    """A job, task or session. Use it in `with` or `async with`. No method raises.

    Args:
        run_id: The id that callers know it by, the same in every process.
        workflow: What kind of run it is.
        resumed: It goes on from a checkpoint or a pause, instead of beginning from the start.
        parent: The id of the run that it is part of. By default, the open run whose block it starts in.
        replay_of: The id of an earlier run that it repeats.
        input: Where its input is kept, such as a URL. Not the input itself.
        effects_reported: Your promise to call `effect` before every side effect. Without it no replay is safe.
    """

    def __init__(
        self,
        run_id: object,
        *,
        workflow: str | None = None,
        resumed: bool = False,
        parent: object = None,
        replay_of: object = None,
        input: str | None = None,  # noqa: A002 - named after the event line's field
        effects_reported: bool = False,
    ) -> None:
        self._id = _checked_id(run_id)
        self._parent = text(parent)
        self._about = {
            "workflow": text(workflow),
            "replay_of": text(replay_of),
            "input": text(input, MAX_ENCODED),
            "effects": "reported" if effects_reported is True else None,
        }
        self._resumed = resumed
        self._state: Literal["new", "open", "paused", "cut", "finished"] = "new"
        self._step: int | None = None if resumed else 0
        self._outer: Run | None = None
        self._earlier_error: BaseException | None = None
        self._earlier_cancels = 0

    def start(self) -> Run:
        """Announces the run ahead of its block, for work that first waits in a queue in memory."""
        if self._state == "new":
            self._state = "open"
            self._adopt_parent()
            self._earlier_error = sys.exc_info()[1]
            cancelled_runs.forget(self._id)
            announce("resumed" if self._resumed else "started", self._id, parent=self._parent, **self._about)
        return self

    def step(self, number: int | None = None, *, tokens: int | None = None) -> None:
        """A step is done. `number` defaults to the next one, and `tokens` are those of this step alone."""
        self.resume()
        if (given := count(number)) is not None:
            self._step = given
        elif self._step is not None:
            self._step += 1
        announce("step", self._id, step=self._step, tokens=count(tokens))

    def checkpoint(
        self, step: int | None = None, *, scope: Scope = "persistent", expires_in: float | None = None
    ) -> None:
        """The state up to `step` (by default the last one) has been saved. Call it after the save.

        A checkpoint of scope `session` dies with the process. `expires_in` is in seconds from now.
        """
        lifetime = count(expires_in)
        announce(
            "checkpoint",
            self._id,
            step=(self._step or None) if step is None else count(step),
            scope="persistent" if scope == "persistent" else "session",
            ttl=None if lifetime is None else int(time.time()) + lifetime,
        )

    def effect(self, tool: str, *, idempotency_key: object = None) -> None:
        """A side effect is about to begin. Give a key only if the receiver drops a second call that has it."""
        self.resume()
        announce("effect", self._id, tool=text(tool) or "unknown", idempotency_key=text(idempotency_key))

    def pause(self) -> None:
        """It waits, as for an approval. Leaving the block while it is paused does not finish it."""
        if self._state in ("new", "open"):
            self._state = "paused"
            announce("paused", self._id)

    def resume(self) -> None:
        """It goes on after `pause`. A step or an effect implies this."""
        if self._state == "paused":
            self._state = "open"
            announce("resumed", self._id)

    def finish(self) -> None:
        """It is over, however its block ends: for instance because a user cancelled it."""
        cancelled_runs.forget(self._id)
        self._finish(error=None)

    def leave_open(self) -> None:
        """Its block will end with the work undone, as when a loop stops at a shutdown flag."""
        if self._state != "finished":
            self._state = "cut"

    def __enter__(self) -> Run:
        if self._state in ("cut", "finished"):  # Another attempt with the same object.
            self._state, self._step = "new", None if self._resumed else 0
        self.start().resume()
        self._outer = current_run.get()
        self._earlier_cancels = cancel_requests()
        current_run.set(self)
        return self

    def __exit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        if current_run.get() is self:  # A generator can be closed from another context.
            current_run.set(self._outer)
        self._outer = None
        self._end(error, cancelled=cancel_requests() > self._earlier_cancels)

    async def __aenter__(self) -> Run:
        return self.__enter__()

    async def __aexit__(
        self, kind: type[BaseException] | None, error: BaseException | None, traceback: TracebackType | None
    ) -> None:
        self.__exit__(kind, error, traceback)

    def _adopt_parent(self) -> None:
        outer = current_run.get()
        if self._parent is None and outer is not None and outer._state == "open" and outer._id != self._id:
            self._parent = outer._id or None

    def _end(self, error: BaseException | None, *, cancelled: bool = False) -> None:
        with shielded("end a run"):
            earlier, self._earlier_error = self._earlier_error, None
            if error is earlier:
                error = None
            if self._state in ("new", "cut", "finished") or (self._state == "paused" and error is None):
                return
            ending = Ending.OVER if error is None else ending_of(error, earlier)
            if ending is Ending.OVER and not cancelled:
                self._finish(error=None if error is None else type(error).__name__)
                return
            self._state = "cut"
            if ending is not Ending.SHUTDOWN:
                cancelled_runs.add(self._id)

    def _finish(self, error: str | None) -> None:
        if self._state != "finished":
            self._state = "finished"
            announce("finished", self._id, error=text(error))


def not_found(run_id: object) -> None:
    """A caller asked for a run that this process does not know. After a restart, that confirms its loss."""
    announce("not_found", _checked_id(run_id))


def _checked_id(run_id: object) -> str:
    with shielded("announce a run whose id is empty"):
        if checked := text(run_id):
            return checked
        raise ValueError
    return ""
