"""When the gate passes, fails, waits or is blind."""

import json
import threading

import pytest

from restart_loss.cli import gate as command
from restart_loss.errors import UserError
from restart_loss.evidence import EVICTED, Rollout
from restart_loss.judge.policy import Policy
from restart_loss.outputs.views.gate import after_deploy, before_deploy
from restart_loss.outputs.views.incidents import incidents_in
from restart_loss.outputs.views.read_model import ReadModel, WorkloadFilter
from restart_loss.records import SourceState
from tests.api.scenes import HOSTILE, begins, polled_for_ever, rolls, shared_state
from tests.api.serving import Served, read_model_of, served
from tests.judge.scene import AGENT, T0, Scene, one_pod, two_pods
from tests.programs import ROOT, wait_for
from tests.replaying import load, replayed_pipeline
from tests.servers import free_port


def before(scene, down=None, **options):
    read_model = read_model_of(scene.until(scene.now + 1), **options)
    if down:
        read_model.health.note(down)
    return before_deploy(read_model, scene.engine.reports[AGENT]).state


def after(scene, at, since=None, down=None):
    read_model = read_model_of(scene.until(at))
    if down:
        read_model.health.note(down)
    return after_deploy(read_model, scene.engine.reports[AGENT], since and T0 + since).state


def working(scene=None):
    return begins(scene or one_pod(), 1, "a", "job1")


def saved(scene=None):
    return working(scene).sees(2, "a", "job1", "checkpoint")


def idle(scene=None):
    return working(scene).sees(2, "a", "job1", "finished")


def rolled(scene, at=100, old="a", new="b"):
    return rolls(scene, at, new).starts(at + 2, new).dies(at + 4, old)


def test_before_a_deploy_it_waits_until_no_run_is_at_risk():
    assert [before(scene) for scene in (working(), saved(), idle())] == ["waiting", "waiting", "pass"]


def test_before_a_deploy_what_cannot_be_seen_is_no_pass():
    assert before(one_pod()) == "blind"
    assert before(one_pod().answers(1, "a", "job1", 200)) == "blind"
    assert before(idle().gap(3, 4, "a")) == "down"
    assert before(idle(), watching=False) == "down"


@pytest.mark.parametrize(
    ("source", "fields", "expected"),
    [
        ("kubernetes", {}, "down"),
        ("logs", {"optional": True, "workload": AGENT}, "down"),
        ("store", {"optional": True}, "down"),
        ("kubernetes", {"namespace": "other"}, "pass"),
        ("webhook", {"optional": True}, "pass"),
    ],
)
def test_a_source_that_is_down_is_no_pass(source, fields, expected):
    down = SourceState(T0, source, "", up=False, **fields)
    assert (before(idle(), down), after(rolled(idle()), 120, down=down)) == (expected, expected)


def test_after_a_deploy_it_waits_for_the_rollout_its_deaths_and_their_verdicts():
    scene = saved(two_pods())
    assert after(scene, 99) == "waiting"
    assert after(rolls(scene, 100), 110) == "waiting"
    assert after(scene.starts(111, "c", revision="2").dies(112, "b"), 130) == "waiting"
    assert after(scene.starts(131, "d", revision="2").terminates(132, "a"), 150) == "waiting"
    assert after(scene.dies(151, "a"), 170) == "waiting"
    assert after(scene.sees(171, "c", "job1", "resumed"), 172) == "pass"


def test_it_waits_for_a_dead_pods_last_lines_and_for_a_successor():
    assert [after(rolled(idle()), at) for at in (105, 110)] == ["waiting", "pass"]
    recreated = rolls(idle(), 100).dies(101, "a")
    assert [after(recreated, 120), after(recreated.starts(121, "b"), 122)] == ["waiting", "pass"]


def test_old_pods_may_go_by_another_cause():
    assert after(rolls(idle(), 100).starts(102, "b").dies(104, "a", "unknown"), 120) == "pass"
    assert after(rolls(working(), 100).starts(102, "b").dies(104, "a", "unknown"), 200) == "fail"


@pytest.mark.parametrize(
    ("name", "deaths", "state"),
    [
        ("incidents/finishes-in-grace-period", [1], "pass"),
        ("incidents/four-outcomes", [1], "fail"),
        ("incidents/mcp-2.x", [1], "fail"),
        # These are over, and have no logs.
        ("deaths/rollout-recreate", [2], "blind"),
        ("deaths/rollback", [1, 1], "blind"),
        ("deaths/statefulset-rollout", [2], "blind"),
        ("deaths/daemonset-rollout-and-rollback", [1, 1], "blind"),
        ("deaths/in-place-image-change", [1], "blind"),
        ("deaths/delete-during-rollout", [0], "blind"),
        ("deaths/statefulset-delete-during-stuck-rollout", [1], "waiting"),
    ],
)
def test_real_rollouts(name, deaths, state):
    pipeline = replayed_pipeline(load(ROOT / f"tests/recordings/{name}.jsonl.gz"))
    pipeline.tick(pipeline.engine.now + 100)
    read_model = ReadModel(pipeline.engine, pipeline.health, threading.Lock())
    (report,) = pipeline.engine.reports.values()
    assert [len(i.deaths) for i in incidents_in(read_model, WorkloadFilter()) if i.cause == "rollout"] == deaths
    assert after_deploy(read_model, report, None).state == state


def test_a_rollout_whose_deaths_were_not_seen_does_not_pass():
    fresh_sidecar = rolls(Scene(), 100).starts(102, "b").sees(103, "b", "job1", "finished")
    assert after(fresh_sidecar, 200) == "waiting"


def test_lost_stranded_and_redone_work_fails_it():
    assert after(rolled(working()).answers(105, "b", "job1", 404), 106) == "fail"
    assert [after(rolled(working()), at) for at in (150, 170)] == ["waiting", "fail"]
    assert after(rolled(saved()), 170) == "fail"
    assert after(begins(rolled(working()), 105, "b", "job1"), 106) == "fail"


def test_a_new_revision_that_crashes_with_work_fails_it():
    scene = begins(rolled(idle()), 105, "b", "job2").replaces(106, "b", "b2", "crash").answers(108, "b2", "job2", 404)
    assert after(scene, 109) == "fail"


def test_an_earlier_deploy_neither_fails_nor_passes_a_later_one():
    failed = rolled(working()).answers(105, "b", "job1", 404)
    assert after(failed, 110, since=108) == "waiting"
    assert after(rolled(failed, 111, "b", "c"), 130) == after(failed, 130, since=108) == "pass"
    assert after(failed, 130, since=99) == "fail"
    assert [after(rolled(idle()), 120, since=115), after(rolled(idle()), 1100)] == ["waiting", "waiting"]


def retried(*, loses):
    """The first attempt loses a job and is aborted. The retry, at 400, keeps its revision and replaces two pods."""
    to_second = {"new_revision": "2"}
    scene = idle(two_pods()).sees(50, "a", "cut", "started")
    scene.tell(100, Rollout(AGENT, T0 + 100, "2")).starts(101, "canary", revision="2").dies(104, "a", detail=to_second)
    scene.starts(300, "a2", revision="b").dies(302, "canary", detail={"change": "abort"})
    if loses:
        scene.sees(390, "b", "cut too", "started")
    scene.starts(400, "c", revision="2").dies(420, "a2", detail=to_second)
    assert after(scene, 430, since=399) == "waiting"
    return scene.starts(431, "d", revision="2").dies(440, "b", detail=to_second)


@pytest.mark.parametrize("since", [399, None])
def test_a_retry_after_an_abort_is_judged_by_its_own_deaths(since):
    assert [after(retried(loses=loses), 600, since) for loses in (False, True)] == ["pass", "fail"]
    assert after(retried(loses=False), 600, since=99) == "fail"


@pytest.mark.parametrize("trait", ["keeps_no_runs", "logs_many_requests"])
def test_a_server_with_no_work_passes_unless_its_new_pods_show_signs_of_runs(trait):
    def deployed():
        return rolled(one_pod().trait(1, trait, "a"))

    assert after(deployed(), 120) == "pass"
    assert after(deployed().trait(106, "unread_not_founds", "b"), 120) == "blind"
    assert after(begins(deployed(), 105, "b", "job2"), 120) == "blind"


def test_the_pods_of_the_revision_before_last_hold_it_up():
    scene = rolls(idle(), 50, "stuck").starts(51, "x")
    assert after(rolls(scene, 100, "next").dies(101, "x"), 120) == "waiting"


def test_a_rollback_keeps_the_pods_that_it_goes_back_to():
    scene = rolls(idle(), 50, "stuck").starts(51, "x").tell(100, Rollout(AGENT, T0 + 100, "3", {"change": "rollback"}))
    assert [after(scene, 110), after(scene.dies(111, "x"), 120)] == ["waiting", "pass"]


def test_old_pods_that_could_not_be_seen_make_it_blind():
    assert after(begins(rolled(one_pod()), 105, "b", "job2"), 120) == "blind"
    assert after(rolled(idle().gap(50, 60, "a")), 120) == "blind"
    assert after(rolled(working().gap(2, 3, "a"), at=2000), 2100) == "blind"


def test_with_access_logs_it_gives_callers_the_settle_time():
    scene = rolled(one_pod().answers(1, "a", "job1", 200).answers(2, "a", "job1", 204))
    assert [after(scene, at) for at in (150, 170)] == ["waiting", "pass"]


@pytest.mark.parametrize("process", ["a", ""])
def test_forgotten_open_runs_hold_a_deploy_for_six_hours(process):
    scene = idle().gap(3, 3, process, EVICTED)
    assert [before(scene.until(hours * 3600)) for hours in (1, 5.9, 6.1)] == ["blind", "blind", "pass"]
    assert before(idle().gap(3, 3, "a", EVICTED).replaces(10, "a", "b").until(3600)) == "pass"


@pytest.mark.parametrize("polled_before", [True, False])
@pytest.mark.parametrize("back_after", [1, 20, 50])
def test_a_service_that_drains_but_keeps_results_in_memory_fails_it(polled_before, back_after):
    def drained():
        scene = begins(one_pod(waits_for_pickups=True), 90, "a", "job1")
        if polled_before:
            scene.answers(95, "a", "job1", 200)
        return rolls(scene, 100).starts(101, "b").sees(108, "a", "job1", "finished").dies(110, "a", began=102)

    scene = drained()
    assert {after(scene, 110 + waited) for waited in range(back_after + 1)} == {"waiting"}
    assert after(scene.answers(110 + back_after, "b", "job1", 404), 112 + back_after) == "fail"
    assert after(drained().answers(110 + back_after, "b", "job1", 200), 180) == "pass"


def test_it_waits_out_a_late_pickup_for_longer_than_a_rollout_stays_recent():
    scene = rolled(saved(one_pod(waits_for_pickups=True))).sees(900, "b", "job1", "resumed")
    rolled(scene, 1000, "b", "c")
    assert [after(scene, at) for at in (1400, 2100, 2300)] == ["waiting", "waiting", "fail"]


def test_a_run_that_survived_holds_it_while_it_is_polled_and_may_end_up_suspected():
    def state(polled_until, at):
        scene = polled_for_ever(polled_until)
        scene.engine.policy = Policy()
        return after(scene, at)

    assert [state(165, 165), state(120, 170), state(300, 450)] == ["waiting", "pass", "blind"]


def test_the_old_revision_is_in_sight_though_its_last_pod_had_no_job():
    scene = idle().dies(10, "a", "deleted").starts(11, "a2", revision="a")
    assert after(rolled(scene, 5000, "a2"), 5020) == "pass"


def test_not_founds_on_a_route_that_is_not_read_make_it_blind():
    scene = rolled(one_pod().answers(1, "a", "job1", 200).answers(2, "a", "job1", 204))
    assert after(scene.trait(106, "unread_not_founds", "b"), 200) == "blind"


@pytest.mark.usefixtures("quick")
def test_suspected_harm_is_no_pass(suspected):
    result = suspected.command("gate", "agent", "--after")
    assert result.exit_code == 3
    assert result.stdout.startswith("SUSPECTED: The deploy probably harmed 1 run")
    assert "job_hidden" in result.stdout


def test_a_pass_does_not_say_that_survivors_resumed():
    scene = shared_state().until(100)
    answer = after_deploy(read_model_of(scene), scene.engine.reports[AGENT], None)
    assert answer.state == "pass"
    assert answer.message.startswith("No loss was seen: 1 death, 0 runs resumed, 3 runs survived.")


@pytest.fixture
def quick(monkeypatch):
    monkeypatch.setattr(command, "ASK_EVERY", 0.02)
    monkeypatch.setattr(command, "CONFIRM_FOR", 0.05)


@pytest.mark.usefixtures("quick")
def test_the_exit_statuses(deploy, hostile):
    def status(*flags):
        return deploy.command("gate", "--timeout", "0", *flags).exit_code

    assert status("agent", "--after") == 1
    assert status("billing", "--before") == status("nobody", "--after") == 3
    assert status("agent", "--before") == status("agent", "--after", "--since", str(int(T0) + 199)) == 4
    assert status("agent", "--after", "--url", f"127.0.0.1:{free_port()}") == 3
    with pytest.raises(UserError, match="give --before"):
        status("agent")
    assert len(json.loads(hostile.command("gate", "agent", "--after", "--json").stdout)["runs"]) == len(HOSTILE)
    assert hostile.command("gate", "agent", "--after").output.replace("\n", "").isprintable()


@pytest.mark.usefixtures("quick")
def test_it_shows_progress_and_outlives_the_exporter(monkeypatch):
    port, told, results = free_port(), [], []
    monkeypatch.setattr(command, "plain", lambda text: told.append(text) or text)
    api = Served(f"http://127.0.0.1:{port}", None)
    gate = threading.Thread(target=lambda: results.append(api.command("gate", "agent", "--after", "--timeout", "1m")))
    with served(rolls(idle(), 100).until(101), port):
        gate.start()
        wait_for(lambda: told, "progress", every=0.02)
    wait_for(lambda: "no exporter answers" in told[-1], "the gate to miss the exporter", every=0.02)
    with served(rolled(idle()).until(120), port):
        gate.join()
    assert "1 old pod still to replace" in results[0].stderr
    assert (results[0].exit_code, results[0].stdout) == (0, "PASS: No work was lost: 1 death, 0 runs resumed.\n")
