"""Holds what `replay` reported against the truth of one world."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from math import inf

from benchmarks.simulator import truth
from benchmarks.simulator.world import Death, Json, World

OTHER_OUTCOMES = ("stranded", "resumed", "redone")
PRODUCT = "restart-loss"
RULES: dict[str, Callable[[World], bool]] = {
    "Restarts increased": truth.restart_counted,
    "A restart and a rise in 404s": lambda world: truth.restart_counted(world) and truth.not_founds_rose(world),
    "The same, counting replaced pods too": lambda world: truth.container_ended(world) and truth.not_founds_rose(world),
}


@dataclass(frozen=True)
class Mistake:
    what: str
    why: str
    kind: str
    subject: str  # A run or a pod.
    index: int
    records: int


@dataclass
class Score:
    """Counts are keyed by a measure, the group that it is about, and `true`, `reported` or `right`."""

    incidents: int = 0
    counts: Counter[tuple[str, str, str]] = field(default_factory=Counter)
    mistakes: list[Mistake] = field(default_factory=list)

    def add(self, other: "Score") -> None:
        self.incidents += other.incidents
        self.counts.update(other.counts)
        self.mistakes += other.mistakes

    def count(self, measure: str, group: str, *, true: bool, reported: bool) -> None:
        for column, holds in (("true", true), ("reported", reported), ("right", true and reported)):
            self.counts[measure, group, column] += holds

    def total(self, measure: str, group: str | None, column: str) -> int:
        """Over every group when `group` is None."""
        return sum(n for (m, g, c), n in self.counts.items() if (m, c) == (measure, column) and group in (g, None))


class Scorer:
    def __init__(self, world: World, result: Json, index: int, records: int) -> None:
        self._world, self._result = world, result
        self._incident = (index, records)
        self._score = Score(incidents=1)
        self._deaths: dict[str, Death] = {}  # By the reported id.

    def score(self) -> Score:
        self._score_deaths()
        self._score_losses()
        self._score_other_outcomes()
        return self._score

    def _score_deaths(self) -> None:
        unmatched = list(self._world.deaths)
        for reported in sorted(self._result["deaths"], key=lambda death: death["at"]):
            death = next((each for each in unmatched if each.container.pod.uid == reported["uid"]), None)
            right = death is not None and death.cause == reported["cause"]
            self._score.count("cause", reported["cause"], true=right, reported=True)
            if death is None:
                self._note("Death invented", f"reported as {reported['cause']}", reported["pod"])
                continue
            unmatched.remove(death)
            self._deaths[reported["id"]] = death
            self._score.count("forced", "", true=death.forced, reported=reported["forced"])
            if death.forced != reported["forced"]:
                self._note("Wrong `forced`", f"it was {death.forced} for {death.cause}", reported["pod"])
            if not right:
                self._score.count("cause", death.cause, true=True, reported=False)
                self._note("Wrong cause", f"{death.cause} reported as {reported['cause']}", reported["pod"])
        for death in unmatched:
            self._score.count("cause", death.cause, true=True, reported=False)
            self._note("Death missed", death.cause + _gap_note(self._world, death), death.container.pod.name)

    def _score_losses(self) -> None:
        world, score, kind = self._world, self._score, self._world.scenario.kind
        lost = truth.lost_runs(world)
        verdicts = [verdict for verdict in self._result["runs"] if verdict["outcome"] == "lost"]
        found: set[str] = set()
        for verdict in verdicts:
            run, certainty, blamed = verdict["id"], verdict["certainty"], self._deaths.get(verdict["death"])
            right = run in lost and run not in found
            score.count("lost", kind, true=right, reported=True)
            score.count(certainty, kind, true=right, reported=True)
            if not right:
                why = "it was reported twice" if run in found else truth.why_not_lost(world, run, blamed)
                self._note(f"False `{certainty}`", why, run)
                if certainty == "confirmed":
                    score.count(
                        "untellable" if why in truth.UNTELLABLE else "tellable", kind, true=False, reported=True
                    )
                continue
            found.add(run)
            score.count("blame", kind, true=blamed is lost[run], reported=True)
            if blamed is not lost[run]:
                self._note("Wrong death blamed", f"another death by {lost[run].cause}", run)
        for run, death in lost.items():
            score.count("left", kind, true=(world.jobs[run].left_at or inf) < death.began_at, reported=False)
            if not truth.in_gap(world, death):
                score.count("outside_gap", kind, true=True, reported=run in found)
            if run not in found:
                score.count("lost", kind, true=True, reported=False)
                self._note("Loss missed", truth.why_missed(world, run, death), run)
        # The counter never goes down, so what it holds beyond the final verdicts paged and was then revised.
        paged = sum(workload["verdicts"].get("lost", 0) for workload in self._result["workloads"])
        for _ in range(paged - len(verdicts)):
            score.count("withdrawn", kind, true=False, reported=True)
            self._note("`lost` withdrawn", truth.why_withdrawn(world), "")
        score.count("incident", PRODUCT, true=bool(lost), reported=bool(verdicts))
        for name, fires in RULES.items():
            score.count("incident", name, true=bool(lost), reported=fires(world))

    def _score_other_outcomes(self) -> None:
        world = self._world
        true = {(job.id, fate.death): fate.outcome for job in world.jobs.values() for fate in job.fates}
        reported = {(each["id"], self._deaths.get(each["death"])): each["outcome"] for each in self._result["runs"]}
        for run, death in dict.fromkeys([*reported, *true]):
            was, said = true.get((run, death)) if death else None, reported.get((run, death))
            # Without event lines, "resumed" says only that the state survived, which is true of shared state.
            if said == "resumed" and world.scenario.shared_state and world.scenario.kind != "events":
                continue
            for outcome in OTHER_OUTCOMES:
                self._score.count("outcome", outcome, true=was == outcome, reported=said == outcome)
            if was != said and {was, said} & {*OTHER_OUTCOMES, "pending"}:
                gap = _gap_note(world, death)
                self._note("Wrong outcome", f"{was or 'no harm'} reported as {said or 'nothing'}{gap}", run)

    def _note(self, what: str, why: str, subject: str) -> None:
        self._score.mistakes.append(Mistake(what, why, self._world.scenario.kind, subject, *self._incident))


def _gap_note(world: World, death: Death | None) -> str:
    return " (a log has a gap)" if death and truth.in_gap(world, death) else ""
