"""Reads a store once, and lists its latest runs and advice for `restart-loss store` and `doctor`."""

import time
from contextlib import closing
from typing import Any

from restart_loss.config.stores import StoreSettings
from restart_loss.evidence import MAX_ID_LENGTH
from restart_loss.sources.stores.backend import backend_for
from restart_loss.sources.stores.runs import Run, is_from_the_future
from restart_loss.sources.stores.store_url import url_of


def inspect_store(settings: StoreSettings, now: float | None = None) -> dict[str, Any]:
    url, now = url_of(settings), now or time.time()
    with closing(backend_for(url)(settings, ())) as backend:
        found = backend.snapshot(url, now)
    advice = []
    if future := sum(is_from_the_future(run, now) for run in found.runs):
        advice.append(f"Runs with a time in the future, which `run` skips: {future}. Check the time zone and clocks.")
    if found.needs_timezone:
        advice.append("Its times have no zone, so none is shown and `run` would not read it: give --timezone.")
    advice += found.advice
    return {
        "preset": found.preset,
        "runs": list(map(_shown, found.runs)),
        "skipped": found.skipped,
        "unreadable": [{"id": run[:MAX_ID_LENGTH], "reason": reason} for run, reason in found.unreadable],
        "advice": advice,
    }


def _shown(run: Run) -> dict[str, Any]:
    def latest(field: str) -> Any:
        return next((value for moment in reversed(run.turn) if (value := getattr(moment, field)) is not None), None)

    first = run.turn[0] if run.turn else None
    return {
        "id": run.id,
        "state": run.state,
        "held_by_worker": run.state == "open" and any(moment.kind in ("held", "released") for moment in run.turn),
        "started_at": first.at if first and first.dated and first.kind != "held" else None,
        "last_checkpoint_at": run.last_time("checkpoint"),
        "step": latest("step"),
        "pod": latest("pod"),
        "workflow": run.workflow,
        "tools": run.tools,
        "replay": _replay(run),
        "note": run.note,
    }


def _replay(run: Run) -> str:
    """Rows cannot tell a killed run from one that still runs, so only a verdict can release an open one."""
    if run.state != "failed" and not run.note:
        return "refuse"
    return "unknown" if run.tools is None else "unsafe" if run.tools else "safe"
