"""A report in Markdown, to paste into a post-mortem."""

import re
from collections.abc import Iterable, Iterator
from itertools import groupby

from restart_loss.outputs.formatting import clock_time, count, plain
from restart_loss.outputs.models import DeathModel, ReportOutput, VerdictModel
from restart_loss.outputs.terminal import (
    BEFORE_WATCHING,
    blind_spots,
    outcome_of,
    place_of,
    preventions,
    replay_of,
    runs_by_death,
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


def post_mortem(result: ReportOutput) -> str:
    return "\n".join(_lines(result))


def _lines(result: ReportOutput) -> Iterator[str]:
    yield from ("# Work affected by restarts", "", totals(result), "")
    runs_of, others = runs_by_death(result), []
    for death in result["deaths"]:
        if runs_of[death["id"]] or death["suspected"]:
            yield from _section(death, runs_of[death["id"]])
        else:
            others.append(death)
    for place, runs in groupby(sorted(runs_of[""], key=place_of), key=place_of):
        yield from (f"## {BEFORE_WATCHING} in {as_code(place)}", "", *_runs_table(runs))
    if others:
        yield from (f"## {count(len(others), 'other death')}", "")
        rows = ((clock_time(d["at"]), as_code(place_of(d)), as_code(d["pod"]), as_code(d["cause"])) for d in others)
        yield from _table(("Time", "Workload", "Pod", "Cause"), rows)
    if unseen := list(blind_spots(result)):
        yield from ("## What could not be seen", "", *(f"- {with_code(line)}" for line in unseen), "")


def _section(death: DeathModel, runs: list[VerdictModel]) -> Iterator[str]:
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
    yield from (f"- To prevent this: {with_code(text)}" for text in preventions(runs))
    yield ""
    if runs:
        yield from _runs_table(runs)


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
    for cells in (heads, ("---",) * len(heads), *rows):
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
