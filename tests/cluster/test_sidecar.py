"""A sidecar with no database and no volume reports exactly one loss for one lost job, however its pod ends."""

import json

import pytest

from tests.cluster.sidecars import DEAF_SCRIPT, App, with_sidecar, workload
from tests.programs import wait_for


@pytest.fixture
def app(namespace, keep):
    return keep(App(namespace))


def start(app, plain=False, replicas=1, **options):
    """Returns the pods, of which the first has taken the jobs."""
    app.namespace.apply(with_sidecar(workload(replicas=replicas, **options), plain))
    pods = app.pods(replicas)
    app.take_jobs(pods[0])
    return pods


def test_crash(app, namespace):
    canary = workload("canary", labels={"app": "app", "track": "canary"}, script="exit 1")
    (pod,) = start(app)
    namespace.apply([canary])  # Its pods match the selector, and die all the time.
    app.shell(pod, "kill -USR1 1")
    app.assert_one_loss([pod], "crash")
    assert app.value(pod, "restart_loss_deaths_total", workload="canary") is None
    assert app.value(pod, "process_resident_memory_bytes") < 100 * 2**20


def test_rolling_update(app, namespace):
    start(app)
    namespace.roll("deployment/app")
    app.assert_one_loss(app.pods(), "rollout")
    wait_for(lambda: len(app.records()) == 1, "the old pod's record to be removed", every=0.5)


def test_rolling_update_of_three(app, namespace):
    start(app, replicas=3)
    namespace.roll("deployment/app")
    app.assert_one_loss(app.pods(3), "rollout", deaths=3)


@pytest.mark.parametrize("plain", [False, True], ids=["native", "plain"])
def test_recreate(app, namespace, plain):
    slow_to_exit = "trap 'sleep 2; cat /tmp/last; exit 0' TERM; while :; do sleep 1000 & wait; done"
    start(app, plain, strategy={"type": "Recreate"}, script=slow_to_exit)
    namespace.roll("deployment/app")
    app.assert_one_loss(app.pods(), "rollout")


def test_statefulset_update(app, namespace):
    start(app, kind="StatefulSet")
    namespace.roll("statefulset/app")
    app.assert_one_loss(app.pods(), "rollout")


def test_eviction(app, namespace):
    (pod,) = start(app)
    eviction = json.dumps({"apiVersion": "policy/v1", "kind": "Eviction", "metadata": {"name": pod}})
    path = f"/api/v1/namespaces/{namespace.name}/pods/{pod}/eviction"
    namespace.kubectl("create", f"--raw={path}", "--filename=-", stdin=eviction)
    app.assert_one_loss(app.pods(), "drain")


def test_scale_down(app, namespace):
    doomed, survivor = start(app, replicas=2)
    namespace.kubectl("annotate", "pod", doomed, "controller.kubernetes.io/pod-deletion-cost=-1")
    namespace.kubectl("scale", "deployment/app", "--replicas=1")
    app.assert_one_loss([survivor], "scale_down")


def test_scale_to_zero_and_back(app, namespace):
    """The application takes longer than the settle time to become Ready, and then picks one job up."""
    document = workload()
    container = document["spec"]["template"]["spec"]["containers"][0]
    container["readinessProbe"] = {"exec": {"command": ["test", "-f", "/tmp/ready"]}, "periodSeconds": 1}
    namespace.apply(with_sidecar(document))

    def running_pod():
        pods = wait_for(lambda: [p for p in namespace.pods() if p["status"]["phase"] == "Running"], "a pod", every=0.5)
        return pods[0]["metadata"]["name"]

    app.take_jobs(pod := running_pod())
    app.say(pod, ("started", "job_saved"), ("checkpoint", "job_saved"))
    namespace.kubectl("scale", "deployment/app", "--replicas=0")
    wait_for(lambda: not namespace.pods(), "the pod to go", every=0.5)
    namespace.kubectl("scale", "deployment/app", "--replicas=1")

    app.wait_for(pod := running_pod(), "restart_loss_recent_runs", 2, outcome="pending")
    clock = "restart_loss_last_judged_timestamp_seconds"
    past_settling = app.value(pod, clock) + 8
    wait_for(lambda: app.value(pod, clock) > past_settling, "the settle time to pass", every=0.5)
    app.say(pod, ("resumed", "job_saved"))
    app.shell(pod, "touch /tmp/ready")
    app.wait_for(pod, "restart_loss_runs_total", 1, outcome="lost", cause="scale_down")
    assert app.value(pod, "in_flight_state_loss_count") == 1
    assert app.value(pod, "restart_loss_runs_total", outcome="resumed") == 1
    assert app.value(pod, "restart_loss_runs_total") == 2


def test_application_that_ignores_sigterm(app, namespace):
    start(app, script=DEAF_SCRIPT, grace=3, strategy={"type": "Recreate"})
    namespace.roll("deployment/app")
    app.assert_one_loss(app.pods(), "rollout")
    assert '"forced":true' in "".join(app.records())


def test_rollouts_back_to_back(app, namespace):
    """The second comes as soon as the first one's sidecar has started, and a third after the verdict."""
    (first,) = start(app)
    namespace.kubectl("set", "env", "deployment/app", "--containers=app", "VERSION=2")
    namespace.wait_rolled_out("deployment/app")
    (second,) = {pod["metadata"]["name"] for pod in namespace.pods()} - {first}
    wait_for(lambda: "watching" in app.log(second), "the second sidecar to start", every=0.3)
    namespace.roll("deployment/app")
    (pod,) = app.pods()
    app.wait_for(pod, "in_flight_state_loss_count", 1)
    deaths = app.value(pod, "restart_loss_deaths_total")
    assert deaths == 2

    namespace.roll("deployment/app")
    (pod,) = app.pods()
    app.assert_one_loss([pod], "rollout", deaths=deaths + 1)
    assert "a run is lost" not in app.log(pod)
