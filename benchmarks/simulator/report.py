"""The figures as Markdown tables, and the targets that they are held to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from math import ceil
from typing import NamedTuple

from benchmarks.simulator.scenario import CAUSES, ROWS, WITH_HOOKS
from benchmarks.simulator.scoring import OTHER_OUTCOMES, PRODUCT, RULES, Mistake, Score

MIN_PRECISION = dict.fromkeys(ROWS, 0.995) | {"polled": 0.99, "unlogged": 0.99}
MIN_RECALL_WITH_EVENT_LINES = 0.999

_KINDS = (*ROWS.items(), (None, "All"))
_ACCURACY = ("True", "Reported", "Precision", "Recall")


class Target(NamedTuple):
    measure: str
    wanted: str
    figure: str
    met: bool


def targets(score: Score) -> list[Target]:
    return [*_precision_targets(score).values(), *_recall_targets(score).values(), *_other_targets(score)]


def render(score: Score) -> str:
    """The tables of results in docs/accuracy.md."""
    precision, recall = _precision_targets(score), _recall_targets(score)
    tables = {
        "Pages": _table(
            (
                *("Evidence", "Pages (false)", "Precision as paged", "Target"),
                *("Confirmed (false)", "Withdrawn (false)", "Right death"),
            ),
            [
                (
                    name,
                    _with_false(score, "page", kind),
                    _percent(_ratio(score, "page", kind, "reported")),
                    _met_or_missed(precision.get(kind)),
                    _with_false(score, "confirmed", kind),
                    _with_false(score, "withdrawn", kind),
                    _percent(_ratio(score, "blame", kind, "reported")),
                )
                for kind, name in _KINDS
            ],
        ),
        "Losses": _table(
            ("Evidence", "Lost (caller had left)", "Recall", "Recall outside gaps", "Target", "Not paged (suspected)"),
            [
                (
                    name,
                    _of_which(score.total("lost", kind, "true"), score.total("left", kind, "true")),
                    _percent(_ratio(score, "lost", kind, "true")),
                    _percent(_ratio(score, "outside_gap", kind, "true")),
                    _met_or_missed(recall.get(kind)),
                    _true_and_found(score, "unpaged", kind),
                )
                for kind, name in _KINDS
            ],
        ),
        "Other targets": _table(
            ("Measure", "Figure", "Target"),
            [(each.measure, each.figure, _met_or_missed(each)) for each in _other_targets(score)],
        ),
        "Suspicions": _table(
            ("Evidence", "Suspected runs (false)", "Stuck rows (suspected)"),
            [
                (name, _with_false(score, "suspicion", kind), _true_and_found(score, "dead_row", kind))
                for kind, name in _KINDS
            ],
        ),
        "Seconds to a right page": _table(
            ("Evidence", "Certainty", "Pages", "From the death", "From the replacement"), _delays(score)
        ),
        "Incidents with a loss": _table(
            ("Rule", *_ACCURACY), [(name, *_accuracy(score, "incident", name)) for name in (PRODUCT, *RULES)]
        ),
        "Other outcomes and causes": _table(
            ("Finding", *_ACCURACY),
            [
                *((f"`{name}`", *_accuracy(score, "outcome", name)) for name in OTHER_OUTCOMES),
                ("`survived`", "-", *_accuracy(score, "survived", None)[1:3], "-"),
                ("The cause of a death", *_accuracy(score, "cause", None)),
                ("`forced`", *_accuracy(score, "forced", None)),
            ],
        ),
    }
    return _sections(tables)


def render_details(score: Score) -> str:
    """The tables that only the command prints."""
    tables = {
        "Each cause": _table(
            ("Cause", *_ACCURACY), [(f"`{name}`", *_accuracy(score, "cause", name)) for name in CAUSES]
        ),
        "Suspicions without an id": _table(
            ("Evidence", "Deaths (false)", "Unpaged losses that they cover"),
            [
                (name, _with_false(score, "unnamed_suspicion", kind), score.total("unpaged_counted", kind, "right"))
                for kind, name in _KINDS
            ],
        ),
    }
    return _sections(tables)


def render_mistakes(score: Score) -> str:
    return _table(("Mistake", "The truth", "Count", "By evidence", "Smallest"), _mistakes(score))


def _precision_targets(score: Score) -> dict[str | None, Target]:
    return {
        kind: _at_least(f"Precision as paged: {name}", MIN_PRECISION[kind], _ratio(score, "page", kind, "reported"))
        for kind, name in ROWS.items()
    }


def _recall_targets(score: Score) -> dict[str | None, Target]:
    return {
        kind: _at_least(
            f"Recall outside gaps: {ROWS[kind]}",
            MIN_RECALL_WITH_EVENT_LINES,
            _ratio(score, "outside_gap", kind, "true"),
        )
        for kind in ("events", WITH_HOOKS)
    }


def _other_targets(score: Score) -> list[Target]:
    return [
        _at_least(
            "Precision as paged: Event lines, without first pickups later than 6 minutes",
            MIN_PRECISION["events"],
            _ratio(score, "foreseeable", "events", "reported"),
        ),
        _at_least("Open runs paged within 6 minutes of the replacement", 1, _ratio(score, "in_time", None, "reported")),
        _none(f"Falsely `safe`, of {score.total('safe', None, 'reported'):,} called so", _false(score, "safe", None)),
        _none("Falsely `confirmed` where the evidence can tell", _false(score, "tellable", None)),
    ]


def _at_least(measure: str, least: float, ratio: float | None) -> Target:
    """A share with nothing to measure misses its target."""
    return Target(measure, f"{least:.1%}", _percent(ratio), (ratio or 0) >= least)


def _none(measure: str, count: int) -> Target:
    return Target(measure, "0", f"{count:,}", count == 0)


def _met_or_missed(target: Target | None) -> str:
    return "-" if target is None else f"{target.wanted}, {'met' if target.met else '**missed**'}"


def _delays(score: Score) -> Iterable[Sequence[object]]:
    for kind, name in ROWS.items():
        for certainty in ("confirmed", "inferred"):
            if alike := [each for each in score.delays if (each.kind, each.certainty) == (kind, certainty)]:
                from_death = _spread([each.from_death for each in alike])
                yield name, f"`{certainty}`", len(alike), from_death, _spread([each.from_successor for each in alike])


def _spread(seconds: list[float]) -> str:
    """The median, the 99th percentile and the most."""
    ordered = sorted(seconds)
    return ", ".join(str(round(ordered[ceil(share * len(ordered)) - 1])) for share in (0.5, 0.99, 1))


def _with_false(score: Score, measure: str, group: str | None) -> str:
    return _of_which(score.total(measure, group, "reported"), _false(score, measure, group))


def _true_and_found(score: Score, measure: str, group: str | None) -> str:
    return _of_which(score.total(measure, group, "true"), score.total(measure, group, "right"))


def _of_which(whole: int, part: int) -> str:
    return f"{whole:,} ({part:,})"


def _false(score: Score, measure: str, group: str | None) -> int:
    return score.total(measure, group, "reported") - score.total(measure, group, "right")


def _mistakes(score: Score) -> Iterable[Sequence[object]]:
    groups: dict[tuple[str, str], list[Mistake]] = defaultdict(list)
    for mistake in score.mistakes:
        groups[mistake.what, mistake.why].append(mistake)
    for (what, why), alike in sorted(groups.items(), key=lambda group: (group[0][0], -len(group[1]))):
        kinds = ", ".join(f"{kind} {count}" for kind, count in Counter(each.kind for each in alike).most_common())
        yield what, why, len(alike), kinds, str(min(alike, key=lambda each: (each.records, each.index)).index)


def _accuracy(score: Score, measure: str, group: str | None) -> tuple[int, int, str, str]:
    true, reported = (score.total(measure, group, column) for column in ("true", "reported"))
    precision, recall = (_percent(_ratio(score, measure, group, column)) for column in ("reported", "true"))
    return true, reported, precision, recall


def _ratio(score: Score, measure: str, group: str | None, of: str) -> float | None:
    whole = score.total(measure, group, of)
    return score.total(measure, group, "right") / whole if whole else None


def _percent(ratio: float | None) -> str:
    # Rounded down, so that a figure never looks as if it met a target that it missed.
    return "-" if ratio is None else f"{int(ratio * 10_000 + 1e-9) / 100:.2f}%"


def _sections(tables: dict[str, str]) -> str:
    return "\n\n".join(f"### {title}\n\n{table}" for title, table in tables.items())


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(f"{c:,}" if isinstance(c, int) else str(c) for c in line) + " |" for line in lines
    )
