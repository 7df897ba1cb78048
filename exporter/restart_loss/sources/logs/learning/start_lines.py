"""Checks whether one kind of line really starts jobs. Any large log has values that recur by chance."""

from collections.abc import Container, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

from restart_loss.evidence import RunEventKind
from restart_loss.judge import open_too_long
from restart_loss.sources.logs.http.id_shapes import is_unique
from restart_loss.sources.logs.learning.line_kinds import LineKind
from restart_loss.sources.logs.learning.line_roles import begins_work
from restart_loss.sources.logs.learning.observations import Mention
from restart_loss.sources.logs.learning.vocabulary import is_over, is_undoing, noun_of

# The closed runs that make a lesson unsure and sure, by how many signs of a job its lines have.
NEEDED = {3: (1, 2), 2: (2, 3), 1: (3, 8), 0: (4, 50)}
QUICK_AS_A_REQUEST = 0.5
USUALLY_OPEN = 5  # With few signs of a job, more open runs than this must not be far more than the closed ones.

History = list[tuple[LineKind, Mention]]


class End(NamedTuple):
    kind: LineKind
    role: RunEventKind | None
    at: float


@dataclass
class Attempt:
    """A start, and the lines about the same value that its process printed before the next start."""

    opener: LineKind
    start: Mention
    is_first_line: bool  # Nothing but its queueing, or an earlier attempt, had named the value.
    later: History = field(default_factory=list)
    retried: bool = False
    end: End | None = None
    left_open: bool = False
    in_backlog: bool = False  # It is open in a process that is known to log ends, so it does not contradict a lesson.

    @property
    def reuses_its_value(self) -> bool:
        """A worker's number or a machine's name is started again after it has finished. An id is not."""
        if self.end:
            return self.retried and self.end.role == "finished"
        return self.retried and not (self.later or is_unique(self.start.value))


class StartLine:
    def __init__(self, kind: LineKind, attempts: Sequence[Attempt], polled: Container[str]) -> None:
        self.kind = kind
        self.attempts = attempts
        self.ends = [attempt.end for attempt in attempts if attempt.end]
        self.left_open = sum(attempt.left_open for attempt in attempts)
        self._finishers = {end.kind for end in self.ends if end.role == "finished"}
        self._is_polled = any(attempt.start.value in polled for attempt in attempts)

    @cached_property
    def signs(self) -> int:
        """A word for a job, for a start and for an end, and callers who poll the same ids."""
        begins = begins_work(self.kind) or self.kind.first.verb == "take"
        return min(self.kind.first.names_a_job + begins + self._says_done + self._is_polled, 3)

    @property
    def is_contradicted(self) -> bool:
        count = len(self.attempts)
        misfits = sum(attempt.reuses_its_value or not attempt.is_first_line for attempt in self.attempts)
        if misfits > max(0.2 * count, self.kind.first.names_a_job) or self._is_a_resource:
            return True
        is_certain = self.signs == 3 or noun_of(self.kind.first.slot) == "job"
        unexplained = [attempt for attempt in self.attempts if not (attempt.end or attempt.in_backlog)]
        if self.ends and not is_certain and len(unexplained) > max(USUALLY_OPEN, 2 * len(self.ends)):
            return True
        left_open = sum(attempt.left_open for attempt in unexplained)
        return open_too_long.are_too_many(left_open, len(self.ends)) or self._is_chance

    @property
    def is_likely(self) -> bool:
        names_a_job = self.kind.first.names_a_job
        # A value that is the same for a whole process, such as its own id, also has a first line and a last one.
        is_of_a_process = not names_a_job and len({a.start.sink for a in self.attempts}) == len(self.attempts)
        has_an_end = bool(self._finishers) or any(end.kind.first.verb == "stop" for end in self.ends)
        needed = 1 if noun_of(self.kind.first.slot) == "job" and self.signs >= 2 else NEEDED[self.signs][0]
        return has_an_end and len(self.ends) >= needed and not is_of_a_process

    @property
    def sure_from(self) -> int | None:
        """The closed runs that would make it sure. None if no number would."""
        # A last step is not known to be the end, and a job that is only said to be queued may run somewhere else.
        last_steps = sum(begins_work(end.kind) or end.kind.first.verb == "progress" for end in self.ends)
        if not self._finishers or last_steps > 0.2 * len(self.ends) or self.kind.first.verb == "queue":
            return None
        return NEEDED[self.signs][1] if open_too_long.are_rare(self.left_open, len(self.ends)) else None

    @cached_property
    def _says_done(self) -> bool:
        return any(kind.first.verb == "done" or any(map(is_over, kind.words)) for kind in self._finishers)

    @property
    def _is_chance(self) -> bool:
        if noun_of(self.kind.first.slot) == "job" or not self.ends:
            return False
        values = list(dict.fromkeys(a.start.value for a in sorted(self.attempts, key=lambda a: a.start.at)))
        if all(len(value) >= 8 for value in values):
            return False
        # A short value is an id only if it has the same name at both ends and, as a small number, counts up.
        slot, words = self.kind.first.slot, {word.lower() for word in self.kind.words}
        unrelated = sum(
            end.kind.first.slot != slot
            or (slot.startswith("#") and self.signs < 2 and words.isdisjoint(map(str.lower, end.kind.words)))
            for end in self.ends
        )
        numbers = [int(value) for value in values if value.isdigit() and len(value) < 5]
        falls = sum(later < earlier for earlier, later in pairwise(numbers))
        return unrelated > 0.3 * len(self.ends) or (falls > 0.3 * len(numbers) and self.signs < 3)

    @property
    def _is_a_resource(self) -> bool:
        if self.kind.first.names_a_job or not self._finishers:
            return False
        if noun_of(self.kind.first.slot) == "party" and not (self._says_done and begins_work(self.kind)):
            return True
        first_starts = {attempt.start.value: attempt.start.at for attempt in reversed(self.attempts)}
        spans = sorted(a.end.at - first_starts[a.start.value] for a in self.attempts if a.end)
        is_quick = len(spans) >= 10 and spans[int(0.9 * len(spans))] < QUICK_AS_A_REQUEST
        return is_quick or any(
            end.first.verb == "hold" or any(is_undoing(a, b) for a in end.words for b in self.kind.words)
            for end in self._finishers
        )
