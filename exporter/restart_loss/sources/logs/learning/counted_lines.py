"""Counts starts against ends in lines that hold no id, such as "Starting export" and "Export finished"."""

from collections import deque
from dataclasses import dataclass, field
from functools import lru_cache

from restart_loss.sources.logs.learning.line_shapes import Wording
from restart_loss.sources.logs.learning.vocabulary import is_over, noun_of, verbs_at

MAX_SUBJECTS = 16
MAX_OPEN = 200
OVERTAKEN_BY = 10  # A start with so many ends after it is more likely to have had an end that was not logged.


@dataclass
class Balance:
    example: str
    starts: int = 0
    ends: int = 0
    surplus_ends: int = 0
    # For each open start, the ends that came before it.
    open: deque[int] = field(default_factory=lambda: deque(maxlen=MAX_OPEN + 1))
    was_even: bool = False

    @property
    def running(self) -> int:
        return sum(self.ends - before < OVERTAKEN_BY for before in self.open)

    def is_reliable(self, subject: str) -> bool:
        left_open = len(self.open) - self.running
        enough = self.ends >= 10 or (self.was_even and self.ends >= (1 if noun_of(subject) == "job" else 3))
        return enough and left_open <= 0.15 * self.ends and self.surplus_ends <= 0.2 * self.ends


class CountedLines:
    """One process's balances, by the word for what starts and ends."""

    def __init__(self) -> None:
        self.balances: dict[str, Balance] = {}

    def add(self, wording: Wording, text: str) -> None:
        starts = wording.verb in ("start", "take")
        ends = wording.verb in ("done", "fail", "cancel") or (wording.verb is None and any(map(is_over, wording.words)))
        subjects = _subjects(wording.words) if starts or ends else []
        if not subjects:
            return
        subject = next((subject for subject in subjects if subject in self.balances), subjects[0])
        balance = self.balances.get(subject)
        if balance is None:
            if not starts or len(self.balances) >= MAX_SUBJECTS:
                return
            balance = self.balances[subject] = Balance(text[:400])
        if starts:
            balance.starts += 1
            balance.open.append(balance.ends)
        elif balance.open:
            balance.open.pop()
            balance.ends += 1
            balance.was_even |= not balance.open
        else:
            balance.surplus_ends += 1

    def reliable(self) -> dict[str, Balance]:
        return {subject: balance for subject, balance in self.balances.items() if balance.is_reliable(subject)}


@lru_cache(maxsize=512)
def _subjects(words: tuple[str, ...]) -> list[str]:
    """The word for a job, or else the words beside the verb."""
    verbs = {*verbs_at(words), *(at for at, word in enumerate(words) if is_over(word))}
    if any(noun_of(word) == "resource" for word in words):
        return []
    jobs = [word for at, word in enumerate(words) if noun_of(word) == "job" and at not in verbs]
    beside = (
        at for place in sorted(verbs) for at in (place + 1, place - 1) if 0 <= at < len(words) and at not in verbs
    )
    named = [words[at] for at in beside if noun_of(words[at]) != "quantity"]
    is_of_an_actor = bool(named) and noun_of(named[0]) is not None
    return [word.lower() for word in jobs or ([] if is_of_an_actor else named)]
