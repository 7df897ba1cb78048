"""Constructed API objects, for what cannot be staged on one healthy node. Times are seconds after `START`."""

from datetime import UTC, datetime

from tests.deaths.observing import watch_event

START = 1_800_000_000
OWNERS = {"ReplicaSet": "agent-aaa", "StatefulSet": "agent", "DaemonSet": "agent", "Job": "agent"}


def stamp(seconds):
    return None if seconds is None else datetime.fromtimestamp(START + seconds, UTC).isoformat()


def running(since=-100):
    return {"running": {"startedAt": stamp(since)}}


def waiting(reason="CrashLoopBackOff"):
    return {"waiting": {"reason": reason}}


def ended(at, code, reason="Error", instance="c1", since=-100):
    block = {"exitCode": code, "reason": reason, "startedAt": stamp(since), "finishedAt": stamp(at)}
    return {"terminated": block | {"containerID": instance}}


def made_up():
    return {"terminated": {"exitCode": 137, "reason": "ContainerStatusUnknown", "startedAt": None, "finishedAt": None}}


def status(state=None, last=None, instance="c1", count=0, name="app", ready=None):
    state = state or running()
    ready = "running" in state if ready is None else ready
    fields = {"state": state, "lastState": last or {}, "restartCount": count, "ready": ready}
    return {"name": name, "containerID": instance, **fields}


def condition(kind, at, reason="", message="", holds=True):
    return {"type": kind, "status": str(holds), "reason": reason, "message": message, "lastTransitionTime": stamp(at)}


def disrupted(at, reason, message=""):
    return [condition("DisruptionTarget", at, reason, message)]


def deleting(at, grace=30):
    return {"deletionTimestamp": stamp(at + grace), "deletionGracePeriodSeconds": grace}


def metadata(name, owner=None, created=-200, **more):
    owners = [{"kind": owner[0], "name": owner[1], "uid": "/".join(owner), "controller": True}] if owner else []
    return {"name": name, "namespace": "shop", "creationTimestamp": stamp(created), "ownerReferences": owners, **more}


def pod(at, *statuses, name="agent-aaa-1", uid=None, owner="ReplicaSet", change="MODIFIED", meta=(), spec=(), **state):
    statuses = statuses or [status()]
    owner = (owner, OWNERS[owner]) if isinstance(owner, str) else owner
    labels = {"pod-template-hash": "aaa"} if owner and owner[0] == "ReplicaSet" else {}
    containers = [{"name": each["name"], "image": "agent:1"} for each in statuses]
    policy = "Never" if owner and owner[0] == "Job" else "Always"
    found = {
        "metadata": metadata(name, owner, uid=uid or name, labels=labels) | dict(meta),
        "spec": {"containers": containers, "restartPolicy": policy, "nodeName": "node-1"} | dict(spec),
        "status": {"phase": "Running", "containerStatuses": statuses} | state,
    }
    return watch_event(START + at, "pods", change, found)


def event(at, reason, message="", name="agent-aaa-1", kind="Pod", container=""):
    about = {"kind": kind, "namespace": "shop", "name": name}
    about["fieldPath"] = container and f"spec.containers{{{container}}}"
    found = {"involvedObject": about, "reason": reason, "message": message, "lastTimestamp": stamp(at)}
    return watch_event(START + at, "events", "ADDED", found)


def controller(at, kind, name="agent", owner=None, change="MODIFIED", meta=(), state=(), **spec):
    found = {"metadata": metadata(name, owner, uid=f"{kind}/{name}") | dict(meta), "spec": spec, "status": dict(state)}
    return watch_event(START + at, f"{kind.lower()}s", change, found)


def replica_set(at, replicas, total, revision=1, name="agent-aaa", owner="Deployment", created=-200):
    prefix = {"Deployment": "deployment.kubernetes.io", "Rollout": "rollout.argoproj.io"}[owner]
    annotations = {f"{prefix}/revision": str(revision), f"{prefix}/desired-replicas": str(total)}
    meta = {"annotations": annotations, "creationTimestamp": stamp(created)}
    template = {"spec": {"containers": [{"name": "app", "image": f"agent:{revision}"}]}}
    return controller(at, "ReplicaSet", name, (owner, "agent"), meta=meta, replicas=replicas, template=template)
