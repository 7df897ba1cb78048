"""The `store` command, which shows the latest runs in a run store."""

import json
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

from typer import Argument, Option

from restart_loss.cli.options import AsJson, Config
from restart_loss.errors import UserError
from restart_loss.outputs.terminal import clock_time, plain

if TYPE_CHECKING:
    from restart_loss.config.stores import StoreSettings

UNREADABLE_SHOWN = 10


def store(
    url: Annotated[
        str | None,
        Argument(metavar="URL", help="A database or Redis URL, a SQLite file, or the name of a store in the settings."),
    ] = None,
    timezone: Annotated[
        str | None, Option(metavar="ZONE", help="The time zone of times that are stored without one, such as UTC.")
    ] = None,
    preset: Annotated[
        str | None, Option(metavar="NAME", help="The framework to read, such as celery; by default it is detected.")
    ] = None,
    config: Config = None,
    as_json: AsJson = False,
) -> None:
    """Show the latest runs in your application's database or Redis.

    Use it to try a run store before you add it to the settings. It only reads.
    """
    from restart_loss.sources.stores.inspection import inspect_store

    result = inspect_store(_settings(url, config, timezone=timezone, preset=preset))
    print(json.dumps(result, indent=2) if as_json else "\n".join(map(plain, _lines(result))))


def _settings(url: str | None, config: Path | None, **flags: str | None) -> "StoreSettings":
    from pydantic import ValidationError

    from restart_loss.config.load import load_settings
    from restart_loss.config.problems import in_plain_words
    from restart_loss.config.stores import StoreSettings
    from restart_loss.sources.stores.binding import named

    stores = named(load_settings(config).stores)
    only = next(iter(stores.values())) if len(stores) == 1 else None
    if url is None and only is None:
        choices = f", or one of the names {', '.join(stores)}" if stores else ""
        raise UserError(f"say which store to read: give its URL{choices}")
    # With --config, a URL stands in for that of the file's one store, so that its mapping can be tried anywhere.
    base = stores.get(url or "") or (only if config or url is None else None)
    values = base.model_dump(exclude_unset=True) if base else {}
    if url is not None and url not in stores:
        values |= {"url": url, "url_file": None, "url_env": None}
    try:
        return StoreSettings.model_validate(values | {name: value for name, value in flags.items() if value})
    except ValidationError as error:
        raise UserError(in_plain_words(error.errors(include_input=False)[0])) from None


def _lines(result: dict[str, Any]) -> Iterator[str]:
    runs = result["runs"]
    rows = [("RUN", "STATE", "LAST CHECKPOINT", "TOOLS")] if runs else []
    for run in runs:
        saved = clock_time(run["last_checkpoint_at"]) if run["last_checkpoint_at"] else "-"
        tools = "unknown" if run["tools"] is None else ", ".join(run["tools"]) or "none"
        state = f"{run['state']} (held by a worker)" if run["held_by_worker"] else run["state"]
        rows.append((plain(run["id"]), state, saved, f"{tools}. {run['note']}" if run["note"] else tools))
    widths = [min(max(map(len, column)), 40) for column in zip(*rows, strict=True)]
    yield from ("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
    counts = Counter(run["state"] for run in runs) + Counter({"unreadable": result["skipped"]})
    yield from [""] if rows else []
    yield f"Preset {result['preset']}: {', '.join(f'{count} {state}' for state, count in counts.items()) or 'no runs'}."
    if any(run["held_by_worker"] for run in runs):
        yield "Jobs that still wait in the queue are not listed."
    yield from (f"- Run {run['id']} is unreadable: {run['reason']}." for run in result["unreadable"][:UNREADABLE_SHOWN])
    yield from (f"- {line}" for line in result["advice"])
