"""Keeps a bounded memory of the values and requests in a workload's log, to learn from and to read again."""

from collections import deque
from collections.abc import Iterator

import msgspec

from restart_loss.sources.bounded_dict import BoundedDict
from restart_loss.sources.logs.http.request import HttpRequest
from restart_loss.sources.logs.learning.line_shapes import Wording
from restart_loss.sources.logs.learning.route_templates import Candidate
from restart_loss.sources.logs.parsing.evidence_sink import EvidenceSink

MAX_SLOTS, MAX_VALUES_IN_A_SLOT, MAX_MENTIONS = 24, 150, 16
MAX_TEMPLATES, MAX_IDS_IN_A_TEMPLATE, MAX_ANSWERS = 32, 40, 6
MAX_PLAIN_PATHS, MAX_REQUESTS_OF_A_PATH, MAX_REFUSALS = 32, 60, 300
MAX_FOLLOWED = 24
MAX_RECORDS = 500
MAX_EXAMPLE = 400
ABBREVIATED = 7
_SHORTEST_UNIQUE_VALUE = 5  # A shorter one may also be a count or a size, so it is the same only under the same name.


class Mention(msgspec.Struct, frozen=True):
    at: float
    sink: EvidenceSink
    value: str
    wording: Wording
    in_shutdown: bool = False  # This line, or one just before it, speaks of a signal or a cancellation.


class Answer(msgspec.Struct, frozen=True):
    at: float
    sink: EvidenceSink
    request: HttpRequest

    @property
    def succeeded(self) -> bool:
        status = self.request.status
        return 200 <= status < 300 or status == 304 or (status in (302, 303) and self.request.method == "POST")


def key_of(value: str, wording: Wording) -> str:
    return value if len(value) >= _SHORTEST_UNIQUE_VALUE else f"{wording.slot}/{value}"


class Observations:
    """Each slot and each template has its own room, so a flood of one kind pushes out no other."""

    def __init__(self, complete_since: float = 0.0) -> None:
        self.mentions: dict[str, list[Mention]] = {}  # By value.
        self.examples: BoundedDict[Wording, tuple[str, int, int]] = BoundedDict(300)  # With the value's place.
        self.answers: BoundedDict[str, BoundedDict[str, list[Answer]]] = BoundedDict(MAX_TEMPLATES)  # Then by id.
        self.by_path: BoundedDict[tuple[str, str], deque[Answer]] = BoundedDict(MAX_PLAIN_PATHS)  # By method too.
        self.refusals: deque[Answer] = deque(maxlen=MAX_REFUSALS)  # Apart, since a scanner can invent any number.
        self.request_ids: BoundedDict[str, None] = BoundedDict(500)
        self.by_abbreviation: BoundedDict[str, str] = BoundedDict(500)  # As git shortens a commit's id.
        self.followed: set[str] = set()
        # The most runs that each process was seen to have ended while it had left none open, by process and slot.
        self.records: BoundedDict[tuple[str, str], int] = BoundedDict(MAX_RECORDS)
        self.added = 0
        self._skipped_at = complete_since
        self._forgotten_until: dict[str, float] = {}  # By slot.
        self._slots: BoundedDict[str, dict[str, None]] = BoundedDict(MAX_SLOTS + 1)

    def __len__(self) -> int:
        answers = sum(len(each) for ids in self.answers.values() for each in ids.values())
        plain = sum(map(len, self.by_path.values())) + len(self.refusals)
        return sum(map(len, self.mentions.values())) + answers + plain

    def add_mention(self, mention: Mention, text: str, start: int, end: int) -> None:
        key, wording = key_of(mention.value, mention.wording), mention.wording
        known = self.mentions.get(key)
        if known is None:
            self.mentions[key] = [mention]
            self._make_room(wording.slot, key)
            if len(key) >= 32:
                self.by_abbreviation.put(key[:ABBREVIATED], key)
        elif mention not in known:
            known.append(mention)
            if len(known) > MAX_MENTIONS:
                del known[MAX_MENTIONS // 2]
        self.added += 1
        if wording not in self.examples and end <= MAX_EXAMPLE:
            self.examples.put(wording, (text[:MAX_EXAMPLE], start, end))

    def complete_since(self, slot: str) -> float:
        """Every line about a value that was first seen after this time is here."""
        return max(self._skipped_at, self._forgotten_until.get(slot, 0.0))

    def note_skipped(self, now: float) -> None:
        self._skipped_at = now

    def forget_mentions(self) -> None:
        self.mentions, self._slots = {}, BoundedDict(MAX_SLOTS + 1)

    def in_full(self, value: str) -> str:
        whole = self.by_abbreviation.get(value[:ABBREVIATED], "") if len(value) <= 12 else ""
        return whole if whole.startswith(value) else value

    def add_answer(self, answer: Answer, candidates: tuple[Candidate, ...], masked_path: str) -> None:
        self.added += 1
        method = answer.request.method
        if not answer.succeeded:
            self.refusals.append(answer)
            return
        if method != "GET" or not candidates:
            same_path = self.by_path.get((method, masked_path)) or deque(maxlen=MAX_REQUESTS_OF_A_PATH)
            same_path.append(answer)
            self.by_path.put((method, masked_path), same_path)
        for template, run in candidates if method in ("GET", "DELETE") else ():
            ids = self.answers.get(template) or BoundedDict(MAX_IDS_IN_A_TEMPLATE)
            known = ids.get(run, [])
            if all(answer.at != other.at for other in known):
                known.append(answer)
            if len(known) > MAX_ANSWERS:
                del known[-3]  # The first show how it is polled, and the last two whether it still is.
            ids.put(run, known)
            self.answers.put(template, ids)

    def all_answers(self) -> Iterator[Answer]:
        yield from (answer for ids in self.answers.values() for answers in ids.values() for answer in answers)
        yield from (answer for answers in self.by_path.values() for answer in answers)
        yield from self.refusals

    def narrow(self, limit: int) -> None:
        """Called when lines are about to be skipped. Any of them could end a run, so only followed values are kept.

        The values that can be followed are the long ones. Those of each slot and template are taken in turn, from
        both ends: the newest, and the oldest that nothing has followed yet, which may be a long job's.
        """
        groups = [
            [key for key in keys if key in self.followed or self._may_be_open(key)] for keys in self._slots.values()
        ]
        groups += [list(ids)[-2:] for ids in self.answers.values()]
        turns = (
            group[place] for turn in range(4) for group in groups if len(group) > 2 * turn for place in (~turn, turn)
        )
        self.followed = set(list(dict.fromkeys(turns))[:limit])
        for keys in self._slots.values():
            for key in [key for key in keys if key not in self.followed and self._may_be_open(key)]:
                del keys[key], self.mentions[key]

    def followed_words(self) -> tuple[frozenset[bytes], frozenset[bytes]]:
        """What to search for: any text, and whole parts of a URL. A short id alone would be found in timestamps."""
        short_ids = {key for key in self.followed if len(key) < _SHORTEST_UNIQUE_VALUE and "/" not in key}
        words = frozenset(key.rpartition("/")[2].encode() for key in self.followed - short_ids)
        return words, frozenset(f"{before}{run}".encode() for run in short_ids for before in "/=")

    def _may_be_open(self, key: str) -> bool:
        mentions = self.mentions[key]
        return len(mentions) == 1 or mentions[-1].wording.verb not in ("done", "fail", None)

    def _make_room(self, slot: str, key: str) -> None:
        keys = self._slots.get(slot, {})
        keys[key] = None
        self._slots.put(slot, keys)
        if len(keys) > MAX_VALUES_IN_A_SLOT:
            oldest = next(iter(keys))
            self._forgotten_until[slot] = self.mentions[oldest][0].at
            del keys[oldest], self.mentions[oldest]
        if len(self._slots) > MAX_SLOTS:
            least_useful = min(self._slots, key=lambda name: name == slot or self._has_pairs(name))
            self._forgotten_until.pop(least_useful, None)
            for each in self._slots.pop(least_useful):
                del self.mentions[each]

    def _has_pairs(self, slot: str) -> bool:
        return any(self.mentions[key][0].wording != self.mentions[key][-1].wording for key in self._slots[slot])
