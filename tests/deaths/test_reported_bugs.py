"""Statuses that have misled other tools. Each test names the public report that describes its status."""

import pytest

from restart_loss.evidence import Process
from restart_loss.records import Listed
from tests.deaths.objects import (
    START,
    controller,
    deleting,
    disrupted,
    ended,
    event,
    made_up,
    pod,
    replica_set,
    running,
    status,
    waiting,
)
from tests.deaths.observing import observe

JOB = controller(0, "Job")
PROBED = {"containers": [{"name": "app", "livenessProbe": {"periodSeconds": 1}}]}


def causes(*records):
    return [death.cause for death in sorted(observe(records).deaths, key=lambda death: death.at)]


def test_an_oom_kill_seen_only_in_last_state():
    """kubernetes/kube-state-metrics#570"""
    assert causes(pod(0), pod(10, status(running(9), ended(8, 137, "OOMKilled"), "c2", 1))) == ["oom_killed"]


def test_two_deaths_between_two_statuses():
    """kubernetes/kube-state-metrics#651"""
    later = status(running(20), ended(18, 1, instance="c2", since=9), "c3", 2)
    first, second = sorted(observe([pod(0), pod(21, later)]).deaths, key=lambda death: death.at)
    assert (first.process, first.cause, first.estimated, first.at) == ("c1", "unknown", True, START + 9)
    assert (second.process, second.cause, second.estimated) == ("c2", "crash", False)


def test_an_oom_kill_of_a_job_is_in_state():
    """robusta-dev/robusta#158"""
    killed = pod(10, status(ended(9, 137, "OOMKilled")), owner="Job", phase="Failed")
    assert causes(JOB, pod(0, owner="Job"), killed) == ["oom_killed"]


def test_an_old_oom_kill_is_not_news():
    """neowu/core-ng-project#27"""
    healthy = status(running(-50), ended(-60, 137, "OOMKilled"), "c3", 2)
    assert causes(pod(0, healthy, change="ADDED"), pod(60, healthy), pod(600, healthy, change="ADDED")) == []


def test_a_name_used_again_is_another_pod():
    """kuberhealthy/kuberhealthy#80"""
    old = pod(0, status(count=3), name="agent-0", uid="old", owner="StatefulSet")
    new = pod(30, status(running(25), instance="c2"), name="agent-0", uid="new", owner="StatefulSet", change="ADDED")
    observer = observe([old, new, Listed(START + 30, "pods", "", ("new",))])
    assert [(death.uid, death.cause) for death in observer.deaths] == [("old", "unknown")]
    assert observer.directory.by_name("shop", "agent-0").uid == "new"


def test_a_preemption_is_not_the_applications_fault():
    """marin-community/marin#7123"""
    marks = {"meta": deleting(10), "conditions": disrupted(10, "PreemptionByScheduler")}
    [death] = observe([pod(0), pod(10, **marks), pod(41, status(ended(40, 137)), phase="Failed", **marks)]).deaths
    assert (death.cause, death.forced) == ("preempted", True)


def test_an_oom_kill_that_the_runtime_calls_an_error():
    """containerd/containerd#8180: a crash, unless the runtime corrects itself in time."""
    blamed = pod(10, status(ended(9, 137)))
    assert causes(pod(0), blamed) == ["crash"]
    assert causes(pod(0), blamed, pod(11, status(ended(9, 137, "OOMKilled")))) == ["oom_killed"]


def test_oom_killed_with_exit_0_completed():
    """kubernetes/kubernetes#131530"""
    done = pod(10, status(ended(9, 0, "OOMKilled")), owner="Job", phase="Succeeded")
    observer = observe([JOB, pod(0, owner="Job"), done])
    assert not observer.deaths
    assert observer.facts(Process)[-1].ended_at == START + 9


def test_oom_killed_with_exit_143_was_stopped_gracefully():
    """kubernetes/kubernetes#140718"""
    stopped = pod(12, status(ended(11, 143, "OOMKilled")), meta=deleting(10), phase="Failed")
    [death] = observe([replica_set(0, 1, 1), pod(0), pod(10, meta=deleting(10)), stopped]).deaths
    assert death.cause == "deleted"
    assert "oom" in death.detail


def test_one_eviction_with_two_made_up_blocks():
    """kubernetes/kubernetes#122160"""
    assert causes(pod(0), pod(10, status(made_up(), made_up(), "", 1), phase="Failed", reason="Evicted")) == ["evicted"]


def test_a_made_up_137_for_a_job_that_succeeded():
    """kubernetes/kubernetes#104107"""
    done = pod(10, status(waiting("ContainerCreating"), made_up(), ""), owner="Job", phase="Succeeded")
    assert causes(JOB, pod(0, owner="Job"), done) == []


def test_a_count_with_no_last_state():
    """kubernetes/kubernetes#101044"""
    assert causes(pod(0, status(count=4))) == []
    assert causes(pod(0, status(count=3)), pod(10, status(running(9), instance="c2", count=4))) == ["unknown"]


def test_a_container_that_reads_as_running_until_its_neighbour_ends():
    """kubernetes/kubernetes#106896"""
    both = (status(), status(instance="s1", name="slow"))
    over = (status(ended(11, 0, "Completed")), status(ended(40, 137, instance="s1"), instance="s1", name="slow"))
    records = [replica_set(0, 1, 1), pod(0, *both), pod(10, *both, meta=deleting(10))]
    deaths = observe([*records, pod(41, *over, meta=deleting(10), phase="Failed")]).deaths
    assert [(d.container, d.at - START, d.forced) for d in deaths] == [("app", 11, False), ("slow", 40, True)]


@pytest.mark.parametrize(
    ("state", "verdict"),
    [(ended(11, 0, "Completed"), {"phase": "Succeeded"}), (ended(11, 137), {"phase": "Failed", "reason": "Evicted"})],
)
def test_an_eviction_ends_either_way(state, verdict):
    """kubernetes/kubernetes#141483"""
    evicted = event(10, "Evicted", "Pod ephemeral local storage usage exceeds the total limit")
    assert causes(JOB, pod(0, owner="Job"), evicted, pod(12, status(state), owner="Job", **verdict)) == ["evicted"]


def test_an_eviction_that_only_the_condition_tells():
    """kubernetes/kubernetes#105467"""
    marks = disrupted(12, "TerminationByKubelet", "The node was low on resource: memory.")
    assert causes(pod(0), pod(12, status(ended(11, 0, "Completed")), phase="Succeeded", conditions=marks)) == [
        "evicted"
    ]


@pytest.mark.parametrize(("code", "reason"), [(137, "OOMKilled"), (0, "Completed"), (1, "Error")])
def test_a_node_shutdown_whatever_the_exit(code, reason):
    """kubernetes/kubernetes#120168"""
    marks = disrupted(12, "TerminationByKubelet", "Pod was terminated in response to imminent node shutdown.")
    assert causes(pod(0), pod(12, status(ended(11, code, reason)), phase="Failed", conditions=marks)) == ["node_lost"]


def test_a_probe_kill_whose_event_was_starved_is_not_called_a_crash():
    """kubernetes/kubernetes#131026"""
    unready = pod(0, status(count=4, ready=False), spec=PROBED)
    noise = event(5, "Unhealthy", "Readiness probe failed", container="app")
    assert causes(unready, noise, pod(10, status(running(9), ended(8, 143), "c2", 5), spec=PROBED)) == ["unknown"]


def test_the_first_deletion_timestamp_holds():
    """kubernetes/kubernetes#87039"""
    closing = pod(311, status(ended(310, 137)), meta=deleting(10, grace=0), phase="Failed", change="DELETED")
    [death] = observe([replica_set(0, 1, 1), pod(0), pod(10, meta=deleting(10, grace=300)), closing]).deaths
    assert (death.began_at, death.at, death.forced) == (START + 10, START + 310, True)


def test_a_count_that_falls_to_zero_after_a_reboot():
    """kubeedge/kubeedge#4627"""
    rebooted = status(running(60), ended(59, 255, "Unknown"), "c2", 4)
    records = [pod(0, status(count=3)), pod(61, rebooted), pod(70, status(running(60), instance="c2"))]
    assert causes(*records, pod(80, rebooted)) == ["node_lost"]


def test_a_failed_pod_whose_container_still_reads_as_running():
    """kubernetes/kubernetes#88611"""
    [death] = observe([pod(0), pod(10, phase="Failed", reason="DeadlineExceeded")]).deaths
    assert (death.cause, death.estimated, death.detail["condition"]) == ("evicted", True, "DeadlineExceeded")
