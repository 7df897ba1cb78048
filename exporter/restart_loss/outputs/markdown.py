"""A report in Markdown, to paste into a post-mortem."""

import re
from collections.abc import Iterable, Iterator
from itertools import chain, filterfalse, groupby

from restart_loss.outputs.formatting import clock_time, count, plain
from restart_loss.outputs.models import DeathModel, VerdictModel
from restart_loss.outputs.packed_list import packed_in_order
from restart_loss.outputs.terminal import (
    BEFORE_WATCHING,
    Listing,
    blind_spots,
    outcome_of,
    place_of,
    replay_of,
    tools_of,
    totals,
    work_lost_of,
)

_HARMLESS_IN_CODE = re.compile(r"[\w./:@+=-]+")
_MARKUP = re.compile(
    r"""
    (?P<harmless>
        [.:](?=[ ]|$)           # It ends a word, so it makes no link.
        | (?<=\d)[.:](?=\d)     # In a time or a number.
        | (?<=[^\W_])[_=](?=[^\W_])  # Inside a word, an underscore starts no emphasis.
        | (?<=[ ])=(?=[ ])
    )
    | [^\w ,;'"%/()?-] | _
    """,
    re.VERBOSE,
)


def post_mortem(result: Listing) -> Iterator[str]:
    """Yields its lines."""
    yield from ("# Work affected by restarts", "", totals(result), "")
    preventions: dict[str, dict[str | None, None]] = {}  # For each death that has runs.
    for run in result["runs"]:
        preventions.setdefault(run["death"], {})[run["prevention"]] = None

    def has_section(death: DeathModel) -> bool:
        return death["id"] in preventions or bool(death["suspected"])

    places = {death["id"]: place for place, death in enumerate(filter(has_section, result["deaths"]))}
    of_deaths = packed_in_order((run for run in result["runs"] if run["death"] in places), lambda r: places[r["death"]])
    groups = groupby(of_deaths, key=lambda run: run["death"])
    for death in filter(has_section, result["deaths"]):
        yield from _section(death, filter(None, preventions.get(death["id"], ())))
        if death["id"] in preventions:
            yield from _runs_table(next(groups)[1])
    left_open = (run for run in result["runs"] if not run["death"]) if "" in preventions else ()
    for place, runs in groupby(packed_in_order(left_open, place_of), key=place_of):
        yield from (f"## {BEFORE_WATCHING} in {as_code(place)}", "")
        yield from _runs_table(runs)
    if others := sum(not has_section(death) for death in result["deaths"]):
        yield from (f"## {count(others, 'other death')}", "")
        rows = (
            (clock_time(death["at"]), as_code(place_of(death)), as_code(death["pod"]), as_code(death["cause"]))
            for death in filterfalse(has_section, result["deaths"])
        )
        yield from _table(("Time", "Workload", "Pod", "Cause"), rows)
    if unseen := list(blind_spots(result)):
        yield from ("## What could not be seen", "", *(f"- {with_code(line)}" for line in unseen), "")


def _section(death: DeathModel, preventions: Iterable[str]) -> Iterator[str]:
    yield from (f"## {clock_time(death['at'])}: {as_code(death['cause'])} in {as_code(place_of(death))}", "")
    yield f"- Pod {as_code(death['pod'])}, container {as_code(death['container'])}"
    if death["forced"]:
        yield "- Killed while shutting down"
    yield from (
        f"- {as_text(name.replace('_', ' ').capitalize())}: {as_code(text)}" for name, text in death["detail"].items()
    )
    if death["suspected"]:
        named = f" ({', '.join(map(as_code, death['suspected_ids']))})" if death["suspected_ids"] else ""
        yield f"- Harm to {count(death['suspected'], 'run')} is suspected{named}. {death['suspected_reason']}"
    yield from (f"- To prevent this: {with_code(text)}" for text in preventions)
    yield ""


def _runs_table(runs: Iterable[VerdictModel]) -> Iterator[str]:
    rows = (
        (
            as_code(run["id"]),
            outcome_of(run),
            replay_of(run),
            as_code(tools_of(run)) if run["tools"] else tools_of(run),
            work_lost_of(run),
            run["reason"],
            as_text(run["advice"]["message"]),
        )
        for run in runs
    )
    yield from _table(("Run", "Outcome", "Replay", "Side effects", "Work lost", "Why", "Advice"), rows)


def _table(heads: tuple[str, ...], rows: Iterable[tuple[str, ...]]) -> Iterator[str]:
    for cells in chain((heads, ("---",) * len(heads)), rows):
        yield f"| {' | '.join(cells)} |"
    yield ""


def as_code(text: str) -> str:
    """Renderers disagree on pipes and backticks inside code, so such text is escaped as HTML entities instead."""
    parts = plain(text).split(", ")
    return ", ".join(f"`{part}`" if _HARMLESS_IN_CODE.fullmatch(part) else as_text(part) for part in parts)


def as_text(text: str) -> str:
    return _MARKUP.sub(lambda found: found["harmless"] or f"&#{ord(found[0])};", plain(text))


def with_code(sentence: str) -> str:
    """Keeps the backticks around a setting, and escapes all else."""
    parts = plain(sentence).split("`")
    if len(parts) % 2 == 0 or "" in parts[1::2]:
        return as_text(sentence)
    return "".join(f"`{part}`" if place % 2 else as_text(part) for place, part in enumerate(parts))
