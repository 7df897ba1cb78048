"""The watched pods and their containers, by uid, name and IP. Only the Kubernetes reader writes to it."""

import msgspec

from restart_loss.evidence import Workload


class Instance(msgspec.Struct, frozen=True, gc=False):
    """One start of a container."""

    id: str  # The container id, which is also the id of its `Process`.
    container: str
    started_at: float
    main: bool = True
    ended_at: float | None = None
    previous: bool = False  # A newer instance has started, so its log is served only as the previous one.
    from_before: bool = False  # It had ended before anything watched it, so its log is not wanted.
    image: str = ""


class Pod(msgspec.Struct, frozen=True, gc=False):
    workload: Workload
    name: str
    uid: str
    instances: tuple[Instance, ...]  # Oldest first, without ignored containers.
    ips: tuple[str, ...] = ()
    annotations: dict[str, str] = {}  # Only those that begin with `restart-loss/`.
    deleted: bool = False  # Gone from the API; it stays here a while for late lines.
    revision: str = ""
    labels: dict[str, str] = {}

    def instance_at(self, time: float, container: str | None = None) -> Instance | None:
        """The instance that was running then: of the named container, or else of the main one."""
        own = [i for i in self.instances if (i.container == container if container else i.main)]
        own = [i for i in own if i.container == own[0].container]
        return next((i for i in reversed(own) if i.started_at <= time), own[0] if own else None)


class PodIndex:
    """Written on the pipeline's thread. Other threads may read `version`, `pods`, `annotations` and `by_uid`."""

    def __init__(self) -> None:
        self.version = 0
        self._by_uid: dict[str, Pod] = {}
        self._by_name: dict[tuple[str, str], str] = {}
        self._by_ip: dict[str, str] = {}

    def put(self, pod: Pod) -> None:
        known = self._by_uid.get(pod.uid)
        if known == pod:
            return
        self._by_uid[pod.uid] = pod
        # Names and addresses are used again, and a late update of the old pod must not take them back.
        if known is None and not (pod.deleted and (pod.workload.namespace, pod.name) in self._by_name):
            self._by_name[pod.workload.namespace, pod.name] = pod.uid
        for ip in pod.ips:
            if known is None or ip not in known.ips:
                self._by_ip[ip] = pod.uid
        self.version += 1

    def remove(self, uid: str) -> None:
        pod = self._by_uid.pop(uid, None)
        if pod is None:
            return
        if self._by_name.get((pod.workload.namespace, pod.name)) == uid:
            del self._by_name[pod.workload.namespace, pod.name]
        for ip in pod.ips:
            if self._by_ip.get(ip) == uid:
                del self._by_ip[ip]
        self.version += 1

    def pods(self) -> list[Pod]:
        return list(self._by_uid.values())

    def annotations(self) -> dict[Workload, dict[str, str]]:
        """Those of each workload's newest pod, which include the workload's own."""
        return {pod.workload: pod.annotations for pod in self.pods() if not pod.deleted}

    def by_uid(self, uid: str) -> Pod | None:
        return self._by_uid.get(uid)

    def by_name(self, namespace: str, name: str) -> Pod | None:
        return self._by_uid.get(self._by_name.get((namespace, name), ""))

    def by_ip(self, ip: str) -> Pod | None:
        return self._by_uid.get(self._by_ip.get(ip, ""))
