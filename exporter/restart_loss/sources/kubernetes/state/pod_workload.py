"""Which workload a pod belongs to."""

import re

from restart_loss.evidence import Workload
from restart_loss.sources.kubernetes.state.objects import ARGO_HASH, TEMPLATE_HASH, Metadata
from restart_loss.sources.kubernetes.state.owners import Owners

_SCHEDULED_JOB = re.compile(r"(.+)-\d{8}")  # A CronJob adds the minutes since 1970.


def workload_of(pod: Metadata, owners: Owners) -> Workload | None:
    """None while it depends on an owner that has not been seen."""
    above = pod.controller
    if above is None or above.kind == "Node":
        return Workload(pod.namespace, "Pod", pod.name)
    if above.kind == "ReplicaSet":
        for kind, suffix in ("Rollout", pod.label(ARGO_HASH)), ("Deployment", pod.label(TEMPLATE_HASH)):
            if suffix and above.name.endswith(f"-{suffix}"):
                return Workload(pod.namespace, kind, above.name.removesuffix(f"-{suffix}"))
    config = (pod.annotations or {}).get("openshift.io/deployment-config.name")
    if above.kind == "ReplicationController" and config and above.name.startswith(f"{config}-"):
        return Workload(pod.namespace, "DeploymentConfig", config)
    if above.kind in ("ReplicaSet", "Job"):
        owner = owners.get(above.uid)
        return owner.workload if owner else None
    return Workload(pod.namespace, above.kind, above.name)


def likely_workload(pod: Metadata) -> Workload:
    """For a pod whose owner cannot be read."""
    above = pod.controller
    if above is None:
        return Workload(pod.namespace, "Pod", pod.name)
    if above.kind == "Job" and (scheduled := _SCHEDULED_JOB.fullmatch(above.name)):
        return Workload(pod.namespace, "CronJob", scheduled[1])
    return Workload(pod.namespace, above.kind, above.name)
