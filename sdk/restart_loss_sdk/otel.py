"""Announces OpenTelemetry spans when they start. Exporters wait for the end, which a killed span never reaches."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Collection
from dataclasses import dataclass
from fnmatch import fnmatchcase

from opentelemetry.context import Context
from opentelemetry.sdk.trace import ReadableSpan, Span, SpanProcessor

from restart_loss_sdk._lines import as_names, count, shielded, text
from restart_loss_sdk._run import Run

__all__ = ["RunSpanProcessor"]

RUN_ATTRIBUTE = "restart_loss.run"
MODEL_OPERATIONS = ("chat", "generate_content", "text_completion")


@dataclass
class _Node:
    """An open span of a run."""

    run: Run
    parent: _Node | None
    counted: bool = False  # A model call inside it was the step, and it only wraps that call.


class RunSpanProcessor(SpanProcessor):
    """Add it to a `TracerProvider`. It exports nothing and changes no span.

    Args:
        names: Shell-style patterns for the names of the spans that are runs. A span that starts with the attribute
            `restart_loss.run` is one too.
        id_attributes: Where a run's id is looked for, after `restart_loss.run`. The last resort is the span's own id.
        effects_reported: Your promise that every side effect happens in an `execute_tool` span.
        harmless_tools: Tools that have no side effect.
    """

    def __init__(
        self,
        *,
        names: Collection[str] = ("invoke_agent*", "invoke_workflow*"),
        id_attributes: Collection[str] = ("gen_ai.conversation.id",),
        effects_reported: bool = False,
        harmless_tools: Collection[str] = (),
    ) -> None:
        self._names = as_names(names)
        self._id_attributes = (RUN_ATTRIBUTE, *as_names(id_attributes))
        self._effects_reported = effects_reported
        self._harmless_tools = as_names(harmless_tools)
        self._nodes: dict[tuple[int, int], _Node] = {}
        self._holders: dict[str, dict[tuple[int, int], Run]] = {}  # By run id: the open spans that are that run.
        self._lock = threading.RLock()

    def on_start(self, span: Span, parent_context: Context | None = None) -> None:
        with shielded("announce the start of a span"), self._lock:
            key = _key(span)
            parent = self._nodes.get((span.parent.trace_id, span.parent.span_id)) if span.parent else None
            run = self._open(span, parent) if self._is_run(span) else parent.run if parent else None
            if run is not None:
                self._nodes[key] = _Node(run, parent)
                weakref.finalize(span, self._forget, key, run).atexit = False  # In case it is never ended.
            if _operation(span) == "execute_tool":
                self._announce_tool(span, run)

    def on_end(self, span: ReadableSpan) -> None:
        error = sys.exc_info()[1]  # A span records no cancellation, but it ends while one is passing through.
        with shielded("announce the end of a span"), self._lock:
            key = _key(span)
            if (node := self._nodes.get(key)) is None:
                return
            if _operation(span) in MODEL_OPERATIONS and not node.counted:
                _announce_step(span, node)
            if self._forget(key, node.run):
                node.run._end(error)

    def force_flush(self, timeout_millis: int = 30_000) -> bool:
        return True  # Anything else would stop the provider from flushing the processors after this one.

    def _is_run(self, span: Span) -> bool:
        return RUN_ATTRIBUTE in (span.attributes or {}) or any(fnmatchcase(span.name, name) for name in self._names)

    def _open(self, span: Span, parent: _Node | None) -> Run:
        attributes = span.attributes or {}
        run_id = next(filter(None, (text(attributes.get(name)) for name in self._id_attributes)), None)
        run_id = run_id or "{:032x}-{:016x}".format(*_key(span))
        holders = self._holders.setdefault(run_id, {})
        run = next(iter(holders.values()), None) or Run(
            run_id, workflow=span.name, parent=parent and parent.run._id, effects_reported=self._effects_reported
        )
        holders[_key(span)] = run
        return run.start()

    def _announce_tool(self, span: Span, run: Run | None) -> None:
        tool = str((span.attributes or {}).get("gen_ai.tool.name") or span.name.removeprefix("execute_tool "))
        if tool in self._harmless_tools:
            return
        # Its parent span may have ended already. A missed effect would make a replay look safe.
        trace = _key(span)[0]
        for each in [run] if run else {node.run for key, node in list(self._nodes.items()) if key[0] == trace}:
            each.effect(tool)

    def _forget(self, key: tuple[int, int], run: Run) -> bool:
        """Whether that span was the last to hold its run open."""
        with self._lock:
            self._nodes.pop(key, None)
            holders = self._holders.get(run._id, {})
            if holders.pop(key, None) is None or holders:
                return False
            del self._holders[run._id]
            return True


def _announce_step(span: ReadableSpan, node: _Node) -> None:
    usage = [count((span.attributes or {}).get(f"gen_ai.usage.{side}_tokens")) for side in ("input", "output")]
    node.run.step(tokens=sum(filter(None, usage)) or None)
    outer = node.parent
    while outer is not None:
        outer.counted, outer = True, outer.parent


def _operation(span: ReadableSpan) -> str:
    """Frameworks often set attributes only after the start, but by convention the name begins with the operation."""
    return str((span.attributes or {}).get("gen_ai.operation.name") or span.name.partition(" ")[0])


def _key(span: ReadableSpan) -> tuple[int, int]:
    context = span.context
    return (context.trace_id, context.span_id) if context else (0, 0)
