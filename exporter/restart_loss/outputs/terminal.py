"""Formats deaths and verdicts as terminal text, for `replay`, `report` and `demo`."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import groupby
from typing import cast

from restart_loss.judge.blindness import NO_WORK
from restart_loss.outputs.formatting import clock_time as clock_time
from restart_loss.outputs.formatting import count, utc
from restart_loss.outputs.formatting import plain as plain
from restart_loss.outputs.models import (
    DeathModel,
    ReplayOutput,
    SuspicionModel,
    VerdictModel,
    Watched,
    WatchedWorkload,
    WorkloadModel,
)

WIDEST_PADDING = 64
BEFORE_WATCHING = "Left open before watching began"

_REPLAY = {
    "safe": "safe to run again",
    "unsafe": "NOT safe to run again",
    "unknown": "not known to be safe to run again",
}
_WITHOUT_REPLAY = {"ask": "only after a check", "wait": "not now", "none": "not needed"}


class Listing(Watched):
    """What `report` prints. Its lists can be very long: read them as often as needed, but keep no copy."""

    deaths: Iterable[DeathModel]
    runs: Iterable[VerdictModel]
    suspicions: Iterable[SuspicionModel]


def summary(result: ReplayOutput) -> str:
    return "\n".join(plain(line) for line in _lines(result))


def _lines(result: ReplayOutput) -> Iterator[str]:
    runs_of = _runs_by_death(result)
    for death in result["deaths"]:
        forced = ", forced" if death["forced"] else ""
        worker = f", worker {death['worker']}" if death["worker"] else ""
        yield f"{clock_time(death['at'])}  {death['namespace']}/{death['workload']}: {death['cause']}{forced}"
        yield f"  pod {death['pod']}, container {death['container']}{worker}"
        yield from (f"  {name.replace('_', ' ')}: {value}" for name, value in death["detail"].items())
        for run in runs_of[death["id"]]:
            yield from _run_lines(run)
        yield from (f"  To prevent this: {text}" for text in _preventions(runs_of[death["id"]]))
        if death["suspected"]:
            yield f"  SUSPECTED  {_suspected_runs(death)}"
            yield f"      {death['suspected_reason']}"
        yield ""
    for place, runs in groupby(sorted(runs_of[""], key=place_of), key=place_of):
        yield f"{BEFORE_WATCHING}  {place}"
        yield from (line for run in runs for line in _run_lines(run))
        yield ""
    yield from _blind(result["workloads"])
    outcomes = Counter(run["outcome"] for run in result["runs"])
    counts = [f"{count(outcomes['lost'], 'run')} lost"]
    counts += [
        f"{outcomes[name]} {name}"
        for name in ("stranded", "redone", "pending", "delayed", "survived")
        if outcomes[name]
    ]
    yield f"{count(len(result['deaths']), 'death')}, {', '.join(counts)}.{_suspected_total(result['deaths'])}"


def _runs_by_death(result: ReplayOutput) -> defaultdict[str, list[VerdictModel]]:
    """Under "" are the runs that were left open before watching began."""
    runs_of = defaultdict(list)
    for run in result["runs"]:
        runs_of[run["death"]].append(run)
    return runs_of


def _preventions(runs: Iterable[VerdictModel]) -> list[str]:
    return list(dict.fromkeys(run["prevention"] for run in runs if run["prevention"]))


def _suspected_runs(death: DeathModel) -> str:
    named, others = ", ".join(death["suspected_ids"]), death["suspected"] - len(death["suspected_ids"])
    if not named:
        return _unnamed(others)
    return f"{named}, and {others} more" if others > 0 else named


def _unnamed(runs: int) -> str:
    return f"({count(runs, 'run')}, not named)"


def name_of(run: VerdictModel | SuspicionModel) -> str:
    return run["id"] or _unnamed(cast(SuspicionModel, run)["suspected"])


def _suspected_total(deaths: Iterable[DeathModel]) -> str:
    suspected = sum(death["suspected"] for death in deaths)
    return f" Harm to {count(suspected, 'run')} is suspected." if suspected else ""


def _run_lines(run: VerdictModel) -> Iterator[str]:
    certainty = f" ({run['certainty']})" if run["certainty"] else ""
    timing = " This rests on timing." if run["rests_on_timing"] else ""
    yield f"  {run['outcome'].upper()}{certainty}  {run['id']}"
    yield f"      {run['reason']}{timing}"
    if run["repeated_tools"]:
        yield f"      Repeated: {', '.join(run['repeated_tools'])}."
    action = run["advice"]["action"]
    if run["outcome"] == "lost" and (action == "resubmit" or (action == "ask" and run["replay"] != "safe")):
        called = f": it had called {', '.join(run['tools'])}" if run["tools"] else ""
        keyed = ", always with an idempotency key" if called and run["replay"] == "safe" else ""
        yield f"      It is {_REPLAY[run['replay']]}{called}{keyed}."
    elif run["outcome"] in ("lost", "stranded", "redone", "delayed"):
        yield f"      {run['advice']['message']}"


def report_table(result: Listing) -> Iterator[str]:
    """Yields its lines."""
    return map(plain, _report_lines(result))


def _report_lines(result: Listing) -> Iterator[str]:
    has_rows = any(result["runs"]) or any(result["suspicions"])
    if has_rows:
        yield from _aligned(_rows(result), _widths(_rows(result)))
        yield ""
    if result["workloads"] or has_rows or any(result["deaths"]):  # Otherwise a misspelt name would read as no harm.
        yield totals(result)
    yield from dict.fromkeys(
        f"To prevent this in {place_of(run)}: {run['prevention']}" for run in result["runs"] if run["prevention"]
    )
    yield from _forced_deaths(result)
    yield from blind_spots(result)
    if has_rows:
        yield "For the evidence and what to do: restart-loss explain RUN"


def _rows(result: Listing) -> Iterator[tuple[str, ...]]:
    yield "DIED (UTC)", "WORKLOAD", "CAUSE", "RUN", "OUTCOME", "REPLAY", "SIDE EFFECTS", "ACTION"
    yield from (_row(run, outcome_of(run), replay_of(run) or "-", tools_of(run)) for run in result["runs"])
    yield from (_row(one, "suspected", "-", "-") for one in without_verdict(result["suspicions"], result["runs"]))


def _forced_deaths(result: Listing) -> Iterator[str]:
    forced = Counter(place_of(death) for death in result["deaths"] if death["forced"])
    for place, deaths in sorted(forced.items()):
        yield f"{place} had {count(deaths, 'container')} killed while shutting down: see restart-loss audit {place}"


def _row(run: VerdictModel | SuspicionModel, *cells: str) -> tuple[str, ...]:
    died = f"{utc(run['died_at']):%Y-%m-%d %H:%M:%S}" if run["death"] else "before watching"
    return died, place_of(run), run["cause"], name_of(run), *cells, run["advice"]["action"]


def columns(rows: Iterable[Sequence[str]]) -> list[str]:
    cells = list(rows)
    return list(_aligned(cells, _widths(cells)))


def _widths(rows: Iterable[Sequence[str]]) -> list[int]:
    widths: list[int] = []
    for row in rows:
        widths = [max(width, len(plain(cell))) for width, cell in zip(widths or [0] * len(row), row, strict=True)]
    return [min(width, WIDEST_PADDING) for width in widths]


def _aligned(rows: Iterable[Sequence[str]], widths: list[int]) -> Iterator[str]:
    """Never cuts or wraps a cell, so that an id can be copied whole."""
    for row in rows:
        yield "  ".join(plain(cell).ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip()


def totals(result: Listing) -> str:
    outcomes = Counter(run["outcome"] for run in result["runs"])
    counts = [f"{count(number, 'run')} {outcome}" for outcome, number in sorted(outcomes.items())]
    deaths, suspected = sum(1 for _ in result["deaths"]), _suspected_total(result["deaths"])
    verdicts = ", ".join(counts) or ("no proven harm" if suspected else "no run known to be affected")
    return f"{count(deaths, 'death')}, {verdicts}.{suspected}"


def blind_spots(result: Watched) -> Iterator[str]:
    """Warnings that the report may be incomplete, each with its reason."""
    if not result["watching"]:
        yield "The exporter is not watching yet, so this may be incomplete."
    elif not result["workloads"]:
        yield "No such workload is watched here: check the name and the namespace."
    yield from (f"The source {down['source']} is down. {down['problem']}" for down in result["sources_down"])
    yield from _blind(result["workloads"])


def _blind(workloads: Iterable[WatchedWorkload]) -> Iterator[str]:
    for workload in workloads:
        if workload["blind"] and workload["blind"]["reason"] != NO_WORK:
            yield f"{place_of(workload)} is blind. {workload['blind']['fix']}"


def place_of(item: WorkloadModel) -> str:
    return f"{item['namespace']}/{item['workload']}"


def outcome_of(run: VerdictModel) -> str:
    note = run["certainty"] or (run["suspected_reason"] and "harm suspected") or (run["redelivered"] and "redelivered")
    if run["outcome"] == "delayed" and run["due_at"]:
        note = f"due {utc(run['due_at']):%H:%M} UTC"
    return f"{run['outcome']} ({note})" if note else run["outcome"]


def replay_of(run: VerdictModel) -> str:
    """Empty when a second run is not called for. "safe" invites one, so it goes only with the advice to resubmit."""
    action = run["advice"]["action"]
    return run["replay"] if action == "resubmit" or (action == "ask" and run["replay"] != "safe") else ""


def replay_in_words(run: VerdictModel) -> str:
    return replay_of(run) or _WITHOUT_REPLAY[run["advice"]["action"]]


def without_verdict(suspicions: Iterable[SuspicionModel], runs: Iterable[VerdictModel]) -> Iterator[SuspicionModel]:
    """The suspicions that need a row of their own. The others are shown on their verdict's row."""
    judged: set[int] | None = None  # Hashes, which take a quarter of the memory of the ids.
    for suspicion in suspicions:
        if judged is None:
            judged = {hash((run["death"], run["id"])) for run in runs if run["suspected_reason"]}
        if hash((suspicion["death"], suspicion["id"])) not in judged:
            yield suspicion


def tools_of(run: VerdictModel) -> str:
    return "unknown" if run["tools"] is None else ", ".join(run["tools"]) or "none"


def work_lost_of(run: VerdictModel) -> str:
    lost = run["work_lost"]
    amounts = {"step": lost["steps"], "second": lost["seconds"], "token": lost["tokens"]}
    return ", ".join(count(round(amount), unit) for unit, amount in amounts.items() if amount)
