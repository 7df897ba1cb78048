"""Parsing helpers that log formats share: JSON, logfmt, colour codes and loggers' prefixes."""

import json
import re
from typing import Any

import msgspec

Fields = dict[str, Any]

COLOUR = re.compile(r"\x1b(?:\[[0-9;:]{0,40}[A-Za-z]|\]8;[^\x1b]{0,2000}\x1b\\)")
MAX_PREFIX = 300

# With these tables, lines that differ only in their numbers or ids become equal, and can share a cached result.
DIGITS_TO_ZERO = bytes.maketrans(b"123456789", b"0" * 9)
HEX_TO_ZERO = bytes.maketrans(b"123456789abcdef", b"0" * 15)

_MAX_PHRASE_END = 2500
_decode = msgspec.json.Decoder(dict).decode
_LOGFMT_PAIR = re.compile(r' *+([\w.@-]++)=(?:"((?:[^"\\]++|\\.)*+)"|([^ "]*+))')
_ESCAPE = re.compile(r"\\([\"\\])")
# A quote or a path begins text that a caller chose. Loggers do name source files, though never after these words.
_CALLERS_TEXT = re.compile(
    r"""["']|(?:GET|HEAD|POST|PUT|PATCH|DELETE|OPTIONS|[a-z]:) +/|(?:^|[ =])/(?![\w./-]{1,200}\.[a-z]{2,4}:\d)"""
)
MESSAGE_KEYS = ("message", "msg", "event", "log", "Message", "@message", "textPayload", "body", "text")


def is_logger_prefix(prefix: str) -> bool:
    """Whether what follows is the program's own message, rather than a path or a header that it repeats."""
    return len(prefix) <= MAX_PREFIX and not _CALLERS_TEXT.search(prefix)


def find_phrase(phrase: re.Pattern[str], message: str) -> re.Match[str] | None:
    """Finds the phrase at the start of the message, or behind a logger's prefix."""
    found = phrase.search(message, 0, _MAX_PHRASE_END)
    return found if found and is_logger_prefix(message[: found.start()]) else None


def json_fields(text: str) -> Fields | None:
    try:
        return _decode(text)
    except (ValueError, RecursionError):
        pass
    try:  # Python's own loggers write NaN and half surrogates, which strict JSON forbids.
        fields = json.loads(text, strict=False)
    except (ValueError, RecursionError):
        return None
    return fields if isinstance(fields, dict) else None


def logfmt_fields(text: str, start: int = 0) -> Fields:
    """The unbroken row of pairs that begins at `start`. Of two equal keys the first holds."""
    fields: Fields = {}
    while pair := _LOGFMT_PAIR.match(text, start):
        key, quoted, bare = pair.groups()
        fields.setdefault(key, bare if quoted is None else _ESCAPE.sub(r"\1", quoted))
        start = pair.end()
    return fields


def message_of(fields: Fields) -> str:
    for key in MESSAGE_KEYS:
        if type(message := fields.get(key)) is str:
            return COLOUR.sub("", message).strip() if "\x1b" in message else message.strip()
    return ""


def whole_number(value: object) -> int | None:
    """A count, however it was written; None for anything else."""
    if type(value) is int:
        return value if 0 <= value < 2**53 else None
    if type(value) is str and len(value) < 16 and value.isdecimal():
        return int(value)
    if type(value) is float and 0 <= value < 2**53 and value.is_integer():
        return int(value)
    return None
