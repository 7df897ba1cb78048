"""A format's definition, made ready to match lines."""

import re
from collections.abc import Iterable
from functools import lru_cache

import msgspec

from restart_loss.config.log_formats import FormatDefinition, LineDefinition
from restart_loss.errors import UserError
from restart_loss.sources.logs.formats.declared.templates import Template, spellings
from restart_loss.sources.logs.parsing.text import DIGITS_TO_ZERO, HEX_TO_ZERO, Fields, is_logger_prefix

SHORTEST_WORD = 3

_NEED_A_RUN = ("queued", "started", "running", "finished", "not_found")
_ENDS = ("failed", "cancelled", "requeued", "abandoned")
_LEVEL_KEYS = ("level", "levelname", "lvl", "severity", "log.level")
_LOGGER_KEYS = ("logger", "logger_name", "name", "processName")
_LONGEST_CACHED = 400
_BRACKETED = re.compile(r"\[[^\[\]]*+\]|\([^()]*+\)")
_LEVEL_OR_PAIR = re.compile(r"\S*(?:\s?(?:DEBUG|INFO|WARN|ERROR)|=)|\{")
_PROSE = re.compile(r"(?:^|[\s:])(?!(?:debug|info|warning|error) )[A-Za-z][a-z]++ [a-z]++[ :]")


class Found(msgspec.Struct, gc=False):
    rule: "Rule"
    prefix: str  # What the logger put before the message.
    values: dict[str, str]


class Rule:
    """One wording of one line."""

    def __init__(self, line: LineDefinition, text: str | None) -> None:
        self.line = line
        self.text = Template(text) if text else None
        self.fields = {key: Template(value) for key, value in line.fields.items()}
        templates = [*filter(None, [self.text]), *self.fields.values()]
        self.captures = {name for template in templates for name in template.captures}
        if not templates:
            raise UserError("it needs `text` or `fields`")
        if line.event in _NEED_A_RUN and "run" not in self.captures:
            raise UserError(f"a `{line.event}` line must capture the id with {{run}}")
        self.spells_out_its_prefix = not text or bool(_LEVEL_OR_PAIR.match(text))
        self.words = self._words()
        if len(self.words[0].encode(errors="replace")) < SHORTEST_WORD:
            raise UserError(f"it needs at least {SHORTEST_WORD} characters of fixed text in a row")

    def find(self, message: str, fields: Fields) -> Found | None:
        if (self.fields and not fields) or (found := self.text.find(message) if self.text else (0, {})) is None:
            return None
        start, values = found
        for key, template in self.fields.items():
            if (value := _field(fields, key)) is None or (captured := template.match(value)) is None:
                return None
            values |= captured
        return Found(self, message[:start], values)

    def _words(self) -> list[str]:
        """Every line that it can match holds one of these."""
        if self.text:
            return spellings(self.text.word)
        # The id's key is rarer than a value such as `start`.
        keys = [key.rpartition(".")[2] for key, template in self.fields.items() if "run" in template.captures]
        word = max((template.word for template in self.fields.values()), key=len)
        if keys and (len(keys[0]) >= SHORTEST_WORD or len(word) < SHORTEST_WORD):
            return [f'{keys[0]}"', f"{keys[0]}="]
        return spellings(word)


class LineFormat:
    def __init__(self, definition: FormatDefinition, *, is_users: bool) -> None:
        self.definition = definition
        self.name = definition.name
        self.is_users = is_users
        self.rules: list[Rule] = []
        for number, line in enumerate(definition.lines, 1):
            try:
                self.rules += [Rule(line, text) for text in line.text or [None]]
            except UserError as problem:
                raise UserError(f"'lines' {number}: {problem}") from None
        recognising = [rule for rule in self.rules if rule.line.recognises]
        if not recognising:
            raise UserError("no line has `recognises: true`, so no program would be taken for this one")
        self.triggers = _encoded(word for rule in recognising for word in rule.words)
        self.needles = _encoded(word for rule in self.rules for word in rule.words)
        self._words = [(_masked(rule.text.word) if rule.text else b"", rule) for rule in self.rules]
        self._rules_for = lru_cache(maxsize=256)(self._rules_that_may_match)
        events = {line.event for line in definition.lines}
        self.logs_ends = "finished" in events
        self.has_workers = "worker_died" in events
        # Some of its lines name no job, and mean those that the process holds.
        self.tracks_jobs = self.logs_ends and (
            definition.infers_starts
            or bool(events & {"worker_died", "prefetch_returned", "running"})
            or any(r.line.if_not_held or (r.line.event in _ENDS and "run" not in r.captures) for r in self.rules)
        )

    def find(self, message: str, fields: Fields) -> Found | None:
        """The match that begins first wins, since any other lies in its arguments or its result."""
        masked = _masked(message)
        possible = self._rules_for(masked) if len(masked) <= _LONGEST_CACHED else self._rules_that_may_match(masked)
        matches = [found for rule in possible if (found := rule.find(message, fields))]
        if not matches:
            return None
        first = matches[0]
        if len(matches) > 1:
            first, *others = sorted(matches, key=lambda found: len(found.prefix))
            if first.rule.line.event == "running":
                # Some loggers put the job's id before every line, the framework's own included.
                first = next((found for found in others if found.values.get("run") == first.values["run"]), first)
        origin = first.prefix
        if not _is_a_loggers(origin.encode(errors="replace").translate(DIGITS_TO_ZERO)):
            return None
        if fields:
            levels = (str(fields[key]).upper() for key in _LEVEL_KEYS if key in fields)
            origin = " ".join([origin, *levels, *(str(fields[key]) for key in _LOGGER_KEYS if key in fields)])
        for word in first.rule.line.unless:
            if word in origin:
                return None
        return first

    def _rules_that_may_match(self, masked: bytes) -> list[Rule]:
        return [rule for word, rule in self._words if masked.find(word) >= 0]


def _masked(text: str) -> bytes:
    return text.encode(errors="replace").translate(HEX_TO_ZERO)


@lru_cache(maxsize=1024)
def _is_a_loggers(prefix: bytes) -> bool:
    """Takes a prefix whose digits are all zero, so that those of one logger are all the same."""
    text = prefix.decode()
    return is_logger_prefix(text) and not _PROSE.search(_BRACKETED.sub("|", text))


def _field(fields: Fields, key: str) -> str | None:
    value: object = fields.get(key)
    if value is None and "." in key:
        value = fields
        for part in key.split("."):
            value = value.get(part) if isinstance(value, dict) else None
    return value if isinstance(value, str) else str(value) if type(value) in (int, float) else None


def _encoded(words: Iterable[str]) -> tuple[bytes, ...]:
    """Leaves out a word that holds another, whose search finds its lines too."""
    every = {word.encode(errors="replace") for word in words}
    return tuple(sorted(word for word in every if not any(other in word for other in every - {word})))
