"""More runs than one tick can judge get the same verdicts over several."""

import pytest
from msgspec.structs import replace

from restart_loss.engine import engine, evaluation
from tests.judge.scene import one_pod


def mass_death():
    scene = one_pod()
    for n in range(30):
        scene.sees(1, "a", f"job{n}", "started").sees(2, "a", f"child{n}", "started", parent=f"job{n % 3}")
    return scene.sees(3, "a", "job7", "checkpoint").replaces(10, "a", "b").sees(12, "b", "job9", "started")


def final(scene):
    return {verdict.run: replace(verdict, at=0, revised_at=0) for verdict in scene.until(200).engine.verdicts()}


@pytest.fixture
def few_in_a_tick(monkeypatch):
    return lambda: monkeypatch.setattr(evaluation, "RUNS_JUDGED_IN_A_TICK", 4)


def test_the_verdicts_and_counters_are_the_same(few_in_a_tick):
    whole = mass_death()
    expected = final(whole)
    few_in_a_tick()
    sliced = mass_death()
    assert sliced.engine.is_in_a_pass
    assert final(sliced) == expected
    assert sliced.report(200).counters == whole.report(200).counters
    assert sliced.report(200).recently_lost == 28


def test_a_confirmed_loss_does_not_wait_its_turn(few_in_a_tick):
    few_in_a_tick()
    scene = mass_death().sees(12, "b", "job8", "not_found")
    assert scene.verdicts(13)["job8"] == "lost/confirmed"
    assert scene.engine.is_in_a_pass


@pytest.mark.parametrize(("ledger", "goes_on_after"), [("writes", 2), ("fails", 1), ("is stuck", 3)])
def test_a_pass_waits_briefly_for_a_ledger_that_is_behind(few_in_a_tick, monkeypatch, ledger, goes_on_after):
    few_in_a_tick()
    monkeypatch.setattr(engine, "MOST_FACTS_AHEAD_OF_THE_LEDGER", 0)
    scene = one_pod(settle=5)
    for n in range(80):
        scene.sees(1, "a", f"job{n}", "started")
    scene.replaces(10, "a", "b")
    while not scene.announced:
        scene.until(scene.now + 1)
    _, put_back = scene.engine.take_unsaved()
    if ledger == "fails":
        put_back()
    scene.trait(scene.now, "serves_http")  # More to write.
    began_at, judged = scene.now, len(scene.announced)
    while len(scene.announced) == judged:
        if ledger == "writes" and scene.now == began_at + 1:
            scene.engine.take_unsaved()
        scene.until(scene.now + 1)
    assert scene.now - began_at == goes_on_after
