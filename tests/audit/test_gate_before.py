"""The gate's use of what the audit knows, for a deploy and for a drain."""

import pytest

from restart_loss.cli import gate as command
from restart_loss.errors import UserError
from restart_loss.evidence import Workload
from restart_loss.outputs.views.gate import before_drain
from tests.api.scenes import rolls
from tests.api.serving import read_model_of, served
from tests.audit.services import checkpointing, drained, gate_before, of_framework, pod, resumed, service, worker


def busy(scene, process="b"):
    return scene.sees(scene.now + 1, process, "open", "started")


def drain_of(scene, node):
    read_model = read_model_of(scene.until(scene.now + 1))
    return before_drain(read_model, list(scene.engine.reports.values()), node)


def test_a_proven_drain_with_shared_state_and_enough_grace_passes():
    assert gate_before(busy(drained(polled=True, shared=True))).state == "pass"
    assert gate_before(busy(drained(polled=True))).message == "1 run would be lost by a deploy now."
    assert gate_before(busy(drained(polled=True, shared=True)).until(260)).state == "waiting"


def test_a_pass_that_counts_on_a_drain_says_so():
    assert gate_before(drained()).message == "No run is at risk."
    for answer in (gate_before(busy(drained())), drain_of(busy(drained()), "node-1")):
        assert (answer.state, "outlasts the grace period would still be killed" in answer.message) == ("pass", True)


def test_an_old_pod_is_judged_by_its_own_grace_period():
    scene = pod(pod(drained(), 201, "short", grace=10), 202, "long", grace=60)
    report = busy(scene, "short").sees(204, "long", "other", "started").report(205)
    assert [report.runs_harmed_by_stopping(uid) for uid in ("short", "long", "b")] == [1, 0, 0]


def test_a_checkpoint_passes_only_where_one_has_been_resumed():
    assert "--allow stranded" in gate_before(checkpointing()).message
    assert [gate_before(checkpointing()).state, gate_before(checkpointing(), "stranded").state] == ["waiting", "pass"]
    assert [gate_before(resumed()).state, gate_before(busy(resumed())).state] == ["pass", "waiting"]
    assert gate_before(checkpointing().sees(3, "a", "job1", "paused")).state == "pass"


def test_a_job_that_its_broker_would_bring_back_needs_allow_redone():
    for scene in (
        of_framework(busy(worker(), "a"), redelivers_running=True),
        busy(worker(), "a").sees(80, "a", "open", "held"),
    ):
        assert "1 run would begin again" in gate_before(scene).message
        assert gate_before(scene, "redone").message == "No run would be harmed, except as allowed: 1 run redone."
    assert gate_before(busy(worker(), "a"), "redone").state == "waiting"


@pytest.mark.parametrize(("redelivers", "state", "at_risk"), [(True, "pass", 0), (False, "waiting", 1)])
def test_a_queued_run_is_safe_only_if_its_broker_keeps_it(redelivers, state, at_risk):
    scene = of_framework(worker().sees(80, "a", "next", "queued"), redelivers_queued=redelivers)
    assert (gate_before(scene).state, scene.report(90).runs_at_risk) == (state, at_risk)
    assert gate_before(scene.sees(91, "a", "next", "started").sees(92, "a", "next", "finished")).state == "pass"


def test_a_run_whose_pod_has_died_holds_up_no_deploy():
    scene = busy(worker(), "a")
    scene.replaces(scene.now + 1, "a", "b")
    assert scene.verdicts(scene.now + 15) == {"open": "pending"}
    assert gate_before(scene).state == "pass"


def test_a_drain_waits_only_for_the_pods_on_its_node():
    scene = busy(pod(worker(), 80, "b", node="node-2"))
    assert drain_of(scene, "node-2")[:2] == ("waiting", "shop/agent: 1 run would be lost by a drain now.")
    assert [drain_of(scene, node).state for node in ("node-1", "node-3")] == ["pass", "blind"]
    assert drain_of(scene.stores(90, "unowned", "started"), "node-1").state == "waiting"


def test_a_blind_pod_on_the_node_is_no_pass_unless_a_drain_leaves_it():
    scene = worker().starts(80, "logs", workload=Workload("ops", "DaemonSet", "logs"), node="node-1")
    assert drain_of(scene, "node-1").state == "pass"
    answer = drain_of(
        scene.starts(90, "cart", workload=Workload("shop", "Deployment", "cart"), node="node-1"), "node-1"
    )
    assert (answer.state, answer.message[:10]) == ("blind", "shop/cart:")
    assert gate_before(service().trait(1, "keeps_no_runs", "a")).state == "pass"


def test_the_flags(monkeypatch):
    monkeypatch.setattr(command, "CONFIRM_FOR", 0)
    scene = pod(rolls(busy(worker(), "a"), 100), 102, "b").dies(104, "a").sees(105, "b", "open", "started")
    with served(scene.until(200)) as api:

        def gate(*flags):
            return api.command("gate", "--timeout", "0", *flags)

        failed, allowed = gate("agent", "--after"), gate("agent", "--after", "--allow", "redone")
        assert (failed.exit_code, allowed.exit_code) == (1, 0)
        assert "--allow redone" in failed.stdout
        assert "Allowed: 1 run redone." in allowed.stdout
        assert [gate("--node", "node-1", *flags).exit_code for flags in ([], ["--allow", "lost"])] == [4, 0]
        assert gate("agent", "--after", "--allow", "resumed").exit_code == 2
        for flags in (["--before"], ["--node", "node-1", "--after"], ["agent", "--node", ""]):
            with pytest.raises(UserError, match="--node"):
                gate(*flags)
        assert api.http.get("/api/v1/gate?phase=before").status_code == 422
        assert api.http.get("/api/v1/gate?phase=after&node=node-1").status_code == 422


def test_an_access_log_blinds_only_the_check_beforehand():
    answer = gate_before(service().answers(1, "a", "job1", 200))
    assert (answer.state, "Alerts and --after still work" in answer.message) == ("blind", True)
