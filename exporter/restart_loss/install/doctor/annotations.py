"""Checks the `restart-loss/` annotations on workloads, on their pod templates and on their pods."""

from collections import defaultdict
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import msgspec

from restart_loss.config import Settings
from restart_loss.evidence import Workload
from restart_loss.install.doctor.annotation_rules import misplaced, mistakes
from restart_loss.install.doctor.check_result import CheckResult
from restart_loss.install.doctor.visibility import BLIND
from restart_loss.kube.client import PODS, Api, ApiError, Resource
from restart_loss.sources.kubernetes.state.objects import ApiFields, Metadata, PodSpec
from restart_loss.sources.kubernetes.state.own_metadata import INTERMEDIATE_KINDS, PREFIX, WORKLOAD_KINDS, ours
from restart_loss.sources.kubernetes.state.owners import Owners
from restart_loss.sources.kubernetes.state.pod_workload import likely_workload, workload_of

PAGE = 100  # Objects in one answer. `doctor` shares the exporter's memory limit.


class _Marks(ApiFields, frozen=True):
    labels: dict[str, str] | None = None
    annotations: dict[str, str] | None = None


class _Spec(PodSpec, frozen=True):
    template: "_Object | None" = None
    job_template: "_Object | None" = None


class _Object(ApiFields, frozen=True):
    """A pod, a workload, or a template inside one."""

    metadata: _Marks | None = None
    spec: _Spec | None = None


class _Named(ApiFields, frozen=True):
    metadata: Metadata


class _Continue(ApiFields, frozen=True):
    token: str = msgspec.field(default="", name="continue")


class _Page(ApiFields, frozen=True):
    metadata: _Continue = _Continue()
    items: list[msgspec.Raw] | None = None


class _Written(NamedTuple):
    where: str
    annotations: tuple[tuple[str, str], ...]
    misplaced: tuple[str, ...]


class _Found:
    def __init__(self) -> None:
        self.written: defaultdict[Workload, dict[_Written, None]] = defaultdict(dict)
        self.containers: defaultdict[Workload, set[str]] = defaultdict(set)

    def add(self, workload: Workload, where: str, found: _Object) -> None:
        marks, spec = found.metadata or _Marks(), found.spec or _Spec()
        annotations = tuple(pair for pair in (marks.annotations or {}).items() if "loss" in pair[0].lower())
        self.written[workload][_Written(where, annotations, tuple(misplaced(marks.labels or {})))] = None
        self.containers[workload] |= {each.name for each in (*spec.containers, *(spec.init_containers or ()))}
        if inner := spec.template or spec.job_template:
            self.add(workload, "its pod template" if spec.template else "its job template", inner)


def check_annotations(
    api: Api | None, settings: Settings, namespaces: Iterable[str], evidence: Iterable[CheckResult]
) -> Iterator[CheckResult]:
    """Also passes `evidence` on, without its advice to add an annotation where there is one to be mended."""
    results = list(_check(api, settings, namespaces)) if api else []
    yield from results
    bad_routes = {result.subject for result in results if f"{PREFIX}route" in result.text}
    for result in evidence:
        if result.check == "evidence" and result.subject in bad_routes and f"{PREFIX}routes" in result.text:
            yield result._replace(text=f"{BLIND} Fix its routes annotation, as described above.")
        else:
            yield result


def _check(api: Api, settings: Settings, namespaces: Iterable[str]) -> Iterator[CheckResult]:
    found = _Found()
    try:
        watched = [workload for namespace in namespaces for workload in _read(api, settings, namespace, found)]
    except ApiError as error:
        yield CheckResult("warning", "annotations", "", f"they were not checked: {error}")
        return
    faults = [fault for workload in sorted(watched) for fault in _faults(workload, found)]
    yield from faults
    if not faults and any(ours(dict(each.annotations)) for workload in watched for each in found.written[workload]):
        yield CheckResult("ok", "annotations", "", "they are valid")


def _faults(workload: Workload, found: _Found) -> Iterator[CheckResult]:
    places: dict[str, str] = {}  # A pod repeats the mistakes of its template.
    own = {name for each in found.written[workload] if each.where == "its metadata" for name, _ in each.annotations}
    for where, annotations, labels in found.written[workload]:
        in_force = {name: text for name, text in annotations if where == "its metadata" or name not in own}
        for mistake in (*mistakes(in_force, found.containers[workload]), *labels):
            places.setdefault(mistake, where)
    for mistake, where in places.items():
        yield CheckResult("fault", "annotations", str(workload), f"in {where}, {mistake}")


def _read(api: Api, settings: Settings, namespace: str, found: _Found) -> set[Workload]:
    """Returns the workloads that are watched."""
    owned: set[Workload] = set()
    above: dict[str, Workload] = {}  # By the uid of a ReplicaSet or a Job.
    for resource, (version, kind) in WORKLOAD_KINDS.items():
        try:
            for meta, each in _listed(api, Resource(resource, version), namespace):
                if kind in INTERMEDIATE_KINDS and meta.controller:
                    above[meta.uid] = Workload(meta.namespace, meta.controller.kind, meta.controller.name)
                else:
                    owned.add(workload := Workload(meta.namespace, kind, meta.name))
                    found.add(workload, "its metadata", each)
        except ApiError as error:
            if error.status not in (403, 404):  # The check of permissions tells of those.
                raise
    with_pods: set[Workload] = set()
    own_pod = settings.sidecar.pod
    for meta, each in _listed(api, PODS, namespace, "" if own_pod else settings.selector):
        if own_pod in (None, meta.name) and not meta.deletion_timestamp:
            known = workload_of(meta, Owners()) or above.get(meta.controller.uid if meta.controller else "")
            with_pods.add(workload := known or likely_workload(meta))
            found.add(workload, "a pod", each)
    return with_pods if own_pod or settings.selector else with_pods | owned


def _listed(api: Api, resource: Resource, namespace: str, selector: str = "") -> Iterator[tuple[Metadata, _Object]]:
    token = ""
    while True:
        answer = api.get_bytes(resource.path(namespace), {"limit": PAGE, "continue": token, "labelSelector": selector})
        try:
            page = msgspec.json.decode(answer, type=_Page)
        except msgspec.DecodeError:
            raise ApiError(f"{api.server} gave no list of {resource.name}: check that it is an API server.") from None
        for item in page.items or ():
            try:
                yield msgspec.json.decode(item, type=_Named).metadata, msgspec.json.decode(item, type=_Object)
            except msgspec.DecodeError:
                continue  # The exporter skips it too, and counts it.
        if not (token := page.metadata.token):
            return
