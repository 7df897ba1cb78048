"""One invocation of a graph, as a run."""

from __future__ import annotations

import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from contextvars import ContextVar
from dataclasses import dataclass
from typing import Any

from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import GraphDrained, GraphInterrupt, ParentCommand

from restart_loss_sdk._lines import shielded
from restart_loss_sdk._run import Run, Scope, current_run, not_found

current_turn: ContextVar[Turn | None] = ContextVar("restart_loss_turn", default=None)


@dataclass(frozen=True)
class Options:
    workflow: str | None
    scope: Scope | None
    expires_in: float | None
    effects_reported: bool
    harmless_tools: tuple[str, ...]
    idempotency_key: Callable[[str, dict[str, Any]], object] | None


class Turn:
    """Steps are LangGraph's own, those of the outermost graph. Nodes and saves call in from several threads."""

    def __init__(self, run_id: str, name: str, options: Options, saver: object, *, expects_checkpoint: bool) -> None:
        self.run_id = run_id
        self.running = True
        self.interrupted = False  # The graph stopped at an interrupt.
        self.interrupt_saved = False  # A node asked for one, while others may still be running.
        self.saved_step = 0
        self._options = options
        self._resumable = saver is not None
        self._expects_checkpoint = expects_checkpoint
        self._scope: Scope = options.scope or ("session" if isinstance(saver, InMemorySaver) else "persistent")
        self._expires_in = options.expires_in or getattr(getattr(saver, "repo", None), "ttl_seconds", None)
        self._outer = current_turn.get()
        self._run = Run(run_id, workflow=options.workflow or name, effects_reported=options.effects_reported)
        self._run._adopt_parent()
        self._lock = threading.RLock()
        self._step: int | None = None  # The one under way.
        self._tokens = 0

    @contextmanager
    def as_current(self) -> Iterator[None]:
        """Held only while the graph works, so that it does not leak to the consumer of a stream."""
        run, turn = current_run.get(), current_turn.get()
        current_run.set(self._run)
        current_turn.set(self)
        try:
            yield
        finally:
            current_run.set(run)
            current_turn.set(turn)

    @contextmanager
    def ending(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            self._end(error)
            raise
        self._end(None)

    def is_innermost(self) -> bool:
        """False inside a tracked graph that this one called, which announces its own tools and tokens."""
        turn = current_turn.get()
        while turn is not None:
            turn = turn._outer
            if turn is self:
                return False
        return True

    def begin(self, *, resumed: bool) -> None:
        """Only the first call counts. Whether it goes on from a checkpoint is known once the graph has looked."""
        with self._lock:
            if self._run._state == "new":
                self._run._resumed = resumed
                self._run.start()

    def found_no_checkpoint(self) -> None:
        if self._expects_checkpoint and self._run._state == "new":
            not_found(self.run_id)

    def node_began(self, step: int | None) -> None:
        with self._lock:
            self.begin(resumed=False)
            if step is not None and step > 0:  # Step 0 only takes the input.
                self.steps_done(step - 1)
                self._step = step

    def steps_done(self, up_to: float) -> None:
        with self._lock:
            if self._step is not None and self._step <= up_to:
                self._run.step(self._step, tokens=self._tokens or None)
                self._step, self._tokens = None, 0

    def spent(self, tokens: int) -> None:
        with self._lock:
            self._tokens += tokens

    def tool_began(self, tool: str | None, arguments: dict[str, Any]) -> None:
        if tool in self._options.harmless_tools:
            return
        tool, key = tool or "unknown", None
        with shielded("get an idempotency key"):
            if self._options.idempotency_key is not None:
                key = self._options.idempotency_key(tool, arguments)
        self._run.effect(tool, idempotency_key=key)

    def saved(self, step: int | None) -> None:
        """`step` is None for a subgraph's checkpoint, which is progress within the step under way."""
        with self._lock:
            if self.running:  # A save can outlast a cancellation.
                self.saved_step = max(self.saved_step if step is None else step, 0)
                self._run.checkpoint(self.saved_step, scope=self._scope, expires_in=self._expires_in)

    def _end(self, error: BaseException | None) -> None:
        with shielded("announce the end of a graph"), self._lock:
            self.running = False
            if self._run._state == "new":
                return
            # A consumer often closes the stream as soon as it sees the interrupt.
            left_at_interrupt = isinstance(error, GeneratorExit) and (self.interrupted or self.interrupt_saved)
            stopped_at_interrupt = self.interrupted and error is None
            if isinstance(error, GraphInterrupt) or (self._resumable and (left_at_interrupt or stopped_at_interrupt)):
                self._run.pause()
            elif isinstance(error, GraphDrained):
                self._run.leave_open()
            elif error is None or isinstance(error, ParentCommand):
                self.steps_done(float("inf"))
                self._run._end(None)
            else:
                self._run._end(error)
