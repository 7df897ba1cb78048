"""What is kept from one pass or report to the next saves work, and changes no result."""

import random
from collections import Counter
from math import inf

import pytest

from restart_loss.engine import evaluation, losses
from restart_loss.evidence import CounterIncrement, QueueBehaviour
from restart_loss.judge import unasked_runs
from restart_loss.judge.evidence_index import EvidenceIndex
from restart_loss.judge.thinning import MAX_EVENTS_PER_RUN
from restart_loss.judge.timeline import Timeline
from tests.judge.scene import AGENT, T0, Scene


def crash_loop(deaths, every=60, **policy):
    scene = Scene(**policy).starts(0, "p0")
    for n in range(deaths):
        scene.sees(n * every + 2, f"p{n}", f"job{n}", "started")
        scene.replaces((n + 1) * every, f"p{n}", f"p{n + 1}", "oom_killed")
    return scene


def random_incident(seed):
    """Deaths with open runs, and everything that can change their verdicts without naming them."""
    rng, scene = random.Random(seed), Scene(waits_for_pickups=True).starts(0, "p0")
    for n in range(6):
        process, earlier = f"p{n}", rng.randrange(n + 1)
        scene.sees(scene.now + 1, process, f"job{n}", "started", effects_reported=True)
        scene.sees(scene.now + rng.choice([1, 90]), process, f"job{n}", rng.choice(["step", "checkpoint", "queued"]))
        at = scene.now + rng.choice([5, 200])
        match rng.randrange(6):
            case 0:
                scene.gap(at - 400, at, f"p{earlier}")
            case 1:
                scene.outage(at, at + 100, rng.choice(["exporter", "kubernetes"]))
            case 2:
                scene.sees(at, process, f"job{earlier}", rng.choice(["started", "resumed"]))
            case 3:
                scene.tell(at, QueueBehaviour(AGENT, T0 + at, process, "Celery", redelivers_running=True))
            case 4:
                scene.trait(at, "marker_without_event", f"p{earlier}")
            case 5:
                for step in range(25):
                    scene.sees(at, process, f"slow{n}", "step", skew=-400 * step, step=25 - step)
        scene.dies(at + 10, process, "crash").starts(at + rng.choice([11, 150]), f"p{n + 1}")
    scene.until(scene.now + 1500)
    return scene.announced, sorted(map(repr, scene.engine.verdicts())), sorted(map(repr, scene.engine.suspicions()))


@pytest.mark.parametrize("seed", range(20))
def test_skipping_unasked_runs_changes_no_verdict_nor_its_time(seed, monkeypatch):
    # The pause after a pass grows with the runs that it judged, and would move some passes by a tick.
    monkeypatch.setattr(evaluation, "RUNS_EVALUATED_PER_SECOND", inf)
    monkeypatch.setattr(evaluation, "RUNS_EVALUATED_PER_SECOND_AT_A_DEADLINE", inf)
    monkeypatch.setattr(evaluation, "RUNS_EVALUATED_PER_SECOND_AT_REST", inf)
    skipping = random_incident(seed)
    monkeypatch.setattr(unasked_runs, "is_unasked", lambda *_: False)
    assert skipping == random_incident(seed)


@pytest.fixture
def judged(monkeypatch):
    """How often each run has been judged."""
    judged, judge_tree = Counter(), evaluation.judge_tree

    def counting(context, idless, root, since):
        judged[root] += 1
        return judge_tree(context, idless, root, since)

    monkeypatch.setattr(evaluation, "judge_tree", counting)
    return judged


def test_a_run_too_long_to_keep_whole_is_not_judged_more_often_for_that(judged):
    def times_judged(effects):
        scene = Scene().starts(0, "a").sees(1, "a", "job", "started")
        for n in range(effects):
            scene.sees(2 + n / 1000, "a", "job", "effect", tool="mail")
        assert scene.replaces(10, "a", "b").verdicts(1000) == {"job": "lost/inferred"}
        return judged.pop("job")

    assert times_judged(MAX_EVENTS_PER_RUN + 1) == times_judged(1)


def test_a_later_death_does_not_have_earlier_losses_judged_again(judged):
    assert set(crash_loop(30).verdicts(2000).values()) == {"lost/inferred"}
    assert max(judged.values()) <= 3  # At the death, at the replacement, and at the end of the wait.


@pytest.mark.parametrize("every", [8, 200, 1100])
def test_losses_have_the_names_that_the_whole_history_gives(every, monkeypatch):
    def report():
        return crash_loop(30, every).report(30 * every + 100)

    from_the_last_hour = report()
    monkeypatch.setattr(losses, "_between_restarts", lambda *_: 0.0)
    assert from_the_last_hour.losses
    assert from_the_last_hour == report()


def test_a_loss_stops_being_recent_with_no_new_evidence():
    scene = crash_loop(2, every=300)
    assert [scene.report(at).recently_lost for at in (700, 1200, 1300, 1600)] == [2, 2, 1, 0]


def test_a_busy_workloads_run_length_is_at_most_a_minute_old():
    scene = Scene().starts(0, "a")
    for name, began, ended in [("short", 1, 3), ("long", 10, 40)]:
        for kind, at in [("started", began), ("finished", ended)]:
            for n in range(101):
                scene.sees(at, "a", f"{name}{n}", kind)
        assert scene.report(ended + 1).audit.findings.length.seconds == 2
    assert scene.report(65).audit.findings.length.seconds == 30


def test_a_running_total_begins_anew_when_a_fact_goes():
    index = EvidenceIndex()
    increments = [CounterIncrement(AGENT, T0, "runs", str(amount), (), T0, amount) for amount in (1, 10, 100)]

    def total():
        return index.accumulated("total", CounterIncrement, (), float, lambda so_far, one: so_far + one.amount)

    assert total() == 0
    index.add_fact(increments[0])
    assert total() == total() == 1
    index.add_fact(increments[1])
    assert total() == 11
    index.remove_fact(increments[0])
    index.add_fact(increments[2])
    assert total() == 110


def test_a_timeline_moves_and_drops_names():
    timeline = Timeline()
    for name, time in [("c", 2), ("a", 1), ("b", 2), ("d", 0), ("a", 3), ("d", None), ("never", None)]:
        timeline.put(name, time)
    assert list(timeline.earliest_first()) == timeline.since(2) == ["b", "c", "a"]
    assert timeline.since(2.5) == ["a"]
