"""Where a sidecar cannot know everything, it reports what a not-found confirms and pages for nothing else."""

import pytest

from tests.cluster.namespace import is_ready
from tests.cluster.sidecars import App, with_sidecar, workload
from tests.programs import wait_for


@pytest.fixture
def app(namespace, keep):
    return keep(App(namespace))


def test_forced_deletion(app, namespace):
    namespace.apply(with_sidecar(workload()))
    (pod,) = app.pods()
    app.take_jobs(pod)
    app.wait_until_handed_over("job_lost")
    namespace.kubectl("delete", "pod", pod, "--force", "--grace-period=0")

    (pod,) = app.pods()
    app.wait_until_judged(pod, deaths=1)
    app.say(pod, ("not_found", "job_lost"))
    app.wait_for(pod, "restart_loss_recent_runs", 1, certainty="confirmed")
    app.assert_one_loss([pod], "deleted", certainty="confirmed", gaps=None)


@pytest.mark.disruptive
def test_node_loss(app, namespace, signal_component):
    """The sidecar freezes with its kubelet, so its record still shows a finished job as open."""
    document = workload()
    document["spec"]["template"]["spec"]["shareProcessNamespace"] = True
    namespace.apply(with_sidecar(document))
    (pod,) = app.pods()
    app.take_jobs(pod)
    app.wait_until_handed_over("job_lost")
    app.shell(pod, "kill -STOP $(ps | awk '/[r]estart-loss sidecar/ { print $1 }')")
    app.say(pod, ("finished", "job_just_in_time"))
    signal_component("STOP", "kubelet")

    wait_for(lambda: not is_ready(namespace.get(f"pod/{pod}")), "the node to be missed", timeout=120, every=1)
    namespace.kubectl("delete", "pod", pod, "--force", "--grace-period=0")  # As when the Node object is removed.
    signal_component("CONT", "kubelet")

    (pod,) = app.pods()
    app.wait_until_judged(pod, deaths=1)
    assert app.value(pod, "restart_loss_recent_log_gaps") == 1
    assert app.value(pod, "restart_loss_runs_total") == 0
    app.say(pod, ("not_found", "job_lost"))
    # The pod's conditions went with it, before any sidecar saw them.
    app.assert_one_loss([pod], "unknown", certainty="confirmed", gaps=1)


def test_past_the_replica_limit(app, namespace):
    quota = {"apiVersion": "v1", "kind": "ResourceQuota", "metadata": {"name": "two"}, "spec": {"hard": {"pods": 2}}}
    namespace.apply([quota, *with_sidecar(workload(replicas=2))])
    doomed, survivor = app.pods(2)
    app.wait_for(survivor, "restart_loss_processes", 2)
    namespace.kubectl("scale", "deployment/app", "--replicas=6")
    for pod in doomed, survivor:
        app.wait_for(pod, "restart_loss_source_up", 0, source="handover", name="replicas")
    assert "give the sidecars a PostgreSQL ledger" in app.log(survivor)

    app.take_jobs(doomed)
    assert not app.value(survivor, "restart_loss_open_runs")
    namespace.kubectl("delete", "pod", doomed)
    app.say(survivor, ("not_found", "job_lost"))
    app.assert_one_loss([survivor], "deleted", certainty="confirmed", gaps=None)
