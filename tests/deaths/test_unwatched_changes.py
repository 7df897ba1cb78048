"""Several things happen to a workload while nothing watches, from 5 s to 200 s. No later one is blamed for a death."""

import json

import pytest

from restart_loss.evidence import Death, Gap, Outage, Process
from restart_loss.records import Listed, SourceState
from tests.deaths.objects import START, controller, ended, event, pod, replica_set, running, status
from tests.deaths.observing import Observer, observe, watch_event

RESOURCES = ("events", "replicasets", "deployments", "pods")
BACK = 200
PROBED = {"containers": [{"name": "app", "image": "agent:1", "livenessProbe": {"periodSeconds": 2}}]}


def lists(at, *records):
    for resource in RESOURCES:
        found = [json.loads(bytes(record.object)) for record in records if record.resource == resource]
        yield from (watch_event(START + at, resource, "ADDED", one) for one in found)
        yield Listed(START + at, resource, "", tuple(one.get("metadata", {}).get("uid", "") for one in found))


def deployment(strategy="RollingUpdate"):
    return controller(0, "Deployment", replicas=1, strategy={"type": strategy})


@pytest.fixture(params=["restart", "relist"])
def after_an_outage(request):
    """Returns the evidence, given what the API holds when the outage is over, and what follows."""

    def run(*found, before=(), then=()):
        first = [*lists(0, deployment(), replica_set(0, 1, 1), pod(0)), *before]
        if request.param == "relist":
            down = [SourceState(START + 5, "kubernetes", resource, up=False) for resource in RESOURCES]
            up = [SourceState(START + BACK, "kubernetes", resource, up=True) for resource in RESOURCES]
            return observe([*first, *down, *lists(BACK, *found), *up, *then]).emitted
        ledger = Observer().read(*first).run_until(START + 5).ledger()
        ledger.append(Outage(ledger[0].workload, START + 5, START + BACK, "exporter"))
        return ledger + observe([*lists(BACK, *found), *then], ledger).emitted

    return run


def causes(evidence):
    deaths = [fact for fact in evidence if isinstance(fact, Death)]
    return sorted((death.process.partition(":")[0], death.cause) for death in deaths)


def changed(record, **fields):
    return watch_event(record.seen_at, record.resource, record.type, json.loads(bytes(record.object)) | fields)


def scaled(at, way, name="agent-aaa"):
    sizes = "from 1 to 0" if way == "down" else "from 0 to 1"
    return event(at, "ScalingReplicaSet", f"Scaled {way} replica set {name} {sizes}", "agent", "Deployment")


def stopped(at, name="agent-aaa-1"):
    about = {"kind": "Pod", "namespace": "shop", "name": name, "uid": name, "fieldPath": "spec.containers{app}"}
    return changed(event(at, "Killing", "Stopping container app"), involvedObject=about)


def cut(at, name="agent-aaa-1"):
    named = event(at, "SuccessfulDelete", f"Deleted pod: {name}", "agent-aaa", "ReplicaSet")
    return [scaled(at, "down"), named, stopped(at, name)]


def rolled_out(at, strategy="RollingUpdate"):
    return [deployment(strategy), replica_set(0, 0, 1), replica_set(0, 1, 1, 2, "agent-bbb", created=at)]


def restarted(at, starts):
    return changed(event(at, "Started", "Started container app", container="app"), count=starts)


@pytest.mark.parametrize(("strategy", "created"), [("RollingUpdate", 8), ("Recreate", 15)])
def test_a_rollout_alone_is_a_rollout(after_an_outage, strategy, created):
    assert causes(after_an_outage(*cut(10), *rolled_out(created, strategy))) == [("c1", "rollout")]


@pytest.mark.parametrize("strategy", ["RollingUpdate", "Recreate"])
@pytest.mark.parametrize("later", [30, 150])
def test_a_scale_down_and_then_a_rollout(after_an_outage, strategy, later):
    found = [*cut(10), scaled(15, "up"), *cut(later, "agent-aaa-2"), *rolled_out(later, strategy)]
    assert causes(after_an_outage(*found)) == [("c1", "scale_down")]


@pytest.mark.parametrize(("rolled_back_at", "cause"), [(8, "rollout"), (100, "unknown")])
def test_a_rollback_explains_only_what_followed_it(after_an_outage, rolled_back_at, cause):
    older = replica_set(0, 1, 1, 3, "agent-bbb", created=-900)
    meta = json.loads(bytes(older.object))["metadata"]
    meta["annotations"]["deployment.kubernetes.io/revision-history"] = "1"
    owners = [deployment(), replica_set(0, 0, 1), changed(older, metadata=meta)]
    assert causes(after_an_outage(*cut(10), scaled(rolled_back_at, "up", "agent-bbb"), *owners)) == [("c1", cause)]


@pytest.mark.parametrize("events", [[], [stopped(10)], [stopped(10), scaled(100, "down")]])
@pytest.mark.parametrize("owners", [rolled_out(100), [deployment(), replica_set(0, 0, 0)]])
def test_a_pod_that_may_have_been_deleted_before_the_last_change(after_an_outage, events, owners):
    assert causes(after_an_outage(*events, *owners)) == [("c1", "unknown")]


@pytest.mark.parametrize("starts", [2, 4])
def test_a_pod_that_restarted_before_its_rollout(after_an_outage, starts):
    evidence = after_an_outage(restarted(50, starts), *cut(100), *rolled_out(98))
    assert causes(evidence) == [("c1", "unknown"), *[("unseen", "unknown")] * (starts - 1)]
    assert sum(isinstance(fact, Gap) for fact in evidence) == starts - 1


def test_a_restart_that_was_watched_is_not_counted_again(after_an_outage):
    again = pod(2, status(running(2), ended(1, 1), "c2", count=1))
    evidence = after_an_outage(restarted(3, 2), *cut(100), *rolled_out(98), before=[again])
    assert causes(evidence) == [("c1", "crash"), ("c2", "rollout")]
    assert not any(isinstance(fact, Gap) for fact in evidence)


def test_the_successor_of_a_watched_crash_dies_unseen(after_an_outage):
    crashed = pod(0.5, status(ended(0, 1)))
    evidence = after_an_outage(restarted(8, 2), *cut(100), *rolled_out(98), before=[crashed])
    assert causes(evidence) == [("c1", "crash"), ("unseen", "unknown")]


def test_a_probe_kill_is_not_pinned_on_an_earlier_instance(after_an_outage):
    kill = event(60, "Killing", "Container app failed liveness probe, will be restarted", container="app")
    third = pod(0, status(running(101), ended(100, 1, instance="c3", since=65), "c4", count=3))
    evidence = after_an_outage(kill, replica_set(0, 1, 1), third)
    assert causes(evidence) == [("c1", "unknown"), ("c3", "crash"), ("unseen", "unknown")]


@pytest.mark.parametrize(
    ("failure", "cause"), [("statuscode: 500", "probe_failed"), ("connection refused", "unknown"), ("", "unknown")]
)
def test_a_probe_kill_with_no_exit_status_may_have_come_after_the_death(after_an_outage, failure, cause):
    kill = event(60, "Killing", "Container app failed liveness probe, will be restarted", container="app")
    failures = [event(59, "Unhealthy", f"Liveness probe failed: {failure}", container="app")] if failure else []
    second = pod(0, status(running(65), instance="c2", count=1))
    assert causes(after_an_outage(*failures, kill, replica_set(0, 1, 1), second)) == [("c1", cause)]


def test_the_kubelet_sends_its_event_late(after_an_outage):
    kill = event(195, "Killing", "Container app failed liveness probe, will be restarted", container="app")
    exited = pod(0, status(running(198), ended(197, 0), "c2", count=1), spec=PROBED)
    late = watch_event(START + BACK + 10, "events", "ADDED", json.loads(bytes(kill.object)))
    assert causes(after_an_outage(replica_set(0, 1, 1), exited, then=[late])) == [("c1", "probe_failed")]


def test_a_pod_that_came_and_went_leaves_a_gap_in_its_own_workload(after_an_outage):
    others = [stopped(60, "agent-aaa-2"), stopped(60, "agent-other-ccc-1"), stopped(-50, "agent-aaa-0")]
    evidence = after_an_outage(*cut(10), *others, *rolled_out(8))
    [gap] = [fact for fact in evidence if isinstance(fact, Gap)]
    assert (gap.workload.name, gap.process) == ("agent", "unseen://agent-aaa-2")
    assert gap.at <= START + 5 < START + 60 <= gap.until


def test_an_exit_that_did_not_reach_the_ledger_is_not_given_the_next_instances_cause():
    ledger = observe([pod(0), pod(2, status(running(2), ended(1, 1), "c2", count=1))]).ledger()
    processes = [fact for fact in ledger if isinstance(fact, Process)]
    evidence = observe(lists(BACK, *cut(100), *rolled_out(98)), processes).emitted
    assert causes(evidence) == [("c1", "unknown"), ("c2", "rollout")]


@pytest.mark.parametrize(("was_counted", "reported"), [(False, [("c1", "crash")]), (True, [])])
def test_a_ledger_that_is_back_only_after_the_start_shows_which_exits_were_never_counted(was_counted, reported):
    crashed = pod(2, status(running(2), ended(1, 1), "c2", count=1))
    ledger = observe([pod(0), crashed] if was_counted else [pod(0)]).ledger()
    observer = Observer().read(*lists(BACK, replica_set(0, 1, 1), crashed)).run_until(START + BACK + 5)
    for fact in ledger:
        observer.reader.learn(fact)
    assert causes(observer.finish().emitted) == reported
    [listed] = observer.directory.pods()
    assert listed.instances[0].from_before == was_counted  # Otherwise its log is read to its end.
