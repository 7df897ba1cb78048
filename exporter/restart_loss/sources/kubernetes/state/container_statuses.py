"""Updates a `PodState` from a pod's status: which container instances started, and which ended."""

import sys
from operator import attrgetter

import msgspec
from msgspec.structs import replace

from restart_loss.sources.kubernetes.state.objects import (
    ARGO_HASH,
    REVISION_HASH,
    TEMPLATE_HASH,
    Container,
    ContainerStatus,
    PodObject,
    PodParts,
    PodStatus,
    Terminated,
    epoch,
    shared,
)
from restart_loss.sources.kubernetes.state.own_metadata import PREFIX, ours
from restart_loss.sources.kubernetes.state.owners import OPENSHIFT_VERSION
from restart_loss.sources.kubernetes.state.pods import UNSEEN, ContainerInstance, Deletion, Disruption, Exit, PodState
from restart_loss.sources.kubernetes.state.stop_settings import stop_settings

OWN_CONTAINER = "restart-loss"
PROXIES = frozenset(
    {
        "cloud-sql-proxy",
        "cloudsql-proxy",
        "consul-dataplane",
        "daprd",
        "envoy",
        "envoy-sidecar",
        "istio-proxy",
        "kube-rbac-proxy",
        "kuma-sidecar",
        "linkerd-proxy",
        "nginx",
        "oauth-proxy",
        "oauth2-proxy",
        "otc-container",
        "pgbouncer",
        "proxy",
        "queue-proxy",
        "vault-agent",
    }
)
NEVER_RAN = ("StartError", "ContainerCannotRun")
SYNTHETIC_REASONS = ("ContainerStatusUnknown", "RestartingAllContainers")  # Reasons given with no real exit status.
MAX_UNSEEN = 100  # The most instances inferred from one jump in a restart count.
KEEP_CLOSED = 3  # For each container: a status shows two, and lines may still come from a third.
DEFAULT_CONTAINER = "kubectl.kubernetes.io/default-container"
_READ_ANNOTATIONS = (PREFIX, DEFAULT_CONTAINER, OPENSHIFT_VERSION)
_INSTANCES = attrgetter("name", "container_id", "restart_count", "state", "last_state")
_encode = msgspec.msgpack.Encoder().encode


def digest_of_parts(parts: PodParts) -> tuple[int, int]:
    """Of the spec with the metadata that is read and can change, but for the version; and of the whole status."""
    meta = parts.metadata
    annotations = meta.annotations and [a for a in meta.annotations.items() if a[0].startswith(_READ_ANNOTATIONS)]
    described = meta.labels, annotations or None, meta.owner_references, meta.deletion_timestamp, parts.spec
    return hash(_encode(described)), hash(bytes(parts.status))


def digest_of_instances(status: PodStatus) -> int:
    """Of all that is read from a status, but for what `update_readiness` reads."""
    containers = (status.container_statuses or ()) + (status.init_container_statuses or ())
    return hash(_encode((status.phase, status.pod_ip, list(map(_INSTANCES, containers)))))


def update_readiness(pod: PodState, status: PodStatus, now: float) -> bool:
    """Stands for `update_from_status` while nothing else changes. Returns whether the pod's conditions changed."""
    before = pod.ready_at, pod.node_silent_at, pod.disruption
    _read_conditions(pod, status, now)
    for shown in (status.container_statuses or ()) + (status.init_container_statuses or ()):
        if shown.state.running and (instance := pod.instance(shown.container_id)):
            instance.ready = shown.ready
    return before != (pod.ready_at, pod.node_silent_at, pod.disruption)


def annotate(pod: PodState, of_workload: dict[str, str], now: float) -> set[str]:
    """The workload's annotations win, since they can be changed without a rollout. Returns what is to be ignored."""
    pod.annotations = pod.own_annotations | of_workload if pod.own_annotations else of_workload
    ignored = {OWN_CONTAINER, *map(str.strip, pod.annotations.get("restart-loss/ignore", "").split(","))}
    for instance in pod.running():
        if instance.container in ignored or "true" in ignored:
            instance.exit = Exit(now, "unwatched")
    return ignored


def update_from_status(
    pod: PodState, found: PodObject, of_workload: dict[str, str], now: float, watched: bool, horizon: float
) -> None:
    """An instance that is first seen now, and ended before `horizon`, is not reported as a death."""
    meta, spec, status = found.metadata, found.spec, found.status
    labels, annotations = meta.labels or {}, meta.annotations or {}
    pod.version, pod.owner = meta.version, shared(meta.controller)
    pod.revision = sys.intern(
        labels.get(TEMPLATE_HASH)
        or labels.get(ARGO_HASH)
        or labels.get(REVISION_HASH)
        or annotations.get(OPENSHIFT_VERSION, "")
    )
    pod.template_generation = labels.get("pod-template-generation", "")
    pod.own_annotations = ours(annotations)
    pod.node, pod.phase = sys.intern(spec.node_name), sys.intern(status.phase)
    pod.restart_policy, pod.grace = sys.intern(spec.restart_policy), spec.termination_grace_period_seconds
    # On the host's network an address is shared with every other such pod.
    if status.pod_ip and not pod.ips and status.pod_ip != status.host_ip:
        pod.ips = tuple(address.ip for address in status.pod_ips or ()) or (status.pod_ip,)
    _read_conditions(pod, status, now)
    if pod.deletion is None and (deadline := epoch(meta.deletion_timestamp)):
        grace = meta.deletion_grace_period_seconds or 0
        closing = grace == 0 and pod.terminal
        pod.deletion = Deletion(None if closing else deadline - grace, grace, now, watched)

    ignored = annotate(pod, of_workload, now)
    sidecars = [container for container in spec.init_containers or () if container.restart_policy == "Always"]
    statuses = {s.name: s for s in (*(status.container_statuses or ()), *(status.init_container_statuses or ()))}
    containers = spec.containers or tuple(Container(s.name) for s in status.container_statuses or ())
    main = _main_containers(containers, annotations.get(DEFAULT_CONTAINER), ignored)
    for container in (*containers, *sidecars):
        if container.name in statuses and container.name not in ignored and "true" not in ignored:
            known, shown = len(pod.instances), statuses[container.name]
            _read_instances(pod, container, shown, now, horizon)
            _close_replaced(pod, shown, now)
            _account_for_count(pod, shown, now, horizon, has_new_instance=len(pod.instances) > known)
            for instance in pod.instances[known:]:
                instance.main = container.name in main
            for instance in pod.instances:
                if instance.container == container.name:
                    instance.sidecar = container in sidecars
                    instance.stop = instance.stop or shared(stop_settings(container, pod.grace))
            if len(pod.instances) > known:
                _sort_and_prune(pod, container.name, main)
    if pod.terminal:
        pod.end_all(Exit(now, "unreported", after_deletion=pod.deletion is not None))


def _main_containers(containers: tuple[Container, ...], default: str | None, ignored: set[str]) -> list[str]:
    """The default container first. A proxy that is alone in its pod is the application."""
    names = [container.name for container in containers if container.name not in ignored]
    if default in names:
        return [default]
    return [name for name in names if name not in PROXIES] or names[:1]


def _sort_and_prune(pod: PodState, container: str, main: list[str]) -> None:
    """Keeps each container's instances oldest first, and the first main container ahead of the others."""
    places = {name: place for place, name in enumerate(main)}
    pod.instances.sort(
        key=lambda instance: (places.get(instance.container, len(main)), instance.started_at, instance.restarts)
    )
    for instance in [instance for instance in pod.instances if instance.container == container and instance.closed][
        :-KEEP_CLOSED
    ]:
        pod.instances.remove(instance)


def _read_conditions(pod: PodState, status: PodStatus, now: float) -> None:
    disruption = None
    for condition in status.conditions or ():
        if condition.type == "Ready":
            changed = epoch(condition.last_transition_time) or now
            pod.ready_at = changed if condition.status == "True" else None
            # The node controller clears Ready alone. The kubelet gives a reason, and marks the containers too.
            silent = (
                condition.status != "True"
                and condition.reason in ("", "NodeNotReady")
                and any(container.ready for container in status.container_statuses or ())
            )
            pod.node_silent_at = changed if silent else None
        elif condition.type == "DisruptionTarget" and condition.status == "True":
            disruption = Disruption(condition.reason, condition.message[:300], epoch(condition.last_transition_time))
    if status.reason and (disruption is None or disruption.reason == "TerminationByKubelet"):
        message = status.message[:300] or (disruption.message if disruption else "")
        disruption = Disruption(status.reason, message, disruption.at if disruption else None)
    if disruption or not (pod.deletion or pod.terminal):
        pod.disruption = disruption


def _read_instances(pod: PodState, spec: Container, status: ContainerStatus, now: float, horizon: float) -> None:
    running, current, last = status.state.running, status.state.terminated, status.last_state.terminated
    count, deleting = status.restart_count, pod.deletion is not None
    current_id = (current.container_id if current else "") or status.container_id

    def find_or_add(container_id: str, started_at: float, restarts: int) -> ContainerInstance:
        instance = pod.instance(container_id)
        if instance is None:
            instance = ContainerInstance(container_id, sys.intern(spec.name), started_at, max(restarts, 0), main=False)
            pod.instances.append(instance)
        instance.image = instance.image or sys.intern(spec.image)
        if probe := spec.liveness_probe or spec.startup_probe:
            instance.probed, instance.probe_grace = True, probe.termination_grace_period_seconds
        return instance

    def ended(block: Terminated, container_id: str, restarts: int) -> None:
        finished, known = epoch(block.finished_at), pod.instance(container_id) is not None
        if not container_id or block.reason in SYNTHETIC_REASONS or (block.reason in NEVER_RAN and not known):
            return
        instance = find_or_add(container_id, epoch(block.started_at) or finished or now, restarts)
        if instance.exit is None or instance.exit.how != "reported":
            instance.exit = Exit(now, "reported", finished, block.exit_code, block.reason, after_deletion=deleting)
        elif block.reason == "OOMKilled":
            instance.exit = replace(instance.exit, reason=block.reason)  # The runtime may learn of it after the exit.
        if not known and (finished or 0) < horizon:
            instance.closed = instance.from_before = True

    for instance in pod.running():
        if instance.container == spec.name and instance.image:
            instance.new_image = spec.image if spec.image != instance.image else ""
    replaced = bool(running or current) and bool(current_id)
    if last:
        # While it waits to start again, the count and the id are still those of the instance that ended.
        ended(last, last.container_id, count - 1 if replaced else count)
    if current:
        ended(current, current_id, count)
    if running and current_id:
        instance = find_or_add(current_id, epoch(running.started_at) or now, count)
        instance.ready = status.ready
        if instance.exit and not instance.closed and instance.exit.how != "reported" and not pod.terminal:
            instance.exit = None


def _close_replaced(pod: PodState, status: ContainerStatus, now: float) -> None:
    """Ends the instances that were replaced without the status ever showing their exit."""
    running, current, last = status.state.running, status.state.terminated, status.last_state.terminated
    idless = next((b for b in (current, last) if b and (b.reason in SYNTHETIC_REASONS or not b.container_id)), None)
    deleting = pod.deletion is not None
    for instance in pod.running():
        if instance.container != status.name or (running and instance.id == status.container_id):
            continue
        if idless and idless.reason not in SYNTHETIC_REASONS:
            finished, code = epoch(idless.finished_at), idless.exit_code
            instance.exit = Exit(now, "reported", finished, code, idless.reason, after_deletion=deleting)
        elif idless or current or (running and status.container_id) or status.restart_count > instance.restarts:
            starts = (other.started_at for other in pod.instances if other.container == status.name)
            at = min((start for start in starts if start > instance.started_at), default=None)
            instance.exit = Exit(now, "unreported", at, reason=idless.reason if idless else "", after_deletion=deleting)


def _account_for_count(
    pod: PodState, status: ContainerStatus, now: float, horizon: float, has_new_instance: bool
) -> None:
    """Adds the instances that a jump in the restart count implies, with ids that every exporter derives alike."""
    name, count = sys.intern(status.name), status.restart_count
    born_since = horizon <= pod.created <= now - count
    accounted = pod.counts.get(name, -1 if born_since or not count else count)
    blocks = (status.state.terminated, status.last_state.terminated)
    inflated = any(block and block.reason in (*SYNTHETIC_REASONS, *NEVER_RAN) for block in blocks)
    # A kubelet that has just started shows 0 for a moment.
    pod.counts[name] = count if has_new_instance else max(accounted, count) if inflated else accounted
    if inflated or not has_new_instance or count <= accounted + 1:
        return
    shown = {instance.restarts: instance for instance in pod.instances if instance.container == name}
    for restarts in range(max(accounted + 1, count - MAX_UNSEEN), count):
        if restarts not in shown:
            at = min((instance.started_at for n, instance in shown.items() if n > restarts), default=now)
            instance = ContainerInstance(f"{UNSEEN}{pod.uid}/{name}/{restarts}", name, at, restarts, main=False)
            instance.exit = Exit(now, "unreported", at)
            pod.instances.append(instance)
