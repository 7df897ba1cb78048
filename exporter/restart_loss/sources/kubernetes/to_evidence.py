"""Turns a pod's state into evidence, and into its entry in the pod index."""

import math

from msgspec.structs import replace

from restart_loss.durations import parse_duration
from restart_loss.evidence import Death, Process, death_id
from restart_loss.sources.kubernetes.causes.container_exits import grace_expired
from restart_loss.sources.kubernetes.state.pods import UNSEEN, CauseFinding, ContainerInstance, Exit, PodState
from restart_loss.sources.pod_index import Instance, Pod


def entry(pod: PodState) -> Pod:
    instances = tuple(
        Instance(
            instance.id,
            instance.container,
            instance.started_at,
            instance.main,
            ended_at=(instance.exit.at or instance.exit.seen_at) if instance.exit else None,
            previous=pod.restarted(instance),
            from_before=instance.from_before,
            image=instance.image,
        )
        for instance in pod.instances
        if not instance.id.startswith(UNSEEN)
        and not (instance.exit and instance.exit.how == "unwatched" and not pod.gone_at)
    )
    return Pod(
        pod.workload,
        pod.name,
        pod.uid,
        instances,
        pod.ips,
        pod.annotations,
        pod.gone_at is not None,
        pod.revision,
        pod.labels,
    )


def process(pod: PodState, instance: ContainerInstance, now: float, ended_at: float | None = None) -> Process | None:
    """None if nothing has changed since it was last emitted."""
    previous = instance.emitted
    ready_at, terminating_at = (previous.ready_at, previous.terminating_at) if previous else (None, None)
    if instance.exit is None or instance.exit.after_deletion:
        if ready_at is None and instance.exit is None and pod.ready_at is not None:
            ready_at = max(pod.ready_at, instance.started_at)
        terminating_at = terminating_at or instance.stopping_at or (pod.deletion.at if pod.deletion else None)
    latest = Process(
        pod.workload,
        instance.started_at,
        instance.id,
        pod.name,
        pod.uid,
        instance.container,
        seen_at=previous.seen_at if previous else now,
        main=instance.main,
        revision=pod.revision,
        restarts=instance.restarts,
        ready_at=ready_at,
        terminating_at=terminating_at,
        ended_at=ended_at,
        group=pod.annotations.get("restart-loss/group", "").strip(),
        step_interval=interval_seconds(pod.own_annotations.get("restart-loss/step-interval")),
        node=pod.node,
        stop=instance.stop,
    )
    if latest == previous:
        return None
    instance.emitted = latest
    return latest


def death(pod: PodState, instance: ContainerInstance, end: Exit, finding: CauseFinding) -> Death:
    at = max(end.at or _estimate(pod, end, finding), instance.started_at)
    began_at = finding.began_at or end.alive_at or at
    detail = {name: text for name, text in finding.detail.items() if text}
    if end.code is not None:
        detail["exit_code"] = str(end.code)
    if end.reason:
        detail["reason"] = end.reason
    if end.reason == "OOMKilled" and finding.cause != "oom_killed":
        detail["oom"] = "a process in the container was OOM-killed, perhaps long before"
    stays = not (end.after_deletion or pod.terminal) and end.how in ("reported", "unreported")
    will_restart = pod.restart_policy != "Never" or instance.sidecar
    return Death(
        pod.workload,
        at,
        death_id(instance.id),
        instance.id,
        pod.name,
        pod.uid,
        instance.container,
        finding.cause,
        began_at=min(max(began_at, instance.started_at), at),
        seen_at=end.seen_at,
        forced=grace_expired(finding, replace(end, at=at)),
        in_place=pod.restarted(instance) or (stays and will_restart and finding.cause not in ("evicted", "preempted")),
        # After a reboot the runtime gives the time at which it came back.
        estimated=end.how != "reported" or end.at is None or end.reason == "Unknown",
        detail=detail,
    )


def _estimate(pod: PodState, end: Exit, finding: CauseFinding) -> float:
    """The latest time at which the container can have been alive."""
    noticed = float(int(end.seen_at))
    if finding.cause == "node_lost":
        return (pod.deletion.at if pod.deletion else None) or noticed
    if finding.began_at is not None and finding.grace is not None:
        return min(finding.began_at + finding.grace, noticed)
    return noticed


def interval_seconds(text: str | None) -> float | None:
    try:
        seconds = parse_duration(text) or float(text) if text else 0
    except ValueError:
        return None
    return seconds if 0 < seconds < math.inf else None
