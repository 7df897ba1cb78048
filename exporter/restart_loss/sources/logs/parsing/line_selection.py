"""Selects the lines of one stream that are worth parsing, and activates a format when one of its triggers is seen."""

from collections.abc import Sequence

from restart_loss.sources.logs.formats.base import Format
from restart_loss.sources.logs.formats.rich_text import RichText
from restart_loss.sources.logs.parsing import marker
from restart_loss.sources.logs.parsing.prefilter import Words, search_for


class LineSelection:
    def __init__(self, formats: Sequence[Format], rich: RichText) -> None:
        self.active: list[Format] = []
        self.has_rare_marker = False  # The marker has been seen in a spelling that `marker.NEEDLE` does not find.
        self._formats = formats
        self._rich = rich
        self._segments = self._words = frozenset[bytes]()
        self._wanted = self._triggers = Words(())

    def lines_in(self, data: bytes, segments: frozenset[bytes], words: frozenset[bytes]) -> set[int]:
        """Returns their offsets. A line with one of these path segments or words is wanted too."""
        if (segments, words) != (self._segments, self._words):
            self._segments, self._words = segments, words
            self._renew()
        starts = self._wanted.lines_in(data)
        if first := self._triggers.first_in(data):
            for each in self._formats:
                if not each.active and (positions := [first[word] for word in each.triggers if word in first]):
                    each.active = True
                    starts |= Words((*each.triggers, *each.needles)).lines_in(data, min(positions))
            if RichText.trigger in first:
                self._rich.active = True
                starts |= Words((RichText.trigger, RichText.needle)).lines_in(data)
            if not first.keys().isdisjoint(marker.RARE_NEEDLES):
                self.has_rare_marker = True
                starts |= Words(marker.RARE_NEEDLES).lines_in(data)
            self._renew()
        return starts

    def _renew(self) -> None:
        self.active = [each for each in self._formats if each.active]
        wanted, triggers = {marker.NEEDLE, *self._words}, set[bytes]()
        for each in self._formats:
            wanted.update(each.paths)
            if each.active:
                wanted.update(each.triggers, each.needles)
            else:
                triggers.update(each.triggers)
        if self._rich.active:
            wanted.update((RichText.trigger, RichText.needle))
        else:
            triggers.add(RichText.trigger)
        (wanted if self.has_rare_marker else triggers).update(marker.RARE_NEEDLES)
        self._wanted, self._triggers = search_for(frozenset(wanted), self._segments), search_for(frozenset(triggers))
