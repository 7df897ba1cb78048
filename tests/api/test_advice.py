"""What `GET /api/v1/runs/{id}` tells a caller to do."""

import pytest

from restart_loss.outputs.views.read_model import WorkloadFilter
from restart_loss.outputs.views.run_detail import run_detail
from tests.api.scenes import BILLING, begins, left_open_before_watching, polled_for_ever, shared_state
from tests.api.serving import read_model_of
from tests.judge.scene import one_pod, two_pods


def look_up(scene, run="job1", **workload):
    return run_detail(read_model_of(scene.until(scene.now + 15)), run, WorkloadFilter(**workload))


def running(**about):
    return begins(one_pod(), 1, "a", "job1", **about)


def lost(scene):
    return scene.replaces(10, "a", "b").answers(12, "b", "job1", 404)


def polled(scene):
    return scene.answers(1, "a", "job1", 200)


def stranded(scene):
    return scene.replaces(10, "a", "b").until(100)


def saved(**about):
    return running(**about).sees(2, "a", "job1", "checkpoint")


def drained(scene):
    """It finishes during the shutdown, and its caller comes back too late."""
    return scene.sees(8, "a", "job1", "finished").dies(10, "a", began=5).starts(11, "b").answers(14, "b", "job1", 404)


def shut_down(scene, kind):
    return scene.sees(9, "a", "job1", kind).dies(10, "a", began=9).starts(11, "b")


CASES = {
    "cancelled": (lambda: running().sees(2, "a", "job1", "cancelled"), "none", "It was cancelled."),
    "failed": (lambda: running().sees(2, "a", "job1", "failed"), "ask", "It failed."),
    "cancelled in a shutdown under way": (
        lambda: running().terminates(5, "a").sees(5, "a", "job1", "cancelled"),
        "wait",
        "may be lost",
    ),
    **{
        f"{kind} in the shutdown, and missed": (
            lambda kind=kind: shut_down(running(), kind).answers(12, "b", "job1", 404),
            "resubmit",
            "when the shutdown cut it short; safe to resubmit",
        )
        for kind in ("failed", "cancelled", "ended")
    },
    "failed in the shutdown, and silent": (lambda: shut_down(running(), "failed").until(100), "ask", "Probably harmed"),
    "failed in the shutdown, and went on": (
        lambda: shut_down(running(), "failed").sees(12, "b", "job1", "step", step=2),
        "wait",
        "still running",
    ),
    "lost, then cancelled": (lambda: lost(running()).sees(20, "b", "job1", "cancelled"), "ask", "no longer be wanted"),
    "result lost, safe": (lambda: drained(running()), "resubmit", "its result was lost"),
    "result lost, unsafe": (
        lambda: drained(running().sees(2, "a", "job1", "effect", tool="pay")),
        "ask",
        "not safe to resubmit",
    ),
    "result lost, no promise": (lambda: drained(running(effects_reported=False)), "ask", "may have had side effects"),
    "result not yet collected": (
        lambda: polled(running()).sees(8, "a", "job1", "finished").replaces(10, "a", "b"),
        "wait",
        "its result",
    ),
    "result collected, then gone": (
        lambda: lost(running().sees(2, "a", "job1", "finished").answers(3, "a", "job1", 200)),
        "none",
        "has finished",
    ),
    "stranded, tool in flight": (
        lambda: stranded(saved().sees(3, "a", "job1", "effect", tool="refund")),
        "ask",
        "will call refund again",
    ),
    "stranded, effects unknown": (lambda: stranded(saved(effects_reported=False)), "ask", "side effects are unknown"),
    "stranded, a child's tool": (
        lambda: stranded(begins(saved(), 3, "a", "child", parent="job1").sees(4, "a", "child", "effect", tool="pay")),
        "ask",
        "Check before you resume it: it had called pay",
    ),
    "survived": (shared_state, "wait", "may not be working on it"),
    "survived, polled for ever": (polled_for_ever, "ask", "it may be stuck"),
    "suspected, resubmitted": (
        lambda: begins(stranded(running().gap(2, 9, "a")), 101, "b", "job2", replay_of="job1"),
        "none",
        "again as job2",
    ),
    "only a start pattern": (lambda: running(from_pattern=True), "wait", "no end has been seen"),
    "running": (running, "wait", "still running"),
    "finished": (lambda: running().sees(2, "a", "job1", "finished"), "none", "has finished"),
    "finished, deleted": (
        lambda: running().sees(2, "a", "job1", "finished").answers(3, "a", "job1", 204),
        "none",
        "has finished",
    ),
    "finished, never collected": (
        lambda: lost(running().sees(2, "a", "job1", "finished")),
        "resubmit",
        "its result was lost",
    ),
    "finished, perhaps collected": (
        lambda: running().sees(2, "a", "job1", "finished").replaces(10, "a", "b").sees(90, "b", "job1", "not_found"),
        "ask",
        "Probably harmed",
    ),
    "paused": (lambda: running().sees(2, "a", "job1", "paused"), "wait", "paused"),
    "only polled": (lambda: polled(one_pod()), "wait", "running or finished"),
    "only polled, pod gone": (lambda: polled(one_pod()).replaces(10, "a", "b").until(100), "ask", "process is gone"),
    "polled, then missing": (lambda: polled(one_pod()).answers(5, "a", "job1", 404), "ask", "no longer found"),
    "misrouted": (lambda: polled(two_pods()).answers(5, "b", "job1", 404), "wait", "reached a different one"),
    "never existed": (lambda: one_pod().answers(1, "a", "job1", 404), "ask", "No run with this id"),
    "pending": (lambda: running().replaces(10, "a", "b"), "wait", "too early"),
    "hidden by a gap": (lambda: running().gap(2, 9, "a").replaces(10, "a", "b").until(100), "ask", "Probably harmed"),
    "lost, safe": (
        lambda: lost(running(input="s3://in")),
        "resubmit",
        "Lost in the 08:00 UTC deploy; safe to resubmit.",
    ),
    "lost, no input": (lambda: lost(running()), "resubmit", "input was not kept"),
    "lost, unsafe": (lambda: lost(running().sees(2, "a", "job1", "effect", tool="pay")), "ask", "had called pay"),
    "lost, no promise": (lambda: lost(running(effects_reported=False)), "ask", "may have had side effects"),
    "lost, with a gap": (
        lambda: lost(running().gap(2, 3, "a")).answers(14, "b", "job1", 404),
        "ask",
        "may have had side effects",
    ),
    "missed twice, with a gap": (
        lambda: lost(running().gap(2, 3, "a")).answers(14, "b", "job1", 404),
        "ask",
        "may have had side effects",
    ),
    "missed once, with a gap": (
        lambda: running().gap(2, 3, "a").replaces(100, "a", "b").answers(102, "b", "job1", 404),
        "wait",
        "Harm is suspected",
    ),
    "lost, resubmitted": (lambda: begins(lost(running()), 20, "b", "job2", replay_of="job1"), "none", "again as job2"),
    "lost, begun anew": (lambda: begins(lost(running()), 20, "b", "job1"), "wait", "still running"),
    "lost, made anew": (lambda: lost(polled(one_pod())).sees(20, "b", "job1", "started", "access"), "wait", "again"),
    "stranded": (
        lambda: running().sees(2, "a", "job1", "checkpoint").replaces(10, "a", "b").until(100),
        "ask",
        "Resume",
    ),
    "resumed": (lambda: running().replaces(10, "a", "b").sees(12, "b", "job1", "resumed"), "wait", "Resumed after"),
}


@pytest.mark.parametrize("case", CASES)
def test_the_advice(case):
    stage, action, words = CASES[case]
    advice = look_up(stage())["advice"]
    assert advice["action"] == action
    assert words in advice["message"]


def test_a_run_from_before_watching_blames_no_death():
    bare, with_checkpoint = (look_up(left_open_before_watching(), run) for run in ("job_bare", "job_saved"))
    assert (bare["death"], bare["verdict"]["has_checkpoint"], bare["advice"]["action"]) == (None, False, "ask")
    assert bare["advice"]["message"].startswith("Stranded before watching began, with no checkpoint to resume from")
    assert with_checkpoint["verdict"]["tools_in_flight"] == ["refund"]
    assert "will call refund again" in with_checkpoint["advice"]["message"]
    assert "may yet pick it up" in look_up(left_open_before_watching(5), "job_bare")["advice"]["message"]


def test_it_says_where_the_input_is_kept():
    assert [look_up(running(**about))["advice"]["input_kept"] for about in ({}, {"input": "s3://in"})] == [False, True]
    assert look_up(lost(running(input="s3://in")))["advice"]["input"] == "s3://in"


def test_the_evidence_is_in_order_and_a_changed_verdict_keeps_its_history():
    scene = lost(running().sees(2, "a", "job1", "step", step=1)).sees(100, "b", "job1", "resumed")
    run = look_up(scene.sees(101, "b", "job1", "finished"))
    assert [(entry["kind"], entry["pod"]) for entry in run["evidence"]] == [
        *[("started", "a"), ("step", "a"), ("death", "a")],
        *[("not_found", "b"), ("resumed", "b"), ("finished", "b")],
    ]
    assert [verdict["outcome"] for verdict in run["history"]] == ["lost", "resumed"]
    assert (run["outcome"], run["advice"]["action"]) == ("resumed", "none")


def test_a_child_shows_its_tree_and_is_not_resubmitted_alone():
    scene = lost(begins(running(), 2, "a", "child1", parent="job1"))
    child = look_up(scene, "child1")
    assert [(member["id"], member["parent"]) for member in child["tree"]] == [("job1", None), ("child1", "job1")]
    assert (child["verdict"]["id"], child["advice"]["action"]) == ("job1", "ask")
    assert look_up(scene)["advice"]["action"] == "resubmit"


def test_an_id_in_two_workloads_is_not_resubmitted_until_one_is_named():
    scene = begins(lost(running()).starts(13, "x", workload=BILLING), 14, "x", "job1")
    either = look_up(scene)
    assert (either["advice"]["action"], [other["workload"] for other in either["also_in"]]) == ("ask", ["billing"])
    assert [look_up(scene, name=name)["advice"]["action"] for name in ("agent", "billing")] == ["resubmit", "wait"]


def test_a_gateway_that_only_passes_answers_on_is_no_rival():
    run = look_up(lost(running().starts(2, "x", workload=BILLING).answers(3, "x", "job1", 200)))
    assert (run["workload"], run["advice"]["action"]) == ("agent", "resubmit")
