"""Formats one run's verdict and evidence as terminal text, for `explain`."""

from collections.abc import Iterator
from itertools import groupby

from restart_loss.outputs import lesson_text
from restart_loss.outputs.formatting import clock_time, plain, utc
from restart_loss.outputs.models import EvidenceModel, RunDetail, TreeMember
from restart_loss.outputs.terminal import columns, outcome_of, place_of, replay_in_words, tools_of, work_lost_of

_ACTIONS = {"wait": "WAIT", "resubmit": "RESUBMIT", "ask": "ASK A PERSON", "none": "NOTHING TO DO"}
_KINDS = {
    "alive": "found",
    "not_found": "not found",
    "requeued": "put back in its queue",
    "abandoned": "given up",
    "held": "held by its broker",
    "released": "no longer held by its broker",
    "gap": "gap in the log",
    "unreadable": "line not read",
    "death": "PROCESS DIED",
}
MOST_STEPS_IN_A_ROW = 6


def explanation(run: RunDetail) -> str:
    return "\n".join(map(plain, _lines(run)))


def _lines(run: RunDetail) -> Iterator[str]:
    yield f"{run['id']} in {place_of(run)}"
    yield f"{_ACTIONS[run['advice']['action']]}: {run['advice']['message']}"
    yield ""
    yield from columns(_facts(run))
    if run["evidence"]:
        yield from ("", "Evidence (UTC)")
        yield from columns(_evidence(run["evidence"]))
    if len(run["history"]) > 1:
        yield from ("", "Verdicts")
        yield from columns(("", clock_time(v["revised_at"]), outcome_of(v), v["reason"]) for v in run["history"])
    if len(run["tree"]) > 1:
        yield from ("", "Tree")
        yield from columns(_tree_rows(run["tree"], None, 0))
    for lesson in run["lessons"]:
        yield from ("", f"Lesson {lesson['id']} recognised this run in the log: {lesson_text.headline(lesson)}")
        yield from (f"  {line}" for line in lesson_text.details(lesson))


def _facts(run: RunDetail) -> Iterator[tuple[str, str]]:
    verdict, death = run["verdict"], run["death"]
    if verdict is None:
        harm = (
            "harm is suspected, but not proven" if run["suspected_reason"] else "no restart is known to have harmed it"
        )
        yield "Verdict", f"None: {harm}. Its state is `{run['state']}`."
    else:
        timing = " This rests on timing." if verdict["rests_on_timing"] else ""
        yield "Verdict", f"{outcome_of(verdict)}. {verdict['reason']}{timing}"
        yield "Replay", f"{replay_in_words(verdict)}; side effects: {tools_of(verdict)}"
        if verdict["tools_in_flight"]:
            yield "In flight", ", ".join(verdict["tools_in_flight"])
        if lost := work_lost_of(verdict):
            yield "Work lost", lost
        if verdict["due_at"]:
            yield "Due", clock_time(verdict["due_at"])
        if verdict["overdue_at"]:
            when = "if it is not back by" if verdict["outcome"] == "delayed" else "since"
            yield "Overdue", f"{when} {clock_time(verdict['overdue_at'])}"
        if verdict["prevention"]:
            yield "Prevention", verdict["prevention"]
    if run["suspected_reason"]:
        yield "Suspected", run["suspected_reason"]
    if death:
        forced = ", killed because it did not exit in time" if death["forced"] else ""
        yield "Death", f"{death['cause']}{forced}, {clock_time(death['at'])}, pod {death['pod']}"
        if death["detail"]:
            yield "", "; ".join(f"{name.replace('_', ' ')}: {text}" for name, text in death["detail"].items())
    yield "Input", f"kept: {run['advice']['input']}" if run["advice"]["input_kept"] else "no saved copy is known"
    if run["also_in"]:
        yield "Also in", f"{', '.join(map(place_of, run['also_in']))} (choose with --workload and --namespace)"


def _evidence(entries: list[EvidenceModel]) -> Iterator[tuple[str, ...]]:
    for routine, group in groupby(entries, key=lambda entry: entry["kind"] in ("step", "checkpoint")):
        rows = [_evidence_row(entry) for entry in group]
        if routine and len(rows) > MOST_STEPS_IN_A_ROW:
            rows[2:-2] = [("", "...", "", f"{len(rows) - 4} more", "")]
        yield from rows


def _evidence_row(entry: EvidenceModel) -> tuple[str, ...]:
    until = "several times, last at" if entry["kind"] in ("alive", "not_found") else "until"
    details = [
        entry["cause"],
        entry.get("assumed") and "assumed from the order of its worker's jobs",
        entry["tool"],
        entry["idempotency_key"] and f"key {entry['idempotency_key']}",
        entry["step"] is not None and f"step {entry['step']}",
        entry["scope"] == "session" and "in the process only",
        entry["until"] and f"{until} {utc(entry['until']):%H:%M:%S}",
    ]
    kind = _KINDS.get(entry["kind"]) or entry["kind"]
    return (
        "",
        f"{utc(entry['at']):%H:%M:%S}",
        entry["pod"] or "-",
        kind,
        ", ".join(str(detail) for detail in details if detail),
    )


def _tree_rows(tree: list[TreeMember], parent: str | None, depth: int) -> Iterator[tuple[str, ...]]:
    for member in tree:
        if member["parent"] == parent:
            yield "", "  " * depth + member["id"], member["state"], ", ".join(member["tools"])
            yield from _tree_rows(tree, member["id"], depth + 1)
