"""Turns what the recent log shows into a lesson, or into a revision of one that is known."""

from dataclasses import dataclass
from hashlib import sha256
from typing import Literal

from msgspec.structs import replace

from restart_loss.evidence import LearnedLine, Lesson, Workload

MAX_LINES = 24
_ENOUGH_TO_OVERRULE = 10


@dataclass
class Finding:
    kind: Literal["route", "lines", "route_without_ids", "lines_without_ids"]
    name: str
    state: Literal["sure", "unsure", "dropped"] | None  # None if there is too little to say.
    began: list[float]  # When each of its runs did.
    fitting: int
    misfits: int = 0
    known_words: bool = False
    accepted_by: str = ""
    missing: tuple[int, ...] = ()
    lines: tuple[LearnedLine, ...] = ()
    longest: float = 0.0
    sure_from: int | None = None  # With so many fitting runs, those of earlier processes included, it is sure.
    example: str = ""
    complete_since: float | None = None  # The runs that began after this are all observed, to be read again.
    backlog: int = 0  # Open runs that say nothing against it, but that push the ended ones out of the observations.


def lesson_id(container: str, finding: Finding) -> str:
    return sha256(f"{container}/{finding.kind}/{finding.name}".encode()).hexdigest()[:6]


def revised(
    known: Lesson | None, inherited: Lesson | None, finding: Finding, where: tuple[Workload, str, str], now: float
) -> Lesson | None:
    """`inherited` is the lesson as another exporter, or an earlier start of this one, left it."""
    workload, container, revision = where
    earlier = inherited if inherited and inherited.active and finding.state != "dropped" else None
    new_runs = sum(at > earlier.at for at in finding.began) if earlier else len(finding.began)
    fitting = min(finding.fitting, new_runs) + (earlier.fitting if earlier else 0)
    state = finding.state
    if state != "dropped" and finding.sure_from is not None and fitting >= finding.sure_from:
        state = "sure"
    sees_less = known is not None and len(finding.began) < min(known.runs, _ENOUGH_TO_OVERRULE)
    sees_less |= finding.backlog > 0 and fitting < (finding.sure_from or 1)
    if known and known.state == "sure" and state != "dropped" and sees_less and not finding.misfits:
        state = "sure"
    if state is None and known and known.active:
        state = "unsure" if sees_less or finding.backlog or known.known_words else "dropped"
    if state is None or (state == "dropped" and not (known and known.active)):
        return None
    lesson = Lesson(
        workload,
        now,
        lesson_id(container, finding),
        container,
        finding.kind,
        state,
        since=0.0 if known is None else known.since if known.active else _relearned_since(finding, inherited, now),
        name=finding.name,
        accepted_by=finding.accepted_by,
        missing=finding.missing,
        lines=finding.lines[:MAX_LINES],
        known_words=finding.known_words,
        runs=new_runs + (earlier.runs if earlier else 0),
        fitting=fitting,
        misfits=finding.misfits,
        longest=round(finding.longest, 1),
        revision=revision,
        example=finding.example,
    )
    if known is None or not known.active:
        return lesson
    return replace(
        lesson,
        accepted_by=lesson.accepted_by or known.accepted_by,
        missing=tuple(sorted({*lesson.missing, *known.missing})),
        lines=_merged(known.lines, lesson.lines, well_seen=finding.fitting >= _ENOUGH_TO_OVERRULE),
        known_words=lesson.known_words or known.known_words,
        longest=max(lesson.longest, known.longest),
        revision=revision if finding.fitting else known.revision,
        example=known.example or lesson.example,
    )


def _relearned_since(finding: Finding, inherited: Lesson | None, now: float) -> float:
    """While a lesson was dropped its ends were not read, so an older run may only seem to be open."""
    return now if finding.complete_since is None else max(finding.complete_since, inherited.at if inherited else 0.0)


def _merged(
    known: tuple[LearnedLine, ...], found: tuple[LearnedLine, ...], *, well_seen: bool
) -> tuple[LearnedLine, ...]:
    """A line keeps its meaning until it has been seen more often with another. One that was rare may be forgotten."""
    lines = [line for line in known if line.count >= 3 or not well_seen]
    for line in found:
        alike = [other for other in lines if _is_same_line(other, line)]
        if all(other.count <= line.count for other in alike) or line.count >= _ENOUGH_TO_OVERRULE or line.event is None:
            lead = max(each.lead for each in (line, *alike))
            lines = [other for other in lines if other not in alike] + [replace(line, lead=lead)]
    return tuple(sorted(lines[-MAX_LINES:], key=lambda line: (line.event != "started", line.slot, line.words)))


def _is_same_line(one: LearnedLine, other: LearnedLine) -> bool:
    if (one.slot, one.verb) != (other.slot, other.verb):
        return False
    words, others = set(one.words), set(other.words)
    is_withdrawn = (one.event, other.event) == ("started", None) and words <= others
    return words == others or is_withdrawn or (one.event == other.event and others <= words)
