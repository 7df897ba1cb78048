"""The state kept for each pod, and for each start of its containers."""

from typing import Literal

import msgspec

from restart_loss.evidence import Cause, Process, StopSettings, Workload
from restart_loss.sources.kubernetes.state.objects import Reference

UNSEEN = "unseen://"  # The id prefix of an instance inferred from a restart count.


class CauseFinding(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A cause, and what established it."""

    cause: Cause
    detail: dict[str, str] = {}
    firm: bool = True  # False while late Events or owners could still overturn it.
    began_at: float | None = None
    grace: float | None = None


class Deletion(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """A pod's deletion as first seen, since the kubelet's final delete overwrites its time and grace period."""

    at: float | None  # None when only the kubelet's final delete was seen.
    grace: float
    seen_at: float
    watched: bool = True  # Seen as it happened, rather than in a list.
    unready_peers: int = 0  # Pods of the same StatefulSet or DaemonSet that were out of service then.


class Disruption(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    """The DisruptionTarget condition, or the reason in the pod's status."""

    reason: str
    message: str
    at: float | None


class Exit(msgspec.Struct, frozen=True, omit_defaults=True, gc=False):
    seen_at: float
    how: Literal[
        "reported",  # The runtime gave an exit code.
        "unreported",  # The pod's status has moved on without one.
        "removed",  # The pod was deleted from the API while the container still read as running.
        "vanished",  # A list no longer shows the pod.
        "unwatched",  # The pod left the selector, or is now ignored.
        "presumed",  # Its grace period is long over, or its pod's sidecar got SIGTERM.
    ]
    at: float | None = None
    code: int | None = None
    reason: str = ""
    alive_at: float | None = None  # When it was last known to be alive, if the end was not seen.
    after_deletion: bool = False  # The pod was being deleted when this was seen.


class ContainerInstance(msgspec.Struct, gc=False):
    """One start of a container. A restart makes a new instance."""

    id: str
    container: str
    started_at: float
    restarts: int
    main: bool
    sidecar: bool = False
    image: str = ""  # In the pod's spec when it was first seen.
    new_image: str = ""
    probed: bool = False
    probe_grace: int | None = None
    stop: StopSettings | None = None
    ready: bool = False
    stopping_at: float | None = None  # When its termination began, from an Event or the ledger.
    exit: Exit | None = None
    closed: bool = False  # Its exit has been reported, or needs no report from this exporter.
    from_before: bool = False  # It ended before the period that this exporter reports on.
    emitted: Process | None = None  # The evidence last emitted for it.


class PodState(msgspec.Struct, gc=False):
    workload: Workload
    name: str
    uid: str
    created: float
    instances: list[ContainerInstance] = []  # Oldest first.
    counts: dict[str, int] = {}  # The highest restart count that is accounted for, by container.
    owner: Reference | None = None
    version: int = 0
    # Digests of that version. Setting the first to 0 has the next version read whole.
    spec_digest: int = 0
    status_digest: int = 0
    instances_digest: int = 0
    labels: dict[str, str] = {}
    revision: str = ""
    template_generation: str = ""
    own_annotations: dict[str, str] = {}
    annotations: dict[str, str] = {}  # Its own, overlaid with those of its workload.
    ips: tuple[str, ...] = ()
    node: str = ""
    phase: str = ""
    restart_policy: str = "Always"
    grace: int = 30
    ready_at: float | None = None  # None while it is not Ready.
    node_silent_at: float | None = None
    deletion: Deletion | None = None
    disruption: Disruption | None = None
    deleter: CauseFinding | None = None  # Who deleted it. Kept, since owners change during a long grace period.
    gone_at: float | None = None
    sidecar_stopped_at: float | None = None
    due: float | None = None  # When it is next looked at.
    restored: bool = False  # Known only from the ledger or another exporter.
    saved_digest: int = 0  # A digest of what its saved states last said.

    @property
    def namespace(self) -> str:
        return self.workload.namespace

    @property
    def terminal(self) -> bool:
        return self.phase in ("Succeeded", "Failed")

    @property
    def is_steady(self) -> bool:
        """Whether nothing is ending in it, so that only a change to the pod can give new evidence."""
        if self.deletion or self.gone_at is not None or self.sidecar_stopped_at is not None or self.due is not None:
            return False
        return not [instance for instance in self.instances if instance.exit and not instance.closed]

    def instance(self, container_id: str) -> ContainerInstance | None:
        for instance in self.instances:
            if instance.id == container_id:
                return instance
        return None

    def restarted(self, instance: ContainerInstance) -> bool:
        """Whether a later instance exists. Compares times first, since restart counts can fall back to 0."""
        order = (instance.started_at, instance.restarts)
        return any(o.container == instance.container and (o.started_at, o.restarts) > order for o in self.instances)

    def running(self) -> list[ContainerInstance]:
        return [instance for instance in self.instances if instance.exit is None and not instance.closed]

    def end_all(self, end: Exit) -> None:
        for instance in self.running():
            instance.exit = end
