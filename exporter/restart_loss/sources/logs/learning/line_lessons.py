"""Finds the values that behave like run ids: one kind of line opens them, and others nearly always close them."""

from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Container, Iterator, Sequence
from math import inf

from restart_loss.evidence import LearnedLine, Lesson, RunEventKind
from restart_loss.judge import bursts, open_too_long
from restart_loss.sources.logs.learning.findings import Finding
from restart_loss.sources.logs.learning.line_kinds import LineKind, as_pattern, best_match, kinds_of
from restart_loss.sources.logs.learning.line_roles import begins_work, roles_after_a_start
from restart_loss.sources.logs.learning.observations import Observations
from restart_loss.sources.logs.learning.start_lines import Attempt, End, History, StartLine
from restart_loss.sources.logs.learning.vocabulary import name_of, noun_of, verbs_at

_CLOSERS = ("finished", "failed", "cancelled", "requeued")


def job_lines_in(seen: Observations, known: Sequence[Lesson]) -> Iterator[Finding]:
    known_lines = [line for lesson in known for line in lesson.lines]
    every = [sorted(each, key=lambda m: m.at) for key, each in seen.mentions.items() if key not in seen.request_ids]
    slots = {m.wording.slot for each in every if len({m.wording for m in each}) > 1 for m in each}
    slots |= {line.slot for line in known_lines}
    every = [each for each in every if each[0].wording.slot in slots]
    kinds = kinds_of(every)
    histories = [history for each in every if (history := [(kinds[m.wording], m) for m in each if m.wording in kinds])]
    openers, queued = _openers(histories, known_lines)
    findings = []
    for slot in sorted({opener.first.slot for opener in openers}):
        own = [opener for opener in openers if opener.first.slot == slot]
        attempts = [attempt for history in histories for attempt in _attempts(history, own, queued)]
        longest = max((lesson.longest for lesson in known if lesson.name == slot), default=0.0)
        waits = [kind for kind, opener in queued.items() if opener in own]
        findings.append(finding := _finding(seen, slot, attempts, waits, known_lines, longest))
        if _starts_are_missing(histories, attempts, finding):
            finding.state = "dropped"
        finding.lines += tuple(_line(seen, kind, "not_found", 2) for kind in _refusals(histories, own, attempts))
    yield from _without_overlaps(findings)


def _openers(histories: list[History], known: list[LearnedLine]) -> tuple[list[LineKind], dict[LineKind, LineKind]]:
    """Returns the kinds of line that start a run, and those that queue one, each with the start that follows it."""
    present = Counter(kind for history in histories for kind in dict(history))
    led: defaultdict[LineKind, list[History]] = defaultdict(list)
    for history in histories:
        led[history[0][0]].append(history)
    openers = [kind for kind in present if (line := best_match(known, kind.first)) and line.event == "started"]
    queued = {}
    for kind, own in led.items():
        followed = [history for history in own if len(dict(history)) > 1]
        if not followed or len(own) < 0.6 * present[kind] or kind.first.verb not in (None, "start", "queue", "take"):
            continue
        starts = Counter(
            next((k for k, _ in history if k is not kind and begins_work(k)), None) for history in followed
        )
        if kind.first.verb in ("queue", "take") and 2 * starts[None] <= len(followed):
            queued[kind] = max((start for start in starts if start), key=starts.__getitem__)
            openers += (start for start in starts if start)
        else:
            openers.append(kind)
    return [opener for opener in dict.fromkeys(openers) if opener not in queued and _may_be_work(opener)], queued


def _starts_are_missing(histories: list[History], attempts: list[Attempt], finding: Finding) -> bool:
    """A logger that samples its lines gives ends with no start, and so starts with no end too."""
    ends = [attempt.end.kind for attempt in attempts if attempt.end and attempt.end.role == "finished"]
    watched_from: dict[str, float] = {}
    for attempt in attempts:
        process = attempt.start.sink.process
        watched_from[process] = max(min(attempt.start.at, watched_from.get(process, inf)), finding.complete_since or 0)
    limit, finishers = open_too_long.usual_limit(finding.longest), set(ends)
    firsts = (history[0] for history in histories)
    strays = sum(kind in finishers and m.at > watched_from.get(m.sink.process, inf) + limit for kind, m in firsts)
    return strays >= max(3, 0.3 * len(ends))


def _refusals(histories: list[History], openers: list[LineKind], attempts: list[Attempt]) -> Iterator[LineKind]:
    """Finds "no such job" in any language: it is repeated, and only for ids that the process never started."""
    slot, own = openers[0].first.slot, {kind for attempt in attempts for kind, _ in attempt.later}
    repeated: Counter[LineKind] = Counter()
    for history in histories:
        kind, last = history[-1]
        own.update(other for other, _ in history if other is not kind)
        if len(history) > 1 and history[-2][0] is kind and history[-2][1].sink is last.sink:
            has_worked = sum(attempt.end is not None and attempt.start.sink is last.sink for attempt in attempts) >= 2
            follows_a_start = history[0][0] in openers or (kind.first.slot == slot and not slot.startswith("#"))
            repeated[kind] += has_worked and follows_a_start
    unworded = (kind for kind, ids in repeated.items() if ids >= 2 and kind.first.verb is None)
    return (kind for kind in unworded if kind not in own and kind not in openers and not begins_work(kind))


def _may_be_work(opener: LineKind) -> bool:
    nouns = {noun_of(word) for word in opener.words}
    words = opener.in_order
    # "Starting watcher" starts something that is meant to last.
    starts_an_actor = any(noun_of(word) == "actor" for at in verbs_at(words) for word in words[at + 1 : at + 2])
    return "job" in nouns or not ("resource" in nouns or starts_an_actor)


def _attempts(history: History, openers: list[LineKind], queued: Container[LineKind]) -> list[Attempt]:
    attempts: list[Attempt] = []
    for kind, mention in history:
        here = attempts and attempts[-1].start.sink is mention.sink
        if kind in openers:
            if here:
                attempts[-1].retried = True
            first, said = history[0]
            attempts.append(
                Attempt(kind, mention, first in openers or first in queued or said.sink is not mention.sink)
            )
        elif here:
            attempts[-1].later.append((kind, mention))
    return attempts


def _finding(
    seen: Observations,
    slot: str,
    attempts: list[Attempt],
    queued: list[LineKind],
    known: list[LearnedLine],
    longest: float,
) -> Finding:
    roles = roles_after_a_start([([k for k, _ in a.later], a.retried) for a in attempts], known)
    for attempt in attempts:
        attempt.end = next((End(k, roles[k], m.at) for k, m in attempt.later if roles[k] in _CLOSERS), None)
    longest = max([longest, *(attempt.end.at - attempt.start.at for attempt in attempts if attempt.end)])
    polled = {run for ids in seen.answers.values() for run in ids}
    openers = dict.fromkeys(attempt.opener for attempt in attempts)
    learned = {kind for kind in openers if (line := best_match(known, kind.first)) and line.event == "started"}
    _mark_open_runs(seen, slot, attempts, learned, longest)
    tried = [StartLine(kind, [a for a in attempts if a.opener is kind], polled) for kind in openers]
    starts = [one for one in tried if (one.is_likely or one.kind in learned) and not one.is_contradicted]
    main = max(starts, key=lambda one: (len(one.ends), one.signs), default=None)
    # The other start lines share the main one's certainty, so they must not be weaker.
    starts = [one for one in starts if main and (one.kind in learned or one.signs >= main.signs)]
    kept = [attempt for one in starts for attempt in one.attempts]
    counts = Counter(kind for attempt in attempts for kind in (attempt.opener, *dict(attempt.later)))
    roles = {kind: roles[kind] for attempt in kept for kind, _ in attempt.later} | dict.fromkeys(learned)
    roles.update((kind, "queued") for kind in queued)
    roles.update((one.kind, "started") for one in starts)
    return Finding(
        "lines",
        slot,
        ("unsure" if main.is_likely else None) if main else "dropped" if learned else None,
        began=[attempt.start.at for attempt in kept],
        fitting=sum(len(one.ends) for one in starts),
        misfits=sum(one.left_open for one in starts or tried),
        backlog=sum(attempt.in_backlog for attempt in kept),
        known_words=main is not None and main.signs >= 2,
        lines=tuple(_line(seen, kind, role, counts[kind] or len(kept)) for kind, role in reversed(roles.items())),
        longest=longest,
        complete_since=seen.complete_since(slot),
        sure_from=main.sure_from if main else None,
    )


def _mark_open_runs(
    seen: Observations, slot: str, attempts: list[Attempt], learned: Container[LineKind], longest: float
) -> None:
    """Marks the runs that got no end though their process lived on, and those that may well be running."""
    by_process: defaultdict[str, list[Attempt]] = defaultdict(list)
    for attempt in attempts:
        by_process[attempt.start.sink.process].append(attempt)
    for process, own in by_process.items():
        closed = sorted(attempt.start.at for attempt in own if attempt.end)
        still_open = [attempt for attempt in own if not (attempt.end or attempt.retried)]
        latest = max(attempt.end.at if attempt.end else attempt.start.at for attempt in own)
        late = open_too_long.among({a.start.value: a.start.at for a in still_open}, closed, longest, latest)
        # Runs that began after an open one do not count, since that one may never end.
        in_a_row = bisect_left(closed, min((a.start.at for a in still_open), default=inf))
        seen.records.put((process, slot), record := max(in_a_row, seen.records.get((process, slot), 0)))
        is_clean = record >= bursts.CLEAN_RECORD
        of_a_lesson = {a.start.value: a.start.at for a in still_open if a.opener in learned and (record or closed)}
        in_bursts = {
            run for each in bursts.among(of_a_lesson, closed, longest, has_clean_record=is_clean) for run in each
        }
        for attempt in still_open:
            run = attempt.start.value
            attempt.left_open = run in late and run not in in_bursts
            attempt.in_backlog = run in in_bursts or (is_clean and run in of_a_lesson)


def _line(seen: Observations, kind: LineKind, role: RunEventKind | None, count: int) -> LearnedLine:
    first, example = kind.first, seen.examples.get(kind.first)
    text, pattern = (example[0], as_pattern(kind.in_order, first.label, *example)) if example else ("", "")
    return LearnedLine(role, first.slot, kind.in_order, first.verb, kind.lead, first.label, count, text, pattern)


def _without_overlaps(findings: list[Finding]) -> Iterator[Finding]:
    """A line that starts a job may also hold its customer, its file or its first part. Only one of them is the run."""
    taken: set[tuple[str, ...]] = set()

    def rank(finding: Finding) -> tuple[int, bool, bool, float, int]:
        label = next((line.label for line in finding.lines if line.event == "started"), "")
        is_job = {"job": 1, "party": -1}.get(noun_of(finding.name) or "", 0)
        return is_job, finding.name in ("job", "task"), name_of(label)[1], round(finding.longest), finding.fitting

    for finding in sorted(findings, key=rank, reverse=True):
        starts = {line.words for line in finding.lines if line.event == "started"}
        if starts and starts <= taken:
            finding.state = "dropped"
        elif finding.state == "unsure":
            taken.update(line.words for line in finding.lines)
        yield finding
