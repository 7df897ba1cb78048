"""Polls one store: finds new runs by what changed, and reads the unfinished ones again by key."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from msgspec.structs import replace

from restart_loss.errors import UserError
from restart_loss.evidence import MAX_ID_LENGTH
from restart_loss.sources.stores.presets.base import MAX_RUNS, Key, Preset, Versions
from restart_loss.sources.stores.runs import CLOSINGS, INSTANT, OPENINGS, Moment, Run, State, undated
from restart_loss.sources.stores.values import BAD_VALUE

FIRST_POLL_RUNS = 1000
LATEST_MOMENTS = 100
FUTURE = 60.0  # Further ahead than this is not the usual difference between clocks.
OLD_NEWS = 900.0
FOLLOWED_FOR = 6 * 3600.0

NEEDS_ZONE = "the store's times have no zone: set `timezone` to the one that the application runs in, such as UTC"


class _Known(NamedTuple):
    id: str
    state: State
    content: int
    openings: frozenset[Moment]
    last_at: float


@dataclass
class Changes:
    since: float | None
    runs: list[Run] = field(default_factory=list)
    bad: int = 0
    future: int = 0
    unfollowed: int = 0


class Tracker:
    """A poll that fails changes nothing here, so the next one finds the same changes."""

    def __init__(self, preset: Preset, open_before: Sequence[str] = ()) -> None:
        """`open_before` are the runs that were open when the store was last read, before this program started."""
        self.preset = preset
        self.open_before = open_before
        self._since: float | None = None
        self._known: dict[Key, _Known] = {}
        self._followed: dict[Key, float] = {}  # Until when.
        self._active: Versions = {}
        self._versions: Versions = {}
        self._skipped: set[Key] = set()

    def poll(self, now: float) -> Changes:
        preset = self.preset
        with preset.db.reading():
            # Versions are taken first, so that a change during the poll is seen by the next.
            active, versions = preset.active(self._since), preset.versions(list(self._followed))
            due = dict.fromkeys([*_differing(active, self._active), *_differing(versions, self._versions)])
            recalled = preset.keys_of(self.open_before) if self._since is None and self.open_before else []
            if self._since is None:
                due |= dict.fromkeys([*preset.latest(FIRST_POLL_RUNS), *recalled])
            read = dict(read_runs(preset, list(due), now))
        if preset.clock.needs_zone:
            preset.clock.needs_zone = False
            raise UserError(NEEDS_ZONE)

        changes = Changes(self._since)
        self._since, self._active, self._versions = now, active, versions
        self._followed |= dict.fromkeys(recalled, now)
        holders = {self._known[key].id: key for key in self._followed if key in self._known}
        for key in due:
            run = read.get(key)
            if run and not is_from_the_future(run, now):
                self._skipped.discard(key)
                self._take(key, run, holders, changes, now)
                continue
            if key in read and key not in self._skipped:
                self._skipped.add(key)
                changes.bad += run is None
                changes.future += run is not None
            if self._followed.pop(key, None):
                # Gone, or no longer readable. Either way its silence must not be taken for a loss.
                known = self._known.pop(key, None)
                changes.runs.append(Run(known.id if known else key[-1], "finished", (undated("ended"),)))
        changes.unfollowed = self._forget(now)
        return changes

    def _take(self, key: Key, run: Run, holders: dict[str, Key], changes: Changes, now: float) -> None:
        before = self._known.pop(key, None)
        closed = not run.moments or run.moments[-1].kind in CLOSINGS
        # Two users' sessions may have one id, and must not read as one run that keeps starting again.
        if before and key in self._followed:
            run = replace(run, id=before.id)
        elif holders.get(run.id, key) != key:
            run = replace(run, id="/".join(key)[-MAX_ID_LENGTH:])
        openings = frozenset(m if m.dated else replace(m, at=None) for m in run.moments if m.kind in OPENINGS)
        last_at = run.last_time() or now
        self._known[key] = _Known(run.id, run.state, hash(run), openings, last_at)
        if closed:
            self._followed.pop(key, None)
        elif not before or before.content != hash(run):
            self._followed.pop(key, None)
            self._followed[key] = (last_at if changes.since is None else now) + FOLLOWED_FOR
            holders[run.id] = key
        elif run.state == "open" and key in self._active:
            self._followed.setdefault(key, now)
        if not run.moments or (before and before.content == hash(run)):
            return
        moments = run.moments
        if closed and not before and (last_at < now - OLD_NEWS or not moments[0].dated):
            moments = moments[-1:]
        elif before and before.state != "open" and not closed and run.state == "open" and openings <= before.openings:
            moments = _resumed(moments, before.last_at, now)
        changes.runs.append(replace(run, moments=_shortened(moments)))

    def _forget(self, now: float) -> int:
        """Returns how many unfinished runs had to make room."""
        followed = [(key, until) for key, until in self._followed.items() if until > now or key in self._active]
        open_last = sorted(followed, key=lambda item: self._known[item[0]].state == "open")
        self._followed = dict(open_last[-MAX_RUNS:])
        spare = [key for key in self._known if key not in self._followed and key not in self._active]
        for key in spare[:-MAX_RUNS]:
            del self._known[key]
        if len(self._skipped) > 2 * MAX_RUNS:
            self._skipped &= self._active.keys()
        return sum(self._known[key].state == "open" for key, _ in open_last[:-MAX_RUNS] if key in self._known)


def read_runs(preset: Preset, keys: Sequence[Key], now: float) -> Iterator[tuple[Key, Run | None]]:
    """None for a run whose rows cannot be read."""
    for key, read in preset.read(keys, now):
        try:
            run = read() if 0 < len(key[-1]) <= MAX_ID_LENGTH and "\0" not in key[-1] else None
        except BAD_VALUE:
            run = None
        yield key, run


def is_from_the_future(run: Run, now: float) -> bool:
    return (run.last_time() or 0) > now + FUTURE


def _differing(versions: Versions, before: Versions) -> Iterator[Key]:
    return (key for key, version in versions.items() if version is None or version != before.get(key))


def _resumed(moments: tuple[Moment, ...], stopped_at: float, now: float) -> tuple[Moment, ...]:
    """For a run that is open again, where the rows keep no trace of the change."""
    for index, moment in enumerate(moments):
        if moment.dated and moment.at and moment.at > stopped_at:
            return *moments[:index], Moment("resumed", moment.at - INSTANT, pod=moment.pod), *moments[index:]
    return *moments, Moment("resumed", now, pod=moments[-1].pod)


def _shortened(moments: tuple[Moment, ...]) -> tuple[Moment, ...]:
    """Keeps of a long run's early part only its turns, and the first call of each tool in each."""
    kept: list[Moment] = []
    tools: set[str | None] = set()
    for moment in moments[:-LATEST_MOMENTS]:
        if moment.kind == "started":
            tools.clear()
        if moment.kind != "checkpoint" and (moment.kind != "effect" or moment.tool not in tools):
            kept.append(moment)
        if moment.kind == "effect":
            tools.add(moment.tool)
    return *kept, *moments[-LATEST_MOMENTS:]
