"""Forgets old evidence, so that memory and the ledger stay bounded. No counter falls by it."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from math import inf

from restart_loss.docket.file import CaseFile
from restart_loss.evidence import (
    Carry,
    Counter,
    Death,
    Fact,
    Gap,
    Hint,
    Memo,
    Outage,
    Replicas,
    Rollout,
    Sighting,
    Tally,
    Verdict,
    Workload,
)
from restart_loss.judge.history import nature_of, standing_after
from restart_loss.judge.inquiry import Inquiry
from restart_loss.judge.policy import ABANDONED_AFTER, HOUR

MAX_DEATHS = 2000
MAX_VERDICTS = 50_000
MAX_ACCEPTED = 10_000
IDLE_IDS_KEPT = 24 * HOUR

# The order in which runs make room.
STRANGER, CLOSED, JUDGED, IDLE_ID, OPEN = range(5)


def sweep(file: CaseFile, inquiry: Inquiry, retention: float) -> None:
    case, now = file.case, inquiry.now
    # Rules about not-founds look an hour back from a death, for as long as that death is open.
    needed_since = min((death.began_at for death in inquiry.open_deaths.values()), default=now) - HOUR - 60
    old = min(max(now - retention, _overflow(file)), needed_since)
    _carry(file, [t for t in case.facts(Tally) if t.at < (needed_since if t.counter == "not_founds" else old)])
    _forget(file, _expired(file, old, needed_since))
    for run, sightings in list(case.runs.items()):
        last = max(seen.last for seen in sightings) if sightings[-1].at < needed_since else inf
        if last >= needed_since or run in file.pending:
            continue
        rank = rank_of(file, run)
        if rank in (STRANGER, CLOSED) or last < (max(old, now - IDLE_IDS_KEPT) if rank == IDLE_ID else old):
            file.forget_run(run)
    file.traits_noted.clear()


def trim_accepted(file: CaseFile) -> None:
    """Too few accepted jobs only make an inference less likely, so the oldest can go unannounced."""
    accepted = sorted((s for s in file.case.facts(Sighting) if s.kind == "accepted"), key=lambda seen: seen.at)
    _forget(file, accepted[: -MAX_ACCEPTED // 2])


def rank_of(file: CaseFile, run: str) -> int:
    case = file.case
    if run in case.verdicts_on or (run in case.parent and case.root(run) in case.verdicts_on):
        return JUDGED
    if run in case.strangers:
        return STRANGER
    # A finished child's effects still decide whether its root is safe to run again.
    if all(standing_after(case.runs[member]).closing for member in {run, case.root(run)} if member in case.runs):
        return CLOSED
    return OPEN if nature_of(case.runs[run]) == "work" else IDLE_ID


def _overflow(file: CaseFile) -> float:
    deaths = sorted(death.at for death in file.case.facts(Death))
    verdicts = sorted(verdict.died_at for verdict in file.case.facts(Verdict))
    return max(deaths[:-MAX_DEATHS][-1:] + verdicts[:-MAX_VERDICTS][-1:], default=-inf)


def _expired(file: CaseFile, old: float, needed_since: float) -> Iterator[Fact]:
    case = file.case
    yield from (death for death in case.facts(Death) if death.at < old)
    for process in case.processes.values():
        end = case.end_of(process.id)
        if end is not None and end < (old if process.id in case.deaths_in else needed_since):
            yield process
    yield from (verdict for verdict in case.facts(Verdict) if verdict.died_at < old)
    yield from (seen for seen in case.facts(Sighting) if seen.at < needed_since)
    yield from (outage for outage in case.facts(Outage) if outage.until < needed_since - ABANDONED_AFTER)
    yield from (rollout for rollout in case.facts(Rollout) if rollout.at < old)
    yield from (gap for gap in case.facts(Gap) if gap.until < old)
    newest = {wish.workload: wish for wish in sorted(case.facts(Replicas), key=lambda wish: wish.at)}
    for wish in case.facts(Replicas):
        superseded = wish is not newest[wish.workload] and newest[wish.workload].at < needed_since
        if (wish.at < old or superseded) and (wish is not newest[wish.workload] or not case.processes):
            yield wish
    for hint in case.facts(Hint):
        short_lived = hint.kind == "not_founds_shed" or bool(hint.process)
        if hint.process not in case.processes and hint.until < (needed_since if short_lived else old):
            yield hint
    for memo in case.facts(Memo):
        if memo.process not in case.processes and memo.at < (needed_since if memo.process else old):
            yield memo


def _forget(file: CaseFile, facts: Iterable[Fact]) -> None:
    for fact in list(facts):
        file.forget(fact)


def _carry(file: CaseFile, tallies: list[Tally]) -> None:
    by_counter: defaultdict[tuple[Workload, Counter], list[Tally]] = defaultdict(list)
    for tally in tallies:
        by_counter[tally.workload, tally.counter].append(tally)
        file.forget(tally)
    for (workload, counter), folded in by_counter.items():
        carry = file.case.fact(Carry, workload, counter)
        counts = dict(carry.counts) if carry else {}
        for tally in folded:
            counts[tally.labels] = counts.get(tally.labels, 0) + tally.amount
        file.keep(Carry(workload, max(tally.at for tally in folded), counter, tuple(sorted(counts.items()))))
