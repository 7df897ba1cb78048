"""What was learned from a workload's log, with the annotations that pin it or switch it off."""

from collections.abc import Iterable

from restart_loss.evidence import LearnedLine, Lesson
from restart_loss.outputs.models import LearnedLineModel, LessonModel
from restart_loss.outputs.views.annotating import Annotations, kubectl_command, with_entries, with_items

_PINNED_EVENTS = ("started", "finished", "failed", "cancelled", "requeued", "not_found")

_ONLY_QUEUED = (
    "More jobs will not make it sure: the first line says only that a job was queued, perhaps outside the process. "
    "Pin it if a restart destroys these jobs."
)


def lessons_json(lessons: Iterable[Lesson], present: Annotations) -> list[LessonModel]:
    """The sure ones come first. `present` holds the annotations that the workload has now."""
    shown = [lesson for lesson in lessons if lesson.state != "dropped"]
    shown.sort(key=lambda lesson: (lesson.state != "sure", lesson.kind.endswith("ids"), lesson.name, lesson.id))
    return [_lesson_json(lesson, present) for lesson in shown]


def _lesson_json(lesson: Lesson, present: Annotations) -> LessonModel:
    pin = _pin(lesson, present) if lesson.active else None
    switch_off = with_items(present, "restart-loss/unlearn", lesson.id) if lesson.active else None
    return LessonModel(
        id=lesson.id,
        container=lesson.container,
        kind=lesson.kind,
        state=lesson.state,
        summary=_summary(lesson),
        runs=lesson.runs,
        fitting=lesson.fitting,
        misfits=lesson.misfits,
        example=lesson.example or None,
        lines=[_line_json(line) for line in lesson.lines if line.event not in (None, "unreadable")],
        pin=pin,
        pin_command=kubectl_command(lesson.workload, present, pin) if pin else None,
        switch_off=switch_off,
        switch_off_command=kubectl_command(lesson.workload, present, switch_off) if switch_off else None,
    )


def _line_json(line: LearnedLine) -> LearnedLineModel:
    return LearnedLineModel(
        event=line.event or "", words=list(line.words), count=line.count, example=line.example or None
    )


def _summary(lesson: Lesson) -> str:
    if lesson.kind == "route":
        post = f", after POST {lesson.accepted_by}" if lesson.accepted_by else ""
        missing = f" An unknown id gets {' or '.join(map(str, lesson.missing))}." if lesson.missing else ""
        return f"Callers poll {lesson.name}{post}. {lesson.fitting} of {lesson.runs} ids were used that way.{missing}"
    if lesson.kind == "route_without_ids":
        return f"Callers repeat {lesson.name}, with no id in the URL. It has worked {lesson.fitting} times."
    if lesson.kind == "lines_without_ids":
        return f"Lines about `{lesson.name}` start and end with no id. {lesson.fitting} of {lesson.runs} have ended."
    ends = sum(line.count for line in lesson.lines if line.event == "finished")
    checked = f"Of the {lesson.runs} that were last studied"
    if lesson.runs > max(2 * lesson.fitting, 10) and (lesson.state == "sure" or ends > lesson.fitting):
        # The counts are of the latest runs alone, which a backlog can fill.
        return f"Lines start and end runs. Earlier runs have ended. {checked}, {lesson.runs - lesson.fitting} had not."
    left_open = f", and {lesson.misfits} stayed open too long" if lesson.misfits else ""
    only_queued = lesson.state == "unsure" and {line.verb for line in lesson.lines if line.event == "started"} == {
        "queue"
    }
    why = f" {_ONLY_QUEUED}" if only_queued else ""
    return f"Lines start and end runs. {checked}, {lesson.fitting} had ended{left_open}.{why}"


def _pin(lesson: Lesson, present: Annotations) -> dict[str, str] | None:
    if lesson.kind == "route":
        missing = f";missing={'|'.join(map(str, lesson.missing))}" if set(lesson.missing) - {404, 410} else ""
        post = f";accepted_by={lesson.accepted_by}" if lesson.accepted_by else ""
        return with_items(present, "restart-loss/routes", f"{lesson.name}{missing}{post}")
    # The first pattern that matches a line holds, so the most specific ones go first.
    lines = sorted((line for line in lesson.lines if line.pattern), key=lambda line: -len(line.words))
    patterns = [
        {"name": f"{lesson.id}-{number}", "event": line.event, "match": line.pattern}
        for number, line in enumerate(lines, 1)
        if line.event in _PINNED_EVENTS or (line.event == "step" and line.verb in ("done", "start", "fail"))
    ]
    return with_entries(present, "restart-loss/patterns", patterns) if patterns else None
