"""Deaths and verdicts for a person at a terminal."""

from collections.abc import Iterator
from datetime import UTC, datetime

from restart_loss.outputs.shapes import Json

_REPLAY = {
    "safe": "safe to run again",
    "unsafe": "NOT safe to run again",
    "unknown": "not known to be safe to run again",
}


def plain(text: object) -> str:
    """Users' text, with whatever a terminal would act on spelt out."""
    return "".join(c if c.isprintable() else c.encode("unicode_escape").decode() for c in str(text))


def clock_time(epoch: float) -> str:
    return datetime.fromtimestamp(epoch, UTC).strftime("%Y-%m-%d %H:%M:%S UTC")


def summary(result: Json) -> str:
    """Takes what `replay --json` prints."""
    return "\n".join(plain(line) for line in _lines(result))


def _lines(result: Json) -> Iterator[str]:
    runs_of: dict[str, list[Json]] = {}
    for run in result["runs"]:
        runs_of.setdefault(run["death"], []).append(run)
    for death in result["deaths"]:
        forced = ", forced" if death["forced"] else ""
        worker = f", worker {death['worker']}" if death["worker"] else ""
        yield f"{clock_time(death['at'])}  {death['namespace']}/{death['workload']}: {death['cause']}{forced}"
        yield f"  pod {death['pod']}, container {death['container']}{worker}"
        yield from (f"  {name.replace('_', ' ')}: {value}" for name, value in death["detail"].items())
        for run in runs_of.get(death["id"], ()):
            yield from _run_lines(run)
        yield ""
    for workload in result["workloads"]:
        if workload["blind"]:
            yield f"{workload['namespace']}/{workload['workload']} is blind. {workload['blind']['fix']}"
    lost = sum(run["outcome"] == "lost" for run in result["runs"])
    yield f"{_count(len(result['deaths']), 'death')}, {_count(lost, 'run')} lost."


def _run_lines(run: Json) -> Iterator[str]:
    certainty = f" ({run['certainty']})" if run["certainty"] else ""
    timing = " This rests on timing." if run["rests_on_timing"] else ""
    yield f"  {run['outcome'].upper()}{certainty}  {run['id']}"
    yield f"      {run['reason']}{timing}"
    if run["repeated_tools"]:
        yield f"      Repeated: {', '.join(run['repeated_tools'])}."
    if run["outcome"] in ("lost", "stranded"):
        called = f": it had called {', '.join(run['tools'])}" if run["tools"] else ""
        yield f"      It is {_REPLAY[run['replay']]}{called}."


def _count(number: int, noun: str) -> str:
    return f"{number} {noun}{'' if number == 1 else 's'}"
