"""Follows the jobs that workers have taken from one poll to the next, and reports what changed.

Each report of a run begins with the moment at which it was taken, which names its pod. The judge reads the rest so:

- `held` or `released` follows at once, and again every 30 s while the store shows the job.
- One of those with `until` says that the worker went silent between the two times.
- An end with `until` came between the two times. `ended` says that the job is gone, and nothing shows how.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from restart_loss.evidence import MAX_ID_LENGTH
from restart_loss.judge.policy import ABANDONED_AFTER
from restart_loss.sources.bounded_dict import BoundedDict
from restart_loss.sources.stores.backend import Changes
from restart_loss.sources.stores.redis.client import Client, Reading
from restart_loss.sources.stores.redis.layouts.base import MAX_JOBS, UNREADABLE, Fate, Job, Layout, PollState, Span
from restart_loss.sources.stores.runs import INSTANT, Moment, Run, State, in_order

SHOWN_EVERY = 30.0
LATEST_RELEASE = 10.0  # After the poll before. The judge takes a much later one for the broker's own doing.
MAX_NAME_LENGTH = 200

Key = tuple[str, str]  # The layout's name, and the job's key.


@dataclass(frozen=True)
class _Followed:
    job: Job
    run: str
    seen_at: float  # When the store last listed it.
    shown_at: float  # When that was last reported.
    put_back: bool = False


class Tracker:
    def __init__(self, open_before: Sequence[str]) -> None:
        self._open_before = set(open_before)
        self._followed: dict[Key, _Followed] = {}
        self._unreadable: dict[str, set[str]] = {}
        self._gone: BoundedDict[Key, _Followed] = BoundedDict(MAX_JOBS)  # Those whose end is not known.
        self._given_up: BoundedDict[str, Key] = BoundedDict(MAX_JOBS)  # By run.
        self._since: float | None = None

    def poll(self, client: Client, layouts: list[Layout], now: float, *, all_found: bool) -> Changes:
        """`all_found` is False while the search for queues goes on."""
        listed: dict[Key, Job] = {}
        fates: dict[Key, Fate] = {}
        unreadable = {layout.name: self._read(client, layout, now, listed, fates) for layout in layouts}
        # Nothing has changed so far, so a poll that fails leaves its changes for the next.
        changes = Changes("+".join(layout.name for layout in layouts), False, self._since)
        changes.shows_running = any(layout.shows_running for layout in layouts)
        changes.bad = sum(len(keys - self._unreadable.get(name, set())) for name, keys in unreadable.items())
        left = {key: self._followed[key] for key in fates}
        for key, fate in fates.items():
            changes.runs += self._apply_fate(key, fate, listed.get(key), now)
        owners = {followed.run: key for key, followed in self._followed.items()}
        for key, job in sorted(listed.items(), key=lambda item: (item[1].taken_at or 0, item[0])):
            if key in self._followed:
                changes.runs += self._still_listed(key, job, now)
            else:
                run = left[key].run if key in left else self._name(key, job, owners)
                changes.runs += self._taken(key, job, run, now, left.get(key))
        for key in list(self._followed)[: -2 * MAX_JOBS]:
            changes.runs += self._apply_fate(key, Fate("ended"), None, now)
            changes.unfollowed += 1
        self._open_before.difference_update(owners)
        if all_found:
            # The exporter stopped while these were open, and what became of them since is not known.
            changes.runs += (Run(run, "finished", (Moment("ended", now),)) for run in sorted(self._open_before))
            self._open_before.clear()
        self._unreadable, self._since = unreadable, now
        return changes

    def _read(
        self, client: Client, layout: Layout, now: float, listed: dict[Key, Job], fates: dict[Key, Fate]
    ) -> set[str]:
        """Adds the layout's jobs and the fates of those that left. Returns the keys that cannot be read."""
        followed = {key: one for (name, key), one in self._followed.items() if name == layout.name}
        known = {key: one.job for key, one in followed.items()}
        poll = PollState(client, now, self._since, known, self._unreadable.get(layout.name, set()))
        jobs = {}
        for job in sorted(layout.jobs(poll), key=lambda job: job.taken_at or 0):
            if not _is_usable(job):
                poll.unreadable.add(job.key)
            elif layout.wants(job.queue):
                jobs[job.key] = job
        left = [job for key, job in known.items() if key not in jobs or jobs[key].delivery != job.delivery]

        def fate(job: Job) -> Reading[Fate]:
            try:
                return (yield from layout.fate(poll, job, jobs.get(job.key), followed[job.key].put_back))
            except UNREADABLE:
                return Fate("ended")

        layout.prepare_fates(poll, left)
        fates.update(zip(((layout.name, job.key) for job in left), client.read_all(map(fate, left)), strict=True))
        listed.update(((layout.name, key), job) for key, job in jobs.items())
        return poll.unreadable

    def _name(self, key: Key, job: Job, owners: dict[str, Key]) -> str:
        """Logs give the bare id. BullMQ counts ids for each queue, so the second job with one id is QUEUE:ID."""
        owner = owners.get(job.id) or self._given_up.get(job.id) or key
        other = self._followed[owner].job if owner in self._followed else None
        is_same_job = owner == key or (other and (other.root, other.queue) == (job.root, job.queue))
        qualified = f"{job.queue}:{job.id}"[-MAX_ID_LENGTH:]
        run = job.id if is_same_job and qualified not in self._open_before else qualified
        owners[run] = key
        return run

    def _taken(self, key: Key, job: Job, run: str, now: float, before: _Followed | None) -> Iterator[Run]:
        gone = self._gone.pop(key, None)
        if job.taken_at is not None:
            # It must come after an end that has been reported, though a worker's clock may be slow or rounded down.
            ended = gone or (before if before and before.put_back else None)
            job = replace(job, taken_at=max(min(job.taken_at, now), ended.seen_at + INSTANT if ended else 0))
        if gone:
            if gone.job.delivery == job.delivery:
                job = replace(job, taken_at=job.taken_at and now)  # The same delivery is back, as after a restore.
            elif job.host and job.failures == gone.job.failures:
                # Another worker has it, and it has not failed, so its own had put it back.
                yield _report(gone, "open", Moment("requeued", gone.seen_at - INSTANT, until=job.taken_at))
        followed = self._followed[key] = _Followed(job, run, now, now)
        # A job that is first seen long after it was taken has also been shown to be there now.
        shown = [_hold(job, now)] if job.taken_at is None or job.taken_at < now - SHOWN_EVERY else []
        yield _report(followed, "open", *_silence(job, job.stopped), *shown)

    def _still_listed(self, key: Key, job: Job, now: float) -> Iterator[Run]:
        before = self._followed[key]
        job = replace(job, taken_at=before.job.taken_at)
        moments = _silence(job, job.stopped) if job.stopped != before.job.stopped else []
        if due := job.taken_at is not None and now >= before.shown_at + SHOWN_EVERY:
            moments.append(_hold(job, now))
        followed = self._followed[key] = _Followed(
            job, before.run, now, now if due else before.shown_at, before.put_back
        )
        if moments:
            yield _report(followed, "open", *moments)

    def _apply_fate(self, key: Key, fate: Fate, again: Job | None, now: float) -> Iterator[Run]:
        followed = self._followed[key]
        job, since = followed.job, followed.seen_at
        moments = _silence(job, fate.stopped) if not job.stopped else []
        until = max(min(again.taken_at or now, now), since) if again else now
        if fate.began_again_at is not None:
            moments.append(Moment("started", min(fate.began_again_at, now)))
        if fate.end == "released":
            moments.append(Moment("released", min(now, (self._since or now) + LATEST_RELEASE)))
        elif fate.end and (fate.at or fate.began_again_at or fate.end == "abandoned"):
            moments.append(Moment(fate.end, min(fate.at or now, now)))
        elif fate.end and not (fate.end == "requeued" and followed.put_back):
            # As early as it can be, so that no death in between is blamed. It must also come before the next start.
            at = min(since, (again.taken_at or now) - 2 * INSTANT) if again else since
            moments.append(Moment(fate.end, at, until=until))
        waits = fate.end is None or (fate.end == "requeued" and job.begun)
        if waits and not again and now < since + ABANDONED_AFTER:
            job = replace(job, stopped=job.stopped or fate.stopped)
            self._followed[key] = replace(followed, job=job, put_back=followed.put_back or fate.end == "requeued")
        else:
            del self._followed[key]
            if fate.end == "ended":
                self._gone.put(key, followed)
            elif fate.end == "abandoned":
                self._given_up.put(followed.run, key)
        if moments:
            yield _report(followed, "open" if waits else "finished" if fate.end == "finished" else "failed", *moments)


def _report(followed: _Followed, state: State, *moments: Moment) -> Run:
    job = followed.job
    if job.taken_at is not None:
        pod = job.host and job.host.partition(".")[0]  # A pod's host name may have a domain.
        moments = (
            Moment("started" if job.begun else "queued", job.taken_at, pod=pod),
            _hold(job, job.taken_at),
            *moments,
        )
    return Run(followed.run, state, in_order(moments), workflow=job.workflow and job.workflow[:MAX_NAME_LENGTH])


def _hold(job: Job, at: float, until: float | None = None) -> Moment:
    return Moment("held", at, until=until, due_at=job.due_at) if job.held else Moment("released", at, until=until)


def _silence(job: Job, stopped: Span | None) -> list[Moment]:
    return [_hold(job, *stopped)] if stopped else []


def _is_usable(job: Job) -> bool:
    times = (time for time in (job.taken_at, job.due_at, *(job.stopped or ())) if time is not None)
    names = (job.id, job.queue, job.host or "", job.workflow or "")
    return 0 < len(job.id) <= MAX_ID_LENGTH and all(map(str.isprintable, names)) and all(0 < t < 1e11 for t in times)
