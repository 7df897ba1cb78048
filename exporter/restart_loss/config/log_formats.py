"""The keys of a log format's YAML file, and the reading of such files."""

from pathlib import Path
from typing import Annotated, Any, Literal

import yaml
from pydantic import BeforeValidator, Field, ValidationError

from restart_loss.config.file import read_settings_file
from restart_loss.config.problems import in_plain_words
from restart_loss.config.section import Section
from restart_loss.errors import UserError

LineEvent = Literal[
    "queued",
    "started",
    "running",
    "finished",
    "failed",
    "cancelled",
    "requeued",
    "abandoned",
    "not_found",
    "prefetch_returned",
    "worker_exited",
    "worker_died",
    "draining",
    "stopping",
    "interrupting",
    "none",
]

_Text = Annotated[str, Field(min_length=1, max_length=1000)]
_Texts = Annotated[
    tuple[_Text, ...], BeforeValidator(lambda one: [one] if isinstance(one, str) else one), Field(max_length=20)
]
_Sentence = Annotated[str, Field(max_length=500)]


class LineDefinition(Section):
    event: LineEvent = "none"
    text: _Texts = ()
    fields: dict[_Text, _Text] = Field({}, max_length=10)
    unless: _Texts = ()
    recognises: bool = False
    shows_jobs: bool = False
    slots: int | None = Field(None, ge=1)
    if_not_held: Literal["abandoned"] | None = None


class Interrupted(Section):
    running: Literal["lost", "redelivered"] = "lost"
    queued: Literal["lost", "redelivered"] = "redelivered"
    delay_seconds: float | None = Field(None, ge=0, le=30 * 86_400)
    delay_from: Literal["death", "delivery"] = "death"
    assumption: _Sentence = ""
    prevention: _Sentence = ""


class Example(Section):
    line: str = Field(max_length=5000)
    means: str = ""


class FormatDefinition(Section):
    name: str = Field(pattern=r"^\w[\w .-]*$", max_length=50)  # A count in the pattern would take 4 MiB.
    lines: tuple[LineDefinition, ...] = Field(min_length=1, max_length=50)
    infers_starts: bool = False
    interrupted: Interrupted = Interrupted()
    blind_fix: _Sentence = ""
    examples: tuple[Example, ...] = Field((), max_length=200)


def users_definition(entry: object) -> FormatDefinition:
    """`entry` is one of `logs.formats`: a file's path, or the format itself."""
    return _checked(read_settings_file(Path(entry), "format file") if isinstance(entry, str) else entry)


def shipped_definitions(folder: Path) -> list[FormatDefinition]:
    loader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)  # Every start reads these, and C is ten times as fast.
    return [_checked(yaml.load(path.read_bytes(), loader)) for path in sorted(folder.glob("*.yaml"))]


def _checked(values: Any) -> FormatDefinition:
    try:
        return FormatDefinition.model_validate(values)
    except ValidationError as error:
        first = error.errors()[0]
        where = " ".join(str(part + 1) if isinstance(part, int) else repr(part[:50]) for part in first["loc"])
        problem = in_plain_words(first)
        raise UserError(f"{where}: {problem}" if where else "it must be a file's path, or a format's keys") from None
