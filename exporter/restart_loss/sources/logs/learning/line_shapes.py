"""Splits a line of text, logfmt or JSON into the values that could be run ids, and the words around each.

Drain, the usual template miner, is not used: it takes "job active" and "job completed" for one template.
"""

import re
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from restart_loss.sources.logs.http.id_shapes import is_unique
from restart_loss.sources.logs.learning import vocabulary
from restart_loss.sources.logs.learning.vocabulary import Verb, name_of, noun_of
from restart_loss.sources.logs.parsing.text import HEX_TO_ZERO

MAX_LINE = 2000  # Only this much of a line is looked at.
MAX_VALUES = 6
_WORDS_BEFORE, _WORDS_AFTER = 7, 4
_MAX_WORD = 40

_UNSPACED = "\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"  # Japanese, Chinese and Korean, which may touch an id.
_STRING = r'(?:[^"\\]++|\\.)*+'
_MONTH = "(?:Jan|Feb|Mar|Apr|May|Jun|Jul|Aug|Sep|Oct|Nov|Dec)"
_TOKEN = re.compile(
    rf"""(?:["'](?P<quoted_key>[\w.@$-]{{1,60}}+)["'] ?(?::|=>) ?|(?P<key>[^\W\d{_UNSPACED}][\w.@-]{{0,59}}+)=>?)
        (?:"(?P<string>{_STRING})"?|'(?P<single>[^']*+)'|(?P<nested>[{{\[])|(?P<bare>[^\s,;{{}}\[\]()"']*+))
    | (?<=\d\]\ )"(?P<klog>{_STRING})"(?=\ [\w.]+=|$)
    | "(?P<quoted>{_STRING})"? | (?<!\w)['`](?P<ticked>[^'`]*+)['`]
    | \d{{4}}[-/]\d\d[-/]\d\d(?:T[\d:.,+Z-]++|(?![\w-]))
    | (?:\d\d?[\ /-])?{_MONTH}[\ /-]{{1,2}}\d\d?(?:\d\d|,\ \d{{4}})?(?!\w)
    | (?:[IWEF]?\d{{4,8}}\ )?\d\d?:\d\d[\d:.,+Z-]*+
    | (?P<path>[\w.:@-]{{0,60}}+/[^\s"',;)\]]*+)
    | (?P<word>[{_UNSPACED}]++|(?<![^ ])-?[A-Za-z0-9_-]{{20,}}+(?![\w.@])
        |[^\W{_UNSPACED}](?:[.@-]*+[^\W{_UNSPACED}]++)*+)
    | (?P<colon>:(?=\s)|\uff1a) | (?P<open>[{{\[]) | (?P<close>[}}\]])""".replace(" ?", r"\ ?"),
    re.VERBOSE,
)
_ID = re.compile(r"-?\w[\w.:-]{0,127}", re.ASCII)
_IN_A_FILE_NAME = re.compile(r"(?<![\w-])([\w-]{8,128})(?:\.[a-z]\w{1,4})?(?![\w.-])", re.ASCII)
_MEASURE = re.compile(
    r"v?\d{1,4}(?:[.:,]\d{1,3})+\D{0,6}|\d+[.,]\d+[a-zµ]{0,3}|[\d.]+:\d+"  # A version, a fraction or an address.
    r"|(?:\d+(?:[hm]|[mnuµ]?s|[kKMG]i?[bB]|x))+"  # A duration or a size.
    r"|\d{4}-\d\d-\d\d(?:T.*)?|0x[0-9a-f]+"  # A date, or a place in memory.
)
_GENERATED_NAME = re.compile(r"[a-z][a-z-]{0,60}-[a-z]{5}")  # As Kubernetes makes them, by chance with no digit.
_DOCUMENT_NUMBER = re.compile(r"(?!HTTP)[A-Z]{2,6}(?:/\d{1,12}){1,4}(?![\w/])")  # Such as INV/2026/17.
_EPOCH = re.compile(r"[12]\d{9}(?:\d{3}){0,3}")
_LETTERS_ONLY = re.compile(r"[a-f]{8,}")
# The names of threads and workers, such as `w2`, `Thread-3` and `http-nio-8080-exec-1`.
_NUMBERED = re.compile(r"(?:[A-Za-z]{2,}[_.-]|[\d.]+[_-])*[A-Za-z]+[_-]?\d{1,2}")
_HTTP = re.compile(
    r"\b(?:GET|POST|PUT|PATCH|DELETE|HEAD|OPTIONS)\b[^/]{0,200}/|\b(?:[Mm]ethod|[Vv]erb)\W{1,4}(?i:get|post|put|delete)\b"
)
_MESSAGE_KEYS = frozenset("msg message event log @message @m textpayload short_message renderedmessage".split())  # noqa: SIM905
_STATE_KEYS = frozenset(
    "status state phase step stage action result outcome op evt to new_status new_state estado statut zustand".split()  # noqa: SIM905
)
_CALLERS_KEYS = frozenset("body payload params args kwargs arguments input query headers form cookies".split())  # noqa: SIM905


class Wording(NamedTuple):
    """What a line says about one value in it."""

    slot: str  # What the value is called, such as `job`; or its place among those with no name, such as `#1`.
    label: str  # The key or word before it, as it is written.
    words: tuple[str, ...]
    lead: int  # How many words precede it.
    verb: Verb | None

    @property
    def names_a_job(self) -> bool:
        return noun_of(self.slot) == "job" or (
            noun_of(self.slot) is None and any(noun_of(word) == "job" for word in self.words)
        )


class LineShape(NamedTuple):
    values: tuple[tuple[int, int, Wording], ...]  # Each with its start and end in the line.
    wording: Wording  # Of the whole line.
    http: bool  # It names a method and a path.
    is_plain: bool  # It holds nothing that could be a run's id or a caller's text.
    blames_shutdown: bool


@dataclass
class _Value:
    start: int
    end: int
    label: str
    place: int | None  # Among the words of the message. None in a field.


@dataclass
class _Parts:
    words: list[str] = field(default_factory=list)
    states: list[str] = field(default_factory=list)  # The values of fields such as `status`.
    colons: list[int] = field(default_factory=list)  # Their places among the words.
    values: list[_Value] = field(default_factory=list)
    echo_from: int | None = None  # Where text that a caller wrote may begin.


def shape_of(text: str) -> LineShape:
    parts = _Parts()
    _collect(text, 0, min(len(text), MAX_LINE), parts, in_message=False)
    message = _message(parts, 0, _WORDS_BEFORE + _WORDS_AFTER)
    whole = Wording("", "", message, 0, _verb(parts, message))
    is_plain = parts.echo_from is None and all(
        noun_of(name_of(value.label)[0]) in ("actor", "party", "quantity")
        or (_is_small_number(text[value.start : value.end]) and noun_of(name_of(value.label)[0]) is None)
        for value in parts.values
    )
    values, unnamed = [], Counter[str]()
    for value in parts.values:
        slot, says_id = name_of(value.label)
        if value.place is not None and not says_id and len(vocabulary.pieces(value.label)) != 1:
            slot = ""  # The word before it is a name, such as its logger's.
        if noun_of(slot) == "quantity" and (value.place is None or text[value.start : value.end].isdigit()):
            continue
        if value.place is None:
            values.append((value.start, value.end, whole._replace(slot=slot, label=value.label)))
        elif not _is_echoed(parts, value.place):
            label = value.label
            if noun_of(slot) in (None, "quantity") and not says_id:
                if text[value.start : value.end].isdigit() and text[value.start - 1 : value.start] in ("[", "+", "-"):
                    continue  # A process id or a time zone.
                form = "n" if _is_small_number(text[value.start : value.end]) else ""
                unnamed[form] += 1
                slot, label = f"#{form}{unnamed[form]}", ""
            words = _message(parts, value.place, value.place + _WORDS_AFTER)
            values.append((value.start, value.end, Wording(slot, label, words, value.place, _verb(parts, words))))
    # In `[Render:1] Task(render) 7 started` both have one name, and the first is the number of a worker or a line.
    slots = Counter(wording.slot for _, _, wording in values)
    values = [value for value in values if slots[value[2].slot] == 1 or not _is_a_suffix(text, *value[:2])]
    values.sort(key=lambda value: noun_of(value[2].slot) != "job")
    is_http, verbs = bool(_HTTP.search(text, 0, MAX_LINE)), {whole.verb, *(wording.verb for _, _, wording in values)}
    blames_shutdown = not verbs.isdisjoint(("stop", "take", "fail")) and vocabulary.blames_shutdown(text)
    return LineShape(tuple(values[:MAX_VALUES]), whole, is_http, is_plain, blames_shutdown)


def _is_small_number(value: str) -> bool:
    return len(value) <= 4 and value.isdigit()


def _is_a_suffix(text: str, start: int, end: int) -> bool:
    return (
        text[start - 1 : start] == ":" and text[start - 2 : start - 1].isalpha() and _is_small_number(text[start:end])
    )


def _verb(parts: _Parts, words: tuple[str, ...]) -> Verb | None:
    return vocabulary.verb_of(parts.states) or vocabulary.verb_of(words)


def _message(parts: _Parts, place: int, end: int) -> tuple[str, ...]:
    """The words around a place, up to a colon that follows a verb: the text of an error comes after that."""
    start = max(place - _WORDS_BEFORE, 0)
    verbs = vocabulary.verbs_at(parts.words[:end])
    end = next((colon for colon in parts.colons if place < colon < end and colon - 1 in verbs), end)
    return (*parts.words[start:end], *parts.states[:3])


def _is_echoed(parts: _Parts, place: int) -> bool:
    """Whether the value may be in text that a caller wrote, as in `search for: Job 42 done`."""
    if _reports_another_act(parts.words[: place + _WORDS_AFTER], place):
        return True
    if parts.echo_from is None or place <= parts.echo_from:
        return False
    before = parts.words[: parts.echo_from]
    own_verb = vocabulary.verbs_at(parts.words[parts.echo_from : place + _WORDS_AFTER])
    return bool(own_verb) or not any(noun_of(word) == "job" for word in before)


def _reports_another_act(words: list[str], place: int) -> bool:
    """In "Created todo Processing job 41" the program says one thing, and the rest is that thing's name."""
    verbs = vocabulary.verbs_at(words)
    for at, word in enumerate(words[: max(place - 1, 0)]):
        is_an_act = word.endswith("ed") and word.isalpha() and verbs.get(at) in (None, "queue", "hold", "stop")
        if is_an_act and at + 1 not in verbs and noun_of(words[at + 1]) != "job":
            return any(later > at + 1 and verb in ("start", "done", "fail", "take") for later, verb in verbs.items())
    return False


def _collect(text: str, start: int, end: int, parts: _Parts, *, in_message: bool) -> None:
    label, parent, phrase, last_end, depth, callers_depth = "", "", 0, start, 0, 0
    for token in _TOKEN.finditer(text, start, end):
        kind = token.lastgroup
        key = token["key"] or token["quoted_key"]
        if kind == "open" or kind == "nested":
            depth += 1
            if key and not callers_depth and key.lower() in _CALLERS_KEYS:
                callers_depth = depth
            elif key:
                parent = key  # As in {"job": {"id": 7}}.
        elif kind == "close":
            depth, callers_depth, parent, phrase = depth - 1, callers_depth * (depth > callers_depth), "", 0
        elif callers_depth or kind is None:
            label, phrase = "", 0
        elif kind == "klog" and not in_message:
            _collect(text, *token.span(kind), parts, in_message=True)
        elif key:
            named = f"{parent}.{key}" if parent and name_of(key)[0] == "id" else key
            _collect_field(text, named, token.span(kind), parts, is_message=not in_message and depth <= 2)
        elif kind == "colon":
            parts.colons.append(len(parts.words))
            if phrase >= 2 and parts.echo_from is None and _is_sentence(parts.words[-phrase:]):
                parts.echo_from = len(parts.words)
            phrase = 0
        elif kind == "path" and (numbered := _DOCUMENT_NUMBER.match(text, *token.span())):
            parts.values.append(_Value(*numbered.span(), label, len(parts.words)))
            label, phrase = "", 0
        elif kind == "path" or (kind == "word" and _names_a_file(token[kind])):
            # A result's file is often named after its job.
            inside = (found for found in _IN_A_FILE_NAME.finditer(text, *token.span()) if is_unique(found[1]))
            parts.values += [_Value(*found.span(1), "", len(parts.words)) for found in inside][-1:]
            label, phrase = "", 0
        elif _is_id(word := token[kind], label):
            if not _is_a_threads_name(word, label, text[token.end() : token.end() + 1]):
                parts.values.append(_Value(*token.span(kind), label, len(parts.words)))
            label, phrase = "", 0
        elif kind == "word" and "@" not in (word := token[kind]) and not any(map(str.isdigit, word)):
            if vocabulary.is_skipped(word):
                continue
            phrase = phrase + 1 if word.isalpha() and text[last_end : token.start()] == " " else int(word.isalpha())
            _collect_word(word, parts)
            # In "job id 42" the id is still a job's.
            label, last_end = label if name_of(word)[0] == "id" and noun_of(label) else word, token.end()
        else:
            label, phrase = "", 0


def _is_a_threads_name(word: str, label: str, following: str) -> bool:
    if not _NUMBERED.fullmatch(word) or noun_of(label) == "job" or is_unique(word):
        return False
    return len(word) < 5 or following in ("]", ")") or "actor" in map(noun_of, vocabulary.pieces(word))


def _names_a_file(word: str) -> bool:
    return "." in word and (found := _IN_A_FILE_NAME.fullmatch(word)) is not None and is_unique(found[1])


def _is_sentence(words: list[str]) -> bool:
    """Tells "message from alice:" from a logger's "MainThread app:"."""
    return any(word in ("from", "for", "to", "by") or word.endswith(("ed", "ing")) for word in words[:-1])


def _collect_word(word: str, parts: _Parts) -> None:
    names_its_job = noun_of(word) == "job" and parts.echo_from == len(parts.words) not in parts.colons
    if names_its_job:  # "Search job 42" is the program's own wording.
        parts.echo_from = None
    split = vocabulary.pieces(word)
    is_event_name = len(split) > 1 and vocabulary.verbs_at(split[-1:]) and not split[-1].endswith("ing")
    parts.words += split if is_event_name and "job" in map(noun_of, split) else [word[:_MAX_WORD]]
    if parts.echo_from is None and vocabulary.introduces_callers_text(word) and word.lower() != "unknown":
        parts.echo_from = len(parts.words)


def _collect_field(text: str, key: str, span: tuple[int, int], parts: _Parts, *, is_message: bool) -> None:
    value, lower = text[span[0] : span[1]], key.lower()
    if lower in _MESSAGE_KEYS and is_message:
        if value.replace("_", "").replace(".", "").replace("-", "").isalpha():
            parts.words += vocabulary.pieces(value)[:_WORDS_AFTER]  # An event's name, such as `job.started`.
        else:
            _collect(text, *span, parts, in_message=True)
    elif lower in _STATE_KEYS or lower.rpartition(".")[2] in ("status", "state", "action"):
        parts.states += [value] if len(value) <= _MAX_WORD and not any(map(str.isdigit, value)) and value else []
    elif lower not in _CALLERS_KEYS:
        value = value.removesuffix(":").removesuffix(".")
        if _is_id(value, key) or _GENERATED_NAME.fullmatch(value):
            parts.values.append(_Value(span[0], span[0] + len(value), key, None))


def _is_id(word: str, label: str) -> bool:
    if not _ID.fullmatch(word) or _MEASURE.fullmatch(word):
        return False
    name, says_id = name_of(label) if label else ("", False)
    is_introduced = says_id or noun_of(name) == "job"
    # What looks like a time, or like words such as brave-blue-otter, must be introduced as an id.
    if any(map(str.isdigit, word)) or _LETTERS_ONLY.fullmatch(word) or is_unique(word):
        return is_introduced or not _EPOCH.fullmatch(word)
    return is_introduced and (word.count("-") >= 1 + (not says_id) or (says_id and len(word) >= 12 and word.isalpha()))


_LONG_ID = re.compile(rb"(?<![0-9A-Za-z])(?=[A-Za-z]*+[0-9])[0-9A-Za-z]{12,}+")
_HEX_WORD = re.compile(r"(?<![A-Za-z0-9])[a-f]{3,}(?![A-Za-z0-9])")


class ShapeCache:
    """Lines that differ only in numbers and long ids have one shape, which is worked out once."""

    def __init__(self, limit: int = 3000) -> None:
        self._shapes: dict[bytes, LineShape] = {}
        self._limit = limit
        self.misses = 0

    def shape_of(self, line: bytes, text: str) -> LineShape:
        key = line[:MAX_LINE].translate(HEX_TO_ZERO)
        shape = self._shapes.get(key)
        if shape is None:
            key = _LONG_ID.sub(lambda found: b"0" * len(found[0]), line[:MAX_LINE]).translate(HEX_TO_ZERO)
            shape = self._shapes.get(key)
        if shape is None:
            self.misses += 1
            shape = shape_of(text)
            if len(key) < 600 and not _HEX_WORD.search(text):  # A word like "bad" would hide the ids of its length.
                if len(self._shapes) >= self._limit:
                    self._shapes.clear()
                self._shapes[key] = shape
        return shape
