"""Reports each workload's labels and alert policy as evidence, since a loss may be judged after it is gone."""

from collections.abc import Callable, Mapping
from typing import NamedTuple

from msgspec.structs import replace

from restart_loss.evidence import Evidence, Workload, WorkloadMetadata
from restart_loss.sources.kubernetes.state.objects import Metadata
from restart_loss.sources.kubernetes.state.own_metadata import Own, OwnMetadata
from restart_loss.sources.kubernetes.state.owners import Owners
from restart_loss.sources.kubernetes.state.pods import PodState
from restart_loss.sources.kubernetes.to_evidence import interval_seconds

MAX_LABELS = 100
_KEPT_ANNOTATIONS = ("restart-loss/alert",)


class _NewestPod(NamedTuple):
    order: tuple[float, str]
    labels: dict[str, str]
    annotations: dict[str, str]


_NO_POD = _NewestPod((0, ""), {}, {})


class MetadataReports:
    def __init__(self, own_metadata: OwnMetadata, owners: Owners) -> None:
        self._own_metadata, self._owners = own_metadata, owners
        self._newest: dict[Workload, _NewestPod] = {}
        self._reported: dict[Workload, WorkloadMetadata] = {}

    def read_pod(self, pod: PodState, meta: Metadata) -> None:
        workload, order = pod.workload, (pod.created, pod.uid)
        newest = self._newest.get(workload, _NO_POD)
        pod.labels = newest.labels if meta.labels == newest.labels else meta.labels or {}  # One copy for all.
        if order < newest.order:
            return
        if order != newest.order:
            self._reported.pop(workload, None)  # The last report may have expired while it had no pod.
        self._newest[workload] = _NewestPod(order, _limited(pod.labels), _kept(meta.annotations))
        if workload.kind == "Pod":
            self._own_metadata.presume(workload, Own("v1", meta.uid))
        elif (above := meta.controller) and above.kind == workload.kind:
            self._own_metadata.presume(workload, Own(above.api_version, above.uid))

    def restore(self, stored: WorkloadMetadata) -> None:
        """For a workload that was deleted, or scaled to zero, before this exporter started."""
        self._newest.setdefault(stored.workload, _NewestPod(_NO_POD.order, stored.pod_labels, stored.pod_annotations))
        if self._own_metadata.of(stored.workload) is None:
            own = Own(stored.api_version, stored.uid, stored.labels, stored.annotations)
            self._own_metadata.presume(stored.workload, own)

    def report(self, workload: Workload, now: float) -> list[Evidence]:
        """Empty if nothing has changed."""
        own, pod = self._own_metadata.of(workload) or Own("", ""), self._newest.get(workload, _NO_POD)
        top = self._owners.top(workload)
        latest = WorkloadMetadata(
            workload,
            0,
            own.api_version,
            own.uid,
            revision=top.desired.revision if top else "",
            step_interval=interval_seconds(own.annotations.get("restart-loss/step-interval")),
            labels=_limited(own.labels),
            annotations=_kept(own.annotations),
            pod_labels=pod.labels,
            pod_annotations=pod.annotations,
        )
        if latest == self._reported.get(workload):
            return []
        self._reported[workload] = latest
        return [replace(latest, at=now)]

    def keep_only(self, is_needed: Callable[[Workload], bool]) -> None:
        self._newest = {workload: pod for workload, pod in self._newest.items() if is_needed(workload)}
        self._reported = {workload: each for workload, each in self._reported.items() if is_needed(workload)}


def _limited(labels: dict[str, str] | None) -> dict[str, str]:
    return dict(sorted(labels.items())[:MAX_LABELS]) if labels and len(labels) > MAX_LABELS else labels or {}


def _kept(annotations: Mapping[str, str] | None) -> dict[str, str]:
    return {name: annotations[name][:100] for name in _KEPT_ANNOTATIONS if annotations and name in annotations}
