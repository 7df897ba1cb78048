"""The scoring, given answers whose worth is known."""

from benchmarks.simulator import truth
from benchmarks.simulator.incident import simulate
from benchmarks.simulator.report import render, targets
from benchmarks.simulator.scoring import Score, Scorer

WORLDS = [simulate(1, index)[0] for index in range(150)]


def perfect_answer(world):
    deaths = [
        {"id": str(id(d)), "pod": "", "uid": d.container.pod.uid, "cause": d.cause, "forced": d.forced, "at": d.at}
        for d in world.deaths
    ]
    runs = [
        {"id": job.id, "death": str(id(fate.death)), "outcome": fate.outcome, "certainty": "confirmed"}
        for job in world.jobs.values()
        for fate in job.fates
        if fate.outcome
    ]
    return {"deaths": deaths, "runs": runs, "workloads": []}


def score_of(spoil=lambda world, answer: None):
    total = Score()
    for index, world in enumerate(WORLDS):
        answer = perfect_answer(world)
        spoil(world, answer)
        total.add(Scorer(world, answer, index, 0).score())
    return total


def met(score):
    return [met for _, _, met in targets(score)]


def test_the_truth_meets_every_target():
    score = score_of()
    assert score.mistakes == []
    assert met(score) == [True, True, True]


def test_silence_misses_precision_and_recall():
    score = score_of(lambda world, answer: answer["runs"].clear())
    assert met(score) == [True, False, False]
    missed = [mistake for mistake in score.mistakes if mistake.what == "Loss missed"]
    assert len(missed) == sum(len(truth.lost_runs(world)) for world in WORLDS)


def test_one_invented_run_misses_the_first_target():
    def spoil(world, answer):
        if world is WORLDS[0]:
            answer["runs"].append({"id": "1234", "death": "", "outcome": "lost", "certainty": "confirmed"})

    score = score_of(spoil)
    assert not met(score)[0]
    assert "| False `confirmed` | no such run was ever issued | 1 |" in render(score)


def test_a_loss_reported_twice_is_right_once():
    score = score_of(lambda world, answer: answer["runs"].extend(list(answer["runs"])))
    assert score.total("lost", None, "reported") == 2 * score.total("lost", None, "right")


def test_a_wrong_cause_counts_against_both_causes():
    def spoil(world, answer):
        for death in answer["deaths"]:
            death["cause"] = death["cause"].replace("drain", "deleted")

    score = score_of(spoil)
    drains = score.total("cause", "drain", "true")
    assert drains > 0
    assert score.total("cause", "drain", "right") == 0
    assert score.total("cause", "deleted", "reported") - score.total("cause", "deleted", "right") == drains


def test_an_end_is_excused_only_when_no_line_showed_it():
    excused = {True: set(), False: set()}
    for world in WORLDS:
        for job in world.jobs.values():
            if job.removed and not job.fates and job.owner.death:
                why = truth.why_not_lost(world, job.id, job.owner.death)
                excused[any(line.delivered for line in job.end_lines)].add(why in truth.UNTELLABLE)
    assert excused == {True: {False}, False: {True, False}}


def test_a_page_that_no_final_verdict_bears_out_counts_as_withdrawn():
    def spoil(world, answer):
        answer["workloads"] = [{"verdicts": {"lost": len(truth.lost_runs(world)) + 1}}]

    assert score_of(spoil).total("withdrawn", None, "reported") == len(WORLDS)
