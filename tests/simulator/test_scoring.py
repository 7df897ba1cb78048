"""The scoring, given answers whose worth is known."""

import re
from dataclasses import replace

import pytest

from benchmarks.simulator import truth
from benchmarks.simulator.incident import simulate
from benchmarks.simulator.report import render, render_details, render_mistakes, targets
from benchmarks.simulator.scoring import Score, Scorer
from tests.programs import ROOT

WORLDS = [simulate(1, index)[0] for index in range(150)]


def verdict(run, death, outcome="lost", **fields):
    usual = {"certainty": "confirmed", "replay": "unknown", "judged_at": death.at + 10}
    return {"id": run, "death": str(id(death)), "outcome": outcome, **usual, **fields}


def fates(world):
    return [(job, fate) for job in world.jobs.values() for fate in job.fates]


def perfect_answer(world):
    deaths = [
        {"id": str(id(d)), "pod": "", "uid": d.container.pod.uid, "cause": d.cause, "forced": d.forced, "at": d.at}
        | {"suspected": 0, "suspected_ids": []}
        for d in world.deaths
    ]
    runs = [verdict(job.id, fate.death, fate.outcome) for job, fate in fates(world) if fate.outcome]
    return {"deaths": deaths, "runs": runs, "withdrawn": []}


def score_of(spoil=lambda world, answer: None):
    total = Score()
    for index, world in enumerate(WORLDS):
        answer = perfect_answer(world)
        spoil(world, answer)
        total.add(Scorer(world, answer, index, 0).score())
    return total


def missed_targets(score):
    return [name for name, *_, met in targets(score) if not met]


def false(score, measure):
    return score.total(measure, None, "reported") - score.total(measure, None, "right")


def test_the_truth_meets_every_target():
    score = score_of()
    assert score.mistakes == []
    assert missed_targets(score) == []


def test_silence_misses_every_target_that_is_a_share():
    score = score_of(lambda world, answer: answer["runs"].clear())
    assert [met for _, target, _, met in targets(score) if target.endswith("%")] == [False] * 10
    missed = [mistake for mistake in score.mistakes if mistake.what == "Loss missed"]
    assert len(missed) == sum(len(truth.lost_runs(world)) for world in WORLDS)


def test_one_kind_of_evidence_cannot_carry_another():
    polled = next(world for world in WORLDS if world.scenario.kind == "polled" and world.deaths)

    def spoil(world, answer):
        if world is polled:
            answer["runs"].append(verdict("invented-1", world.deaths[0]))

    score = score_of(spoil)
    assert missed_targets(score) == [
        "Precision as paged: Access log, ids polled",
        "Falsely `confirmed` where the evidence can tell",
    ]
    assert "| False `confirmed` | no such run was ever issued | 1 |" in render_mistakes(score)
    pages = score.total("page", "polled", "reported")
    assert re.search(rf"ids polled \| {pages} \(1\) \| [\d.]+% \| 99.0%, \*\*missed\*\* \|", render(score))


def test_the_manual_has_the_tables_that_are_printed():
    page = (ROOT / "docs/accuracy.md").read_text()
    tables = re.findall(r"(### .*\n)\n(.*\n)", render(Score()))
    assert len(tables) == 7
    for title, header in tables:
        assert header in page.partition(title)[2].partition("\n#")[0], title


def test_a_loss_reported_twice_is_right_once():
    score = score_of(lambda world, answer: answer["runs"].extend(list(answer["runs"])))
    assert score.total("page", None, "reported") == 2 * score.total("page", None, "right")


def test_a_wrong_cause_counts_against_both_causes():
    def spoil(world, answer):
        for death in answer["deaths"]:
            death["cause"] = death["cause"].replace("drain", "deleted")

    score = score_of(spoil)
    drains = score.total("cause", "drain", "true")
    assert drains > 0
    assert score.total("cause", "drain", "right") == 0
    assert score.total("cause", "deleted", "reported") - score.total("cause", "deleted", "right") == drains
    assert f"| `drain` | {drains} | 0 | - | 0.00% |" in render_details(score)


def test_an_end_is_excused_only_when_no_line_showed_it():
    excused = {True: set(), False: set()}
    for world in WORLDS:
        for job in world.jobs.values():
            if job.removed and not job.fates and job.owner.death:
                why = truth.why_not_lost(world, job.id, job.owner.death)
                excused[any(line.legible for line in job.end_lines)].add(why in truth.UNTELLABLE)
    assert excused == {True: {False}, False: {True, False}}


def test_a_withdrawn_page_is_false_unless_a_caller_got_a_not_found():
    def spoil(world, answer):
        answer["withdrawn"] = [run for run in answer["runs"] if run["outcome"] == "lost"]
        answer["runs"] = []

    told = [truth.told_not_found(world, run) for world in WORLDS for run in truth.lost_runs(world)]
    score = score_of(spoil)
    assert score.total("page", None, "right") == told.count(True) > 0
    assert false(score, "page") == false(score, "withdrawn") == told.count(False) > 0


@pytest.mark.parametrize(("delay", "shown_before", "excused"), [(300, False, 0), (700, False, 1), (700, True, 0)])
def test_only_a_first_late_pickup_is_left_out_and_only_of_its_own_row(delay, shown_before, excused):
    world = next(simulate(1, i)[0] for i, w in enumerate(WORLDS) if w.scenario.kind == "events" and len(fates(w)) > 1)
    (job, fate), (_, other), *_ = fates(world)
    for _, each in fates(world):
        each.outcome, each.not_found, each.picked_up_at = None, False, None
    fate.outcome, fate.picked_up_at = "redone", truth.replaced_at(world, fate.death) + delay
    if shown_before:
        own = fate.death.container
        other.death = replace(fate.death, at=own.started_at - 1000, worker_only=True)
        other.picked_up_at = other.death.at + 700
    answer = perfect_answer(world) | {"withdrawn": [verdict(job.id, fate.death)]}
    score = Scorer(world, answer, 0, 0).score()
    assert (false(score, "page"), false(score, "foreseeable")) == (1, 1 - excused)


def test_safe_is_false_once_an_effect_without_a_key_has_begun():
    def spoil(world, answer):
        for run in answer["runs"]:
            run["replay"] = "safe"

    score = score_of(spoil)
    assert 0 < false(score, "safe") < score.total("safe", "events", "reported")
    assert [name for name in missed_targets(score) if name.startswith("Falsely `safe`")]


def test_a_page_after_six_minutes_misses_its_target():
    def spoil(world, answer):
        for run in answer["runs"]:
            run["judged_at"] += 2000

    assert missed_targets(score_of(spoil)) == ["Open runs paged within 6 minutes of the replacement"]


@pytest.mark.parametrize(("said", "wrong"), [("survived", False), ("resumed", True)])
def test_a_dead_row_may_be_called_survived_but_not_resumed(said, wrong):
    def spoil(world, answer):
        for run in answer["runs"]:
            if run["outcome"] == "stranded" and world.scenario.kind != "events":
                run["outcome"] = said

    assert {mistake.why for mistake in score_of(spoil).mistakes} - {
        "stranded reported as resumed (a log has a gap)"
    } == ({"stranded reported as resumed"} if wrong else set())


def test_suspicions_are_held_against_the_truth():
    def spoil(world, answer):
        answer["runs"].clear()
        for death in answer["deaths"][:1]:
            death["suspected_ids"] = [*truth.lost_runs(world), "invented-1"]

    score = score_of(spoil)
    assert score.total("unpaged", None, "right") == score.total("lost", None, "true")
    assert false(score, "suspicion") == sum(bool(world.deaths) for world in WORLDS)
