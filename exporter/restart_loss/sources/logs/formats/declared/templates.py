"""Templates such as `Task {name}[{run}] received`, from which a regular expression and search words are derived.

Each placeholder is matched together with the text after it and never tried again, so no template can be slow.
"""

import json
import re
from functools import cached_property

from restart_loss.errors import UserError
from restart_loss.sources.logs.parsing.text import MAX_PREFIX

MAX_PLACEHOLDERS = 12

_PLACEHOLDER = re.compile(r"\{(\w*|\.\.\.)\}")
_BOUNDARY = r"(?<![^\s:\]|])"
_WORD = r"\S{1,300}"
_WHOLE_NUMBER = r"\d{1,9}+"
_NUMBER = r"\d{1,9}+(?:\.\d{1,30}+)?(?:e-\d\d)?"
_CAPTURES = {
    "run": r"""[^\s,?()'"\[\]]{1,256}""",  # Greedy, since an id may hold the colon or the dot that follows it.
    "uuid": r"[0-9a-f]{8}(?:-?[0-9a-f]{4}){3}-?[0-9a-f]{12}",
    "name": _WORD,
    "worker": _WORD,
    "pid": _WHOLE_NUMBER,
    "slots": _WHOLE_NUMBER,
    "count": _WHOLE_NUMBER,
    "seconds": _NUMBER,
    "delay": _NUMBER,
    "due": r"\d{4}-\d\d-\d\d[T ][\d:.]{8,18}+(?:Z|[+-]\d\d:\d\d)?",
}
_SKIPS = {
    "": _WORD,
    "...": r".*?",
    "args": r"""(?:[^'"]|'(?:[^'\\]|\\.)*+'|"(?:[^"\\]|\\.)*+")*?""",
    "pairs": r" *+(?:\S++(?<!:) ){0,40}?",  # A logger's context, which ends at the colon before the message.
    "tags": r"(?:(?! (?:DEBUG|INFO|WARN|ERROR|FATAL): ).){0,1000}?",  # Free text in that context, colons included.
}


class Template:
    def __init__(self, written: str) -> None:
        parts = _PLACEHOLDER.split(written)
        self.literals: list[str] = parts[::2]
        self._placeholders: list[str] = parts[1::2]
        self.captures = ["run" if each == "uuid" else each for each in self._placeholders if each in _CAPTURES]
        self.word = max(self.literals, key=lambda literal: len(literal.encode(errors="replace")))
        if unknown := [each for each in self._placeholders if each not in _CAPTURES and each not in _SKIPS]:
            known = ", ".join(f"{{{each}}}" for each in (*_CAPTURES, *_SKIPS))
            raise UserError(f"{{{unknown[0]}}} is not a placeholder: use one of {known}")
        if len(self._placeholders) > MAX_PLACEHOLDERS or len(set(self.captures)) < len(self.captures):
            raise UserError(f"{written!r} must have at most {MAX_PLACEHOLDERS} placeholders, and capture nothing twice")
        for index, (each, after) in enumerate(zip(self._placeholders, self.literals[1:], strict=True)):
            following = self._placeholders[index + 1 : index + 2]
            is_open = each in ("...", "args") or (each == "pairs" and following in (["pairs"], ["..."], ["args"]))
            if is_open and not after and following:
                raise UserError(f"{written!r} needs some text after {{{each}}}")
            if each in ("...", "args") and index == 0 and not self.literals[0] and after:
                raise UserError(f"{written!r} must not begin with {{{each}}}: a logger's prefix is skipped anyway")

    def find(self, message: str) -> tuple[int, dict[str, str]] | None:
        """Where it begins in the message, behind any prefix, and what it captures."""
        if not (opening := self.literals[0]):
            found = self._behind_prefix.match(message) if self.word in message else None
            return (found.end(1), found.groupdict()) if found else None
        start, end = -1, MAX_PREFIX + len(opening)
        while (start := message.find(opening, start + 1, end)) >= 0:
            if found := self._at_a_boundary.match(message, start):
                return start, found.groupdict()
        return None

    def match(self, value: str) -> dict[str, str] | None:
        found = self._whole.match(value)
        return found.groupdict() if found else None

    @cached_property
    def _whole(self) -> re.Pattern[str]:
        return re.compile(self._expression(), re.DOTALL)

    @cached_property
    def _at_a_boundary(self) -> re.Pattern[str]:
        return re.compile((_BOUNDARY if self.literals[0][0].isalnum() else "") + self._expression(), re.DOTALL)

    @cached_property
    def _behind_prefix(self) -> re.Pattern[str]:
        return re.compile(rf"(.{{0,{MAX_PREFIX}}}?){_BOUNDARY}{self._expression()}", re.DOTALL)

    def _expression(self) -> str:
        expression, pairs = re.escape(self.literals[0]), ""
        for index, (each, after) in enumerate(zip(self._placeholders, self.literals[1:], strict=True), 1):
            body = _CAPTURES.get(each) or _SKIPS[each]
            if body == _WORD and after:
                body += "?"
            if each in _CAPTURES:
                body = f"(?P<{'run' if each == 'uuid' else each}>{body})"
            is_last = index == len(self._placeholders)
            if each == "pairs" and not after and not is_last:
                pairs = body  # How many there are shows only in what follows them.
            elif each == "..." and is_last and not after:
                return expression
            else:
                expression += f"(?>{pairs}{body}{re.escape(after)}{'$' if is_last else ''})"
                pairs = ""
        return expression if self._placeholders else f"{expression}$"


def spellings(text: str) -> list[str]:
    """The text as it stands in a plain line, and inside a JSON string."""
    return list(dict.fromkeys([text, json.dumps(text, ensure_ascii=False)[1:-1], json.dumps(text)[1:-1]]))
