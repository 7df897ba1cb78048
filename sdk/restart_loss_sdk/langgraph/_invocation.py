"""Fits one invocation with its own callback handler and its own view of the checkpointer."""

from __future__ import annotations

import copy
from typing import Any
from uuid import UUID, uuid4

from langchain_core.outputs import LLMResult
from langchain_core.runnables import RunnableConfig, ensure_config
from langchain_core.runnables.config import merge_configs
from langgraph.callbacks import GraphCallbackHandler, GraphInterruptEvent, GraphResumeEvent
from langgraph.checkpoint.base import BaseCheckpointSaver
from langgraph.types import Command

from restart_loss_sdk._lines import shielded, text
from restart_loss_sdk.langgraph._saver import AnnouncingSaver
from restart_loss_sdk.langgraph._turn import Options, Turn, current_turn

LENT_CHECKPOINTER = "__pregel_checkpointer"  # How a server hands a graph its checkpointer.


def prepare(
    graph: Any, options: Options, given: object, config: RunnableConfig | None
) -> tuple[Any, RunnableConfig | None, Turn | None]:
    """The graph and the configuration to run. There is no turn for a subgraph, which is part of its caller's."""
    with shielded("follow an invocation of a graph"):
        own: RunnableConfig = graph.config or RunnableConfig()
        settings = {**own.get("configurable", {}), **ensure_config(config).get("configurable", {})}
        thread = text(settings.get("thread_id"))
        outer = current_turn.get()
        if outer is not None and outer.running and thread in (None, outer.run_id):
            return graph, config, None

        lent = (config or {}).get("configurable", {}).get(LENT_CHECKPOINTER)
        saver = lent or graph.checkpointer
        saver = saver if isinstance(saver, BaseCheckpointSaver) else None
        continues = given is None or (isinstance(given, Command) and given.resume is not None)
        turn = Turn(thread or str(uuid4()), graph.get_name(), options, saver, expects_checkpoint=continues)

        fitted = copy.copy(graph)
        callbacks = merge_configs({"callbacks": own.get("callbacks")}, {"callbacks": [_Handler(turn)]})["callbacks"]
        fitted.config = {**own, "callbacks": callbacks}
        if saver is not None:
            fitted.checkpointer = AnnouncingSaver(saver, turn)
            if lent and config:
                config = {**config, "configurable": {**config["configurable"], LENT_CHECKPOINTER: fitted.checkpointer}}
        return fitted, config, turn
    return graph, config, None


class _Handler(GraphCallbackHandler):
    run_inline = True  # In order, in the caller's context, and before the tool begins.

    def __init__(self, turn: Turn) -> None:
        self._turn = turn
        self._root: UUID | None = None

    def on_chain_start(
        self, serialized: Any, inputs: Any, *, run_id: UUID, parent_run_id: UUID | None = None, **kwargs: Any
    ) -> None:
        with shielded("announce a step"):
            if self._root is None:
                self._root = run_id
            elif parent_run_id == self._root:
                self._turn.node_began((kwargs.get("metadata") or {}).get("langgraph_step"))

    def on_tool_start(self, serialized: dict[str, Any], input_str: str, **kwargs: Any) -> None:
        with shielded("announce a tool call"):
            if self._turn.is_innermost():
                self._turn.tool_began((serialized or {}).get("name") or kwargs.get("name"), kwargs.get("inputs") or {})

    def on_llm_end(self, response: LLMResult, **kwargs: Any) -> None:
        with shielded("count tokens"):
            if self._turn.is_innermost():
                self._turn.spent(_tokens(response))

    def on_resume(self, event: GraphResumeEvent) -> None:
        self._turn.begin(resumed=True)

    def on_interrupt(self, event: GraphInterruptEvent) -> None:
        if event.run_id == self._root:
            self._turn.interrupted = True


def _tokens(response: LLMResult) -> int:
    # The candidates of one call each repeat that call's usage.
    messages = [getattr(candidates[0], "message", None) for candidates in response.generations if candidates]
    total = sum((getattr(message, "usage_metadata", None) or {}).get("total_tokens", 0) for message in messages)
    return int(total or ((response.llm_output or {}).get("token_usage") or {}).get("total_tokens", 0))
