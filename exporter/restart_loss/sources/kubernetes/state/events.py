"""Keeps the Kubernetes Events that can explain a death, indexed by the object that each is about."""

import re
from collections import OrderedDict
from collections.abc import Iterator
from typing import Literal

import msgspec
from msgspec.structs import replace

from restart_loss.sources.kubernetes.state.objects import EventObject, epoch
from restart_loss.sources.kubernetes.state.owners import REPLICA_SET_KINDS

MAX_SUBJECTS = 20_000
MAX_EVENTS = 24  # For each subject.
MAX_MESSAGE = 300
KEEP = 3600.0  # As long as the API server keeps an Event by default.

Topic = Literal[
    "stopping",
    "restarted",
    "probe_kill",
    "probe_failure",
    "redefined",
    "hook_failed",
    "sandbox_changed",
    "evicted",
    "preempted",
    "tainted",
    "drained",
    "node_not_ready",
    "controller_delete",
    "deleted_a_pod",
    "scaled_down",
    "scaled_up",
    "rescaled",
    "job_completed",
]

_BY_REASON: dict[str, Topic] = {
    "Evicted": "evicted",
    "EvictedByVPA": "drained",
    "Preempted": "preempted",
    "Preempting": "preempted",
    "NodeNotReady": "node_not_ready",
    "SandboxChanged": "sandbox_changed",
    "FailedPostStartHook": "hook_failed",
    "SuccessfulRescale": "rescaled",
    "KEDAScaleTargetDeactivated": "rescaled",
    "Completed": "job_completed",
}
_BY_MESSAGE: dict[str, tuple[tuple[re.Pattern[str], Topic], ...]] = {
    "Killing": (
        (re.compile(r"failed (?:liveness|startup) probe"), "probe_kill"),
        (re.compile(r"definition changed|resize requires restart"), "redefined"),
        (re.compile(r"FailedPostStartHook"), "hook_failed"),
        (re.compile(r"Stopping container"), "stopping"),
    ),
    "Unhealthy": ((re.compile(r"(?:Liveness|Startup) probe"), "probe_failure"),),
    "TaintManagerEviction": ((re.compile(r"Marking for deletion"), "tainted"),),
    # Karpenter evicts a node's pods, and at the node's deadline deletes those that are left.
    "Evicted": ((re.compile(r"^Evicted pod"), "drained"),),
    "Disrupted": ((re.compile(r"Deleting the pod"), "drained"),),
    "ScaleDown": ((re.compile(r"deleting pod for node scale down"), "drained"),),  # The cluster autoscaler.
    "SuccessfulDelete": ((re.compile(r"(?i)deleted? pod:? (?P<subject>\S+)"), "controller_delete"),),
    "ScalingReplicaSet": (
        (re.compile(r"(?i)scaled down replica ?set (?P<subject>\S+)"), "scaled_down"),
        (re.compile(r"(?i)scaled up replica ?set (?P<subject>\S+)"), "scaled_up"),
    ),
    "KEDAScaleTargetDeactivated": ((re.compile(r"Deactivated \S+ [^/\s]+/(?P<subject>\S+)"), "rescaled"),),
}


class ObjectEvent(msgspec.Struct, frozen=True, order=True, gc=False):
    at: float
    topic: Topic
    message: str
    uid: str  # Of the subject; empty when the Event does not say.
    container: str
    sender: str  # The name of the object in the Event's `involvedObject`.
    starts: int = 0  # For `restarted`: how often the container had been started by then.


class Events:
    def __init__(self) -> None:
        self._events: OrderedDict[tuple[str, str], tuple[float, list[ObjectEvent]]] = OrderedDict()

    def add(self, event: EventObject, now: float) -> ObjectEvent | None:
        """Returns the Event's latest occurrence, or None if it is of a kind that is ignored."""
        about = event.involved_object
        topic, subject = _BY_REASON.get(event.reason), about.name
        message = event.message[:MAX_MESSAGE]
        for pattern, candidate in _BY_MESSAGE.get(event.reason, ()):
            if found := pattern.search(event.message):
                topic, subject = candidate, found.groupdict().get("subject", subject)
                break
        if event.reason == "Started" and (event.count or 0) > 1:
            topic = "restarted"
        if topic is None:
            return None
        latest = event.series.last_observed_time if event.series else event.last_timestamp
        # A combined Event's first timestamp belongs to an earlier message.
        first = None if message.startswith("(combined") else event.first_timestamp or event.event_time
        uid = about.uid if subject == about.name else ""
        container = about.field_path.partition("{")[2].removesuffix("}")
        times = {float(int(at)) for at in (epoch(first), epoch(latest)) if at} or {float(int(now))}
        events = [ObjectEvent(at, topic, message, uid, container, about.name) for at in times]
        if topic == "restarted":
            events = [replace(max(events), starts=event.count or 0)]
        self._store(about.namespace, subject, events, now)
        if topic == "controller_delete" and about.kind in REPLICA_SET_KINDS:
            self._store(
                about.namespace, about.name, [ObjectEvent(max(times), "deleted_a_pod", subject, "", "", "")], now
            )
        return max(events)

    def _store(self, namespace: str, subject: str, new: list[ObjectEvent], now: float) -> None:
        _, events = self._events.pop((namespace, subject), (now, []))
        events += [object_event for object_event in new if object_event not in events]
        events.sort()
        while len(events) > MAX_EVENTS:
            # Failing probes and restarts repeat without end, and must not push out the kill that follows them.
            repeats = (e for e in events[:-1] if e.topic in ("probe_failure", "restarted", "scaled_up"))
            events.remove(next(repeats, events[0]))
        self._events[namespace, subject] = (now, events)
        while len(self._events) > MAX_SUBJECTS or next(iter(self._events.values()))[0] < now - KEEP:
            self._events.popitem(last=False)

    def since(self, topic: Topic, time: float) -> Iterator[tuple[str, str, ObjectEvent]]:
        """Each with the namespace and the name of its subject."""
        for (namespace, name), (_, events) in self._events.items():
            yield from ((namespace, name, event) for event in events if event.topic == topic and event.at >= time)

    def find(
        self,
        topic: Topic,
        namespace: str,
        name: str,
        between: tuple[float, float],
        uid: str = "",
        container: str = "",
    ) -> list[ObjectEvent]:
        """Oldest first. An Event that names no uid or container matches any."""
        _, events = self._events.get((namespace, name), (0, ()))
        return [
            object_event
            for object_event in events
            if object_event.topic == topic
            and between[0] <= object_event.at <= between[1]
            and (not uid or object_event.uid in ("", uid))
            and (not container or object_event.container in ("", container))
        ]
