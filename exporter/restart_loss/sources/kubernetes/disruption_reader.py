"""Tells the audit which autoscaler scales each workload, and which PodDisruptionBudget covers its pods.

Of a kind that was never listed, as when RBAC forbids it, nothing is said.
"""

from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from restart_loss.evidence import Evidence, TraitKind, Workload, WorkloadTrait
from restart_loss.judge.audit.findings import CHECKED_EVERY
from restart_loss.records import Listed, Record, WatchEvent
from restart_loss.sources.kubernetes.state.objects import ApiFields, Reference
from restart_loss.sources.pod_index import PodIndex
from restart_loss.sources.reader import Reader

_TRAITS: dict[str, TraitKind] = {"horizontalpodautoscalers": "autoscaler", "poddisruptionbudgets": "disruption_budget"}
REVIEW_EVERY = 2.0  # At most, however often pods change.


class _Requirement(ApiFields, frozen=True):
    key: str
    operator: str
    values: tuple[str, ...] | None = None

    def is_met_by(self, labels: dict[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in (self.values or ())) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")


class _Selector(ApiFields, frozen=True):
    match_labels: dict[str, str] | None = None
    match_expressions: tuple[_Requirement, ...] | None = None

    def selects(self, labels: dict[str, str]) -> bool:
        return (self.match_labels or {}).items() <= labels.items() and all(
            requirement.is_met_by(labels) for requirement in self.match_expressions or ()
        )


class _Metadata(ApiFields, frozen=True):
    name: str
    uid: str
    namespace: str = ""


class _Spec(ApiFields, frozen=True):
    selector: _Selector | None = None
    scale_target_ref: Reference | None = None


class _Object(ApiFields, frozen=True):
    """An autoscaler or a budget."""

    metadata: _Metadata
    spec: _Spec = _Spec()

    def applies_to(self, workload: Workload, labels: dict[str, str]) -> bool:
        if target := self.spec.scale_target_ref:
            return (target.kind, target.name) == (workload.kind, workload.name)
        return self.spec.selector is not None and self.spec.selector.selects(labels)


_decode = msgspec.json.Decoder(_Object).decode


class DisruptionReader(Reader):
    reads = (WatchEvent, Listed)

    def __init__(self, pod_index: PodIndex) -> None:
        self._pod_index = pod_index
        self._objects: dict[tuple[str, str], dict[str, _Object]] = {}  # By resource and namespace, and then by uid.
        self._listed: set[tuple[str, str]] = set()
        self._pods_version = 0
        self._said: dict[tuple[Workload, str], WorkloadTrait] = {}
        self._changed = False
        self._reviewed_at = 0.0

    def read(self, record: Record) -> Iterable[Evidence]:
        if isinstance(record, WatchEvent):
            if record.resource in _TRAITS:
                with suppress(msgspec.DecodeError, UnicodeDecodeError, RecursionError):
                    self._read_object(record, _decode(record.object))
        elif isinstance(record, Listed) and record.of in _TRAITS:
            self._read_list(record)
        return ()

    def tick(self, now: float) -> Iterable[Evidence]:
        changed = self._changed or self._pods_version != self._pod_index.version
        if now < self._reviewed_at + (REVIEW_EVERY if changed else CHECKED_EVERY / 2):
            return ()
        self._changed, self._pods_version, self._reviewed_at = False, self._pod_index.version, now
        # Evidence about a pod with no watched container, such as the exporter's own, would add a blind workload.
        labels = {pod.workload: pod.labels for pod in self._pod_index.pods() if pod.instances and not pod.deleted}
        self._said = {key: trait for key, trait in self._said.items() if trait.workload in labels}
        return list(self._news(labels, now))

    def _read_list(self, listed: Listed) -> None:
        self._listed.add((listed.of, listed.namespace))
        self._changed, present = True, set(listed.uids)
        for (resource, namespace), objects in self._objects.items():
            if resource == listed.of and listed.namespace in ("", namespace):
                for uid in objects.keys() - present:
                    del objects[uid]

    def _read_object(self, event: WatchEvent, found: _Object) -> None:
        meta, gone = found.metadata, event.type == "DELETED"
        objects = self._objects.setdefault((event.resource, meta.namespace), {})
        self._changed |= gone or objects.get(meta.uid) != found
        if gone:
            objects.pop(meta.uid, None)
        else:
            objects[meta.uid] = found

    def _news(self, newest_labels: dict[Workload, dict[str, str]], now: float) -> Iterator[WorkloadTrait]:
        for workload, labels in newest_labels.items():
            for resource, kind in _TRAITS.items():
                if self._listed.isdisjoint(((resource, ""), (resource, workload.namespace))):
                    continue
                objects = self._objects.get((resource, workload.namespace), {}).values()
                name = min((one.metadata.name for one in objects if one.applies_to(workload, labels)), default="")
                said = self._said.get((workload, kind))
                if said is None or said.detail != name or now >= said.until + CHECKED_EVERY:
                    self._said[workload, kind] = WorkloadTrait(workload, now, now, kind, detail=name)
                    yield self._said[workload, kind]
