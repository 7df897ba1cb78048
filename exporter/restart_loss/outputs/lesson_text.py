"""Formats what was learned as terminal text, for `doctor` and `explain`."""

import json
from collections.abc import Iterator

from restart_loss.outputs.formatting import count
from restart_loss.outputs.models import LessonModel
from restart_loss.outputs.terminal import columns

_STATES = {
    "sure": "it is sure, so a loss can page",
    "unsure": "it is still unsure, so most losses will only warn",
    "off": "it is switched off",
}


def headline(lesson: LessonModel) -> str:
    return f"{_STATES.get(lesson['state'], lesson['state'])}. {lesson['summary']}"


def details(lesson: LessonModel) -> Iterator[str]:
    """A command stands alone on its line, so that it can be copied whole."""
    yield from columns(
        (line["event"], count(line["count"], "line"), line["example"] or f"(with the words: {' '.join(line['words'])})")
        for line in lesson["lines"]
    )
    if lesson["example"] and not lesson["lines"]:
        yield f"For example: {lesson['example']}"
    for purpose, annotations, command in (
        ("To pin it", lesson["pin"], lesson["pin_command"]),
        ("To switch it off", lesson["switch_off"], lesson["switch_off_command"]),
    ):
        if command:
            yield from (f"{purpose}:", f"  {command}")
        elif annotations:
            yield f"{purpose}, annotate the pod template:"
            yield from (f"  {name}: {json.dumps(value, ensure_ascii=False)}" for name, value in annotations.items())
