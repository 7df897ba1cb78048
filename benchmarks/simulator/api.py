"""The watch events that the API server sends, in the shape of Kubernetes 1.34."""

from benchmarks.simulator.clock import START, api_time
from benchmarks.simulator.world import CONTAINER, NAMESPACE, WORKLOAD, Json, Pod, ReplicaSet, World

_REVISION = "deployment.kubernetes.io/revision"


class Api:
    def __init__(self, world: World) -> None:
        self._world = world
        self._deployment = _reference("apps/v1", "Deployment", WORKLOAD, world.uuid())
        self._autoscaler = _reference("autoscaling/v2", "HorizontalPodAutoscaler", WORKLOAD, world.uuid())
        self._generation = 0
        self._wanted = 0
        self._sent: set[str] = set()
        self._last_seen: dict[str, float] = {}

    def deployment(self, replicas: int, revision: int, strategy: str) -> None:
        self._generation += 1
        self._wanted = replicas
        labels = {"app": WORKLOAD}
        self._send(
            self._deployment,
            {"generation": self._generation, "annotations": {_REVISION: str(revision)}},
            spec={**self._replicated(replicas, revision, labels), "strategy": {"type": strategy}},
            status={"observedGeneration": self._generation},
        )

    def replica_set(self, owner: ReplicaSet) -> None:
        labels = _labels(owner)
        self._send(
            _replica_set_reference(owner),
            {
                "generation": owner.generation,
                "creationTimestamp": api_time(owner.created_at),
                "labels": labels,
                "annotations": {
                    _REVISION: str(owner.revision),
                    "deployment.kubernetes.io/desired-replicas": str(self._wanted),
                },
                "ownerReferences": [{**self._deployment, "controller": True}],
            },
            spec=self._replicated(owner.replicas, owner.revision, labels),
            status={"replicas": owner.replicas, "observedGeneration": owner.generation},
        )

    def autoscaler(self, before: int, after: int) -> None:
        target = {key: value for key, value in self._deployment.items() if key != "uid"}
        self._send(
            self._autoscaler,
            {},
            spec={"scaleTargetRef": target, "minReplicas": 1, "maxReplicas": 5},
            status={"lastScaleTime": api_time(self._world.now), "currentReplicas": before, "desiredReplicas": after},
        )
        message = f"New size: {after}; reason: All metrics below target"
        self._event(self._autoscaler, "SuccessfulRescale", message, "horizontal-pod-autoscaler")

    def pod(self, pod: Pod, *, gone: bool = False) -> float:
        """Returns the time at which a watcher sees it."""
        container = {
            "name": CONTAINER,
            "state": pod.state,
            "lastState": pod.last_state,
            "ready": pod.conditions["Ready"]["status"] == "True",
            "restartCount": pod.restarts,
            "image": f"{WORKLOAD}:{pod.owner.revision}",
            "started": "running" in pod.state,
            **({"containerID": pod.container.id} if pod.containers else {}),
        }
        return self._send(
            _reference("v1", "Pod", pod.name, pod.uid),
            {
                "generateName": f"{pod.owner.name}-",
                "creationTimestamp": api_time(pod.created_at),
                "labels": _labels(pod.owner),
                "ownerReferences": [{**_replica_set_reference(pod.owner), "controller": True}],
                **pod.deletion,
            },
            gone=gone,
            spec={**self._pod_spec(pod.owner.revision), "nodeName": pod.node},
            status={
                "phase": pod.phase,
                "conditions": list(pod.conditions.values()),
                "containerStatuses": [container],
                **({"podIP": pod.ip, "podIPs": [{"ip": pod.ip}]} if pod.containers else {}),
                **pod.eviction,
            },
        )

    def pod_event(self, pod: Pod, reason: str, message: str, component: str = "kubelet") -> None:
        about = _reference("v1", "Pod", pod.name, pod.uid)
        if reason in ("Killing", "Unhealthy", "Started"):
            about["fieldPath"] = f"spec.containers{{{CONTAINER}}}"
        self._event(about, reason, message, component, pod.skew if component == "kubelet" else 0)

    def deleted_by_owner(self, pod: Pod) -> None:
        about = _replica_set_reference(pod.owner)
        self._event(about, "SuccessfulDelete", f"Deleted pod: {pod.name}", "replicaset-controller")

    def _event(self, about: Json, reason: str, message: str, component: str, skew: float = 0) -> None:
        world = self._world
        self._send(
            _reference("v1", "Event", f"{about['name']}.{world.hex(16)}", world.uuid()),
            {"creationTimestamp": api_time(world.now)},
            involvedObject={**about, "namespace": NAMESPACE},
            reason=reason,
            message=message,
            source={"component": component},
            firstTimestamp=api_time(world.now + skew),
            lastTimestamp=api_time(world.now + skew),
            count=1,
            type="Warning" if reason in ("Evicted", "Unhealthy", "NodeNotReady") else "Normal",
            eventTime=None,
        )

    def _pod_spec(self, revision: int) -> Json:
        probe = {"httpGet": {"path": "/healthz", "port": 8000}, "periodSeconds": 10, "failureThreshold": 3}
        return {
            "containers": [{"name": CONTAINER, "image": f"{WORKLOAD}:{revision}", "livenessProbe": probe}],
            "restartPolicy": "Always",
            "terminationGracePeriodSeconds": self._world.scenario.grace,
        }

    def _replicated(self, replicas: int, revision: int, labels: Json) -> Json:
        template = {"metadata": {"labels": labels}, "spec": self._pod_spec(revision)}
        return {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}

    def _send(self, reference: Json, metadata: Json, gone: bool = False, **body: object) -> float:
        world, resource = self._world, reference["kind"].lower() + "s"
        # Each watch keeps its own order, and has its own delay.
        seen_at = max(world.now + world.between(0.01, 0.6), self._last_seen.get(resource, 0) + 0.001)
        self._last_seen[resource] = seen_at
        change = "DELETED" if gone else "MODIFIED" if reference["uid"] in self._sent else "ADDED"
        self._sent.add(reference["uid"])
        metadata = {
            "name": reference["name"],
            "namespace": NAMESPACE,
            "uid": reference["uid"],
            "resourceVersion": str(1000 + len(world.watch_events)),
            "creationTimestamp": api_time(START),
            **metadata,
        }
        content = {"kind": reference["kind"], "apiVersion": reference["apiVersion"], "metadata": metadata, **body}
        world.watch_events.append({"seen_at": seen_at, "resource": resource, "type": change, "object": content})
        return seen_at


def _reference(version: str, kind: str, name: str, uid: str) -> Json:
    return {"apiVersion": version, "kind": kind, "name": name, "uid": uid}


def _replica_set_reference(owner: ReplicaSet) -> Json:
    return _reference("apps/v1", "ReplicaSet", owner.name, owner.uid)


def _labels(owner: ReplicaSet) -> Json:
    return {"app": WORKLOAD, "pod-template-hash": owner.name.rpartition("-")[2]}
