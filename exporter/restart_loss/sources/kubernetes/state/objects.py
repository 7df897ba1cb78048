"""Structs for the fields of Kubernetes objects that are used. Skipping the other fields keeps decoding fast."""

from collections.abc import Hashable
from datetime import datetime
from functools import lru_cache
from typing import Annotated, TypeVar, cast

import msgspec
from msgspec import field

Time = Annotated[datetime, msgspec.Meta(tz=True)] | None
_Value = TypeVar("_Value", bound=Hashable)
Name = Annotated[str, msgspec.Meta(min_length=1)]

TEMPLATE_HASH, ARGO_HASH, REVISION_HASH = "pod-template-hash", "rollouts-pod-template-hash", "controller-revision-hash"


def epoch(time: datetime | None) -> float | None:
    """None also for 1970 and before, which is how runtimes write "never"."""
    seconds = time.timestamp() if time else 0
    return seconds if seconds > 0 else None


def shared(value: _Value) -> _Value:
    """One copy of an immutable value for all the pods that have it."""
    return cast("_Value", _first_copy(value))


_first_copy = lru_cache(maxsize=2000)(lambda value: value)


class ApiFields(msgspec.Struct, frozen=True, rename="camel", gc=False):
    pass


class Reference(ApiFields, frozen=True):
    kind: str = ""
    name: str = ""
    uid: str = ""
    namespace: str = ""
    controller: bool | None = None
    field_path: str = ""
    api_version: str = ""


class Metadata(ApiFields, frozen=True):
    name: Name
    uid: Name
    namespace: str = ""
    resource_version: str = ""
    generation: int = 0
    creation_timestamp: Time = None
    deletion_timestamp: Time = None
    deletion_grace_period_seconds: int | None = None
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None
    owner_references: tuple[Reference, ...] | None = None

    @property
    def controller(self) -> Reference | None:
        for owner in self.owner_references or ():
            if owner.controller:
                return owner
        return None

    def label(self, name: str) -> str:
        return self.labels.get(name, "") if self.labels else ""

    @property
    def version(self) -> int:
        """Orders the versions of one object; 0 where the server's versions are not numbers."""
        return number(self.resource_version) or 0


def number(text: str) -> int | None:
    return int(text) if text.isdecimal() and len(text) <= 20 else None


class Probe(ApiFields, frozen=True):
    termination_grace_period_seconds: int | None = None


class Exec(ApiFields, frozen=True):
    command: tuple[str, ...] | None = None


class Sleep(ApiFields, frozen=True):
    seconds: int = 0


class Hook(ApiFields, frozen=True):
    exec: Exec | None = None
    sleep: Sleep | None = None


class Lifecycle(ApiFields, frozen=True):
    pre_stop: Hook | None = None


class Container(ApiFields, frozen=True):
    name: str
    image: str = ""
    restart_policy: str = ""
    liveness_probe: Probe | None = None
    startup_probe: Probe | None = None
    command: tuple[str, ...] | None = None
    args: tuple[str, ...] | None = None
    lifecycle: Lifecycle | None = None


class PodSpec(ApiFields, frozen=True):
    containers: tuple[Container, ...] = ()
    init_containers: tuple[Container, ...] | None = None
    restart_policy: str = "Always"
    termination_grace_period_seconds: int = 30
    node_name: str = ""


class Running(ApiFields, frozen=True):
    started_at: Time = None


class Terminated(ApiFields, frozen=True):
    exit_code: int = 0
    reason: str = ""
    started_at: Time = None
    finished_at: Time = None
    container_id: str = field(default="", name="containerID")


class ContainerState(ApiFields, frozen=True):
    running: Running | None = None
    terminated: Terminated | None = None


class ContainerStatus(ApiFields, frozen=True):
    name: str
    container_id: str = field(default="", name="containerID")
    restart_count: int = 0
    ready: bool = False
    state: ContainerState = ContainerState()
    last_state: ContainerState = ContainerState()


class Condition(ApiFields, frozen=True):
    type: str = ""
    status: str = ""
    reason: str = ""
    message: str = ""
    last_transition_time: Time = None


class Address(ApiFields, frozen=True):
    ip: str = ""


class PodStatus(ApiFields, frozen=True):
    phase: str = ""
    reason: str = ""
    message: str = ""
    conditions: tuple[Condition, ...] | None = None
    container_statuses: tuple[ContainerStatus, ...] | None = None
    init_container_statuses: tuple[ContainerStatus, ...] | None = None
    pod_ip: str = field(default="", name="podIP")
    pod_ips: tuple[Address, ...] | None = field(default=None, name="podIPs")
    host_ip: str = field(default="", name="hostIP")


class PodObject(ApiFields, frozen=True):
    metadata: Metadata
    spec: PodSpec = PodSpec()
    status: PodStatus = PodStatus()


class PodParts(ApiFields, frozen=True):
    """A pod whose spec and status are yet to be decoded, since many updates change neither."""

    metadata: Metadata
    spec: msgspec.Raw = msgspec.Raw(b"{}")
    status: msgspec.Raw = msgspec.Raw(b"{}")

    def decoded(self) -> PodObject:
        return PodObject(self.metadata, _decode_spec(self.spec), decode_status(self.status))


class Series(ApiFields, frozen=True):
    last_observed_time: Time = None


class EventObject(ApiFields, frozen=True):
    involved_object: Reference
    reason: str = ""
    message: str = ""
    first_timestamp: Time = None
    last_timestamp: Time = None
    event_time: Time = None
    series: Series | None = None
    count: int | None = None


class TemplateAnnotations(ApiFields, frozen=True):
    restarted_at: str = field(default="", name="kubectl.kubernetes.io/restartedAt")


class TemplateMetadata(ApiFields, frozen=True):
    annotations: TemplateAnnotations | None = None


class Template(ApiFields, frozen=True):
    metadata: TemplateMetadata | None = None
    spec: PodSpec | None = None


class RollingUpdate(ApiFields, frozen=True):
    partition: int = 0
    max_unavailable: int | str = 1
    max_surge: int | str = 0


class UpdateStrategy(ApiFields, frozen=True):
    type: str = "RollingUpdate"
    rolling_update: RollingUpdate | None = None


class Ordinals(ApiFields, frozen=True):
    start: int = 0


class OwnerSpec(ApiFields, frozen=True):
    replicas: int = 1
    parallelism: int = 1
    suspend: bool = False
    template: Template | None = None
    update_strategy: UpdateStrategy = UpdateStrategy()
    strategy: UpdateStrategy | None = None  # A Deployment's.
    ordinals: Ordinals | None = None
    restart_at: Time = None
    scale_target_ref: Reference | None = None


class OwnerStatus(ApiFields, frozen=True):
    update_revision: str = ""
    desired_number_scheduled: int = 0
    last_scale_time: Time = None
    abort: bool = False
    conditions: tuple[Condition, ...] | None = None


class OwnerObject(ApiFields, frozen=True):
    """Any controller, a ControllerRevision or an autoscaler: the fields that they share by name mean the same."""

    metadata: Metadata
    spec: OwnerSpec = OwnerSpec()
    status: OwnerStatus = OwnerStatus()
    revision: int = 0


_decode_spec = msgspec.json.Decoder(PodSpec).decode
decode_status = msgspec.json.Decoder(PodStatus).decode
decode_pod = msgspec.json.Decoder(PodParts).decode
decode_event = msgspec.json.Decoder(EventObject).decode
decode_owner = msgspec.json.Decoder(OwnerObject).decode
