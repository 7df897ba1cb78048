"""A view of a checkpointer that tells one turn what has been saved."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import wraps
from typing import Any

from langchain_core.runnables import RunnableConfig
from langgraph.checkpoint.base import BaseCheckpointSaver, CheckpointMetadata, CheckpointTuple

from restart_loss_sdk._lines import shielded
from restart_loss_sdk.langgraph._turn import Turn

INTERRUPT_CHANNEL = "__interrupt__"


class AnnouncingSaver(BaseCheckpointSaver[Any]):
    """Everything is passed on to the real one, including the methods that the base class has defaults for."""

    def __init__(self, saver: BaseCheckpointSaver[Any], turn: Turn) -> None:
        self.__dict__.update(saver=saver, methods=_Watch(turn).methods_over(saver))

    def __getattribute__(self, name: str) -> Any:
        if name.startswith("__"):
            return super().__getattribute__(name)
        return self.__dict__["methods"].get(name) or getattr(self.__dict__["saver"], name)


class _Watch:
    def __init__(self, turn: Turn) -> None:
        self._turn = turn

    def methods_over(self, saver: BaseCheckpointSaver[Any]) -> dict[str, Callable[..., Any]]:
        methods: dict[str, Callable[..., Any]] = {
            "with_allowlist": lambda allowlist: AnnouncingSaver(saver.with_allowlist(allowlist), self._turn)
        }
        for name, before, after in (
            ("get_tuple", _nothing, self._read),
            ("put", self._saving, self._saved),
            ("put_writes", _nothing, self._wrote),
        ):
            methods[name] = _around(getattr(saver, name), before, after)
            methods[f"a{name}"] = _around_async(getattr(saver, f"a{name}"), before, after)
        return methods

    def _read(self, found: CheckpointTuple | None, config: RunnableConfig) -> None:
        if not _is_outermost(config):
            return
        if found is not None:
            self._turn.saved_step = found.metadata["step"]
        elif not config["configurable"].get("checkpoint_id"):
            self._turn.found_no_checkpoint()

    def _saving(self, config: RunnableConfig, checkpoint: object, metadata: CheckpointMetadata, *rest: Any) -> None:
        if _is_outermost(config):
            self._turn.begin(resumed=metadata.get("source") != "input")
            self._turn.steps_done(metadata["step"])

    def _saved(
        self, result: object, config: RunnableConfig, checkpoint: object, metadata: CheckpointMetadata, *rest: Any
    ) -> None:
        self._turn.saved(metadata["step"] if _is_outermost(config) else None)

    def _wrote(self, result: object, config: RunnableConfig, writes: Sequence[tuple[str, Any]], *rest: Any) -> None:
        if _is_outermost(config) and any(channel == INTERRUPT_CHANNEL for channel, _ in writes):
            self._turn.interrupt_saved = True


def _is_outermost(config: RunnableConfig) -> bool:
    return not config["configurable"].get("checkpoint_ns")


def _nothing(*args: Any) -> None:
    pass


def _around(method: Callable[..., Any], before: Callable[..., None], after: Callable[..., None]) -> Callable[..., Any]:
    @wraps(method)  # LangGraph reads the signature to see which arguments a checkpointer takes.
    def call(*args: Any, **kwargs: Any) -> Any:
        with shielded("follow a checkpointer"):
            before(*args)
        result = method(*args, **kwargs)
        with shielded("follow a checkpointer"):
            after(result, *args)
        return result

    return call


def _around_async(
    method: Callable[..., Any], before: Callable[..., None], after: Callable[..., None]
) -> Callable[..., Any]:
    @wraps(method)
    async def call(*args: Any, **kwargs: Any) -> Any:
        with shielded("follow a checkpointer"):
            before(*args)
        result = await method(*args, **kwargs)
        with shielded("follow a checkpointer"):
            after(result, *args)
        return result

    return call
