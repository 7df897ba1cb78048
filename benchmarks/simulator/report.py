"""The figures as Markdown tables, and the targets that they are held to."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence

from benchmarks.simulator.scenario import CAUSES, KINDS
from benchmarks.simulator.scoring import OTHER_OUTCOMES, PRODUCT, RULES, Mistake, Score

MIN_PRECISION = 0.995
MIN_RECALL_WITH_EVENT_LINES = 0.999


def targets(score: Score) -> list[tuple[str, str, bool]]:
    """Each target, its figure, and whether it is met. One with nothing to measure is not."""
    false_confirmed = score.total("tellable", None, "reported")
    precision = _ratio(score, "lost", None, "reported")
    recall = _ratio(score, "outside_gap", "events", "true")
    return [
        ("No false `confirmed` where the evidence can tell", str(false_confirmed), false_confirmed == 0),
        (f"Precision of `lost` at least {MIN_PRECISION:.1%}", _percent(precision), (precision or 0) >= MIN_PRECISION),
        (
            f"Recall with event lines, outside a reported gap, at least {MIN_RECALL_WITH_EVENT_LINES:.1%}",
            _percent(recall),
            (recall or 0) >= MIN_RECALL_WITH_EVENT_LINES,
        ),
    ]


def render(score: Score) -> str:
    accuracy = ("True", "Reported", "Precision", "Recall")
    tables = {
        "Targets": _table(
            ("Target", "Figure", "Met"),
            [(name, figure, "yes" if met else "NO") for name, figure, met in targets(score)],
        ),
        "Lost runs": _table(
            ("Evidence", *accuracy, "Recall outside a gap", "Right death", "Caller had left"),
            [
                (
                    name,
                    *_accuracy(score, "lost", kind),
                    _percent(_ratio(score, "outside_gap", kind, "true")),
                    _percent(_ratio(score, "blame", kind, "reported")),
                    score.total("left", kind, "true"),
                )
                for kind, name in (*KINDS.items(), (None, "All"))
            ],
        ),
        "Certainty": _table(
            (
                "Evidence",
                "`confirmed`",
                "False, could tell",
                "False, could not tell",
                "`inferred`",
                "False",
                "Withdrawn",
            ),
            [
                (
                    name,
                    *(
                        score.total(each, kind, "reported")
                        for each in ("confirmed", "tellable", "untellable", "inferred")
                    ),
                    score.total("inferred", kind, "reported") - score.total("inferred", kind, "right"),
                    score.total("withdrawn", kind, "reported"),
                )
                for kind, name in (*KINDS.items(), (None, "All"))
            ],
        ),
        "Incidents with a loss": _table(
            ("Rule", *accuracy), [(name, *_accuracy(score, "incident", name)) for name in (PRODUCT, *RULES)]
        ),
        "Other outcomes": _table(
            ("Outcome", *accuracy), [(f"`{name}`", *_accuracy(score, "outcome", name)) for name in OTHER_OUTCOMES]
        ),
        "Causes": _table(
            ("Cause", *accuracy),
            [
                *((f"`{name}`", *_accuracy(score, "cause", name)) for name in CAUSES),
                ("All", *_accuracy(score, "cause", None)),
                ("`forced`", *_accuracy(score, "forced", None)),
            ],
        ),
        "Every mistake": _table(("Mistake", "The truth", "Count", "By evidence", "Smallest"), _mistakes(score)),
    }
    return "\n\n".join(f"### {title}\n\n{table}" for title, table in tables.items())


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


def _table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    lines = [header, ["---"] * len(header), *rows]
    return "\n".join(
        "| " + " | ".join(f"{c:,}" if isinstance(c, int) else str(c) for c in line) + " |" for line in lines
    )
