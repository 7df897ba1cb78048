"""Follows a LangGraph graph, with any checkpointer or none."""

from __future__ import annotations

from collections.abc import AsyncIterator, Callable, Collection, Iterator
from contextlib import nullcontext
from typing import Any, TypeVar

from langchain_core.runnables import RunnableConfig
from langgraph.pregel import Pregel

from restart_loss_sdk._lines import as_names, shielded
from restart_loss_sdk._run import Scope
from restart_loss_sdk.langgraph._invocation import prepare
from restart_loss_sdk.langgraph._turn import Options

__all__ = ["track"]

Graph = TypeVar("Graph", bound=Pregel[Any, Any, Any, Any])


def track(
    graph: Graph,
    *,
    workflow: str | None = None,
    scope: Scope | None = None,
    expires_in: float | None = None,
    effects_reported: bool = False,
    harmless_tools: Collection[str] = (),
    idempotency_key: Callable[[str, dict[str, Any]], object] | None = None,
) -> Graph:
    """A copy of a compiled graph that announces each invocation as a run, whose id is the thread id.

    Args:
        workflow: By default the graph's name.
        scope: Of its checkpoints. By default `session` for the in-memory checkpointer, and else `persistent`.
        expires_in: The seconds for which the checkpointer keeps a checkpoint. DynamoDB's setting is found by itself.
        effects_reported: Your promise that every side effect is in a LangChain tool, or is announced by hand.
        harmless_tools: Tools that have no side effect.
        idempotency_key: Takes a tool's name and arguments, and gives the call's key or None.
    """
    with shielded("track a graph, which must be a compiled one"):
        if not isinstance(graph, Pregel):
            raise TypeError
        options = Options(workflow, scope, expires_in, effects_reported, as_names(harmless_tools), idempotency_key)
        plain = getattr(graph, "_untracked_class", type(graph))
        subclass = type(plain.__name__, (_Tracked, plain), {"_options": options, "_untracked_class": plain})
        tracked: Graph = object.__new__(subclass)
        vars(tracked).update(vars(graph))
        return tracked
    return graph


class _Tracked:
    """Every way to run a graph goes through `stream` or `astream`. The options are on the class to survive copies."""

    _options: Options
    _untracked_class: Any

    def stream(self, input: Any, config: RunnableConfig | None = None, **kwargs: Any) -> Iterator[Any]:  # noqa: A002
        graph, config, turn = prepare(self, self._options, input, config)
        chunks = self._untracked_class.stream(graph, input, config, **kwargs)
        with turn.ending() if turn else nullcontext():
            try:
                while True:
                    with turn.as_current() if turn else nullcontext():
                        try:
                            chunk = next(chunks)
                        except StopIteration:
                            return
                    yield chunk
            finally:
                chunks.close()  # Waits for the saves that are under way.

    async def astream(
        self,
        input: Any,  # noqa: A002
        config: RunnableConfig | None = None,
        **kwargs: Any,
    ) -> AsyncIterator[Any]:
        graph, config, turn = prepare(self, self._options, input, config)
        chunks = self._untracked_class.astream(graph, input, config, **kwargs)
        with turn.ending() if turn else nullcontext():
            try:
                while True:
                    with turn.as_current() if turn else nullcontext():
                        try:
                            chunk = await chunks.__anext__()
                        except StopAsyncIteration:
                            return
                    yield chunk
            finally:
                await chunks.aclose()
