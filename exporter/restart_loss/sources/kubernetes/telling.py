"""Turns a pod's state into evidence, and into its entry in the directory."""

import math

from msgspec.structs import replace

from restart_loss.evidence import Death, Process, death_id
from restart_loss.sources.directory import Instance, Pod
from restart_loss.sources.kubernetes.causes import ran_out
from restart_loss.sources.kubernetes.pods import UNSEEN, Exit, Finding, Life, PodState


def entry(pod: PodState) -> Pod:
    instances = tuple(
        Instance(
            life.id,
            life.container,
            life.started_at,
            life.main,
            ended_at=(life.exit.at or life.exit.seen_at) if life.exit else None,
            previous=pod.restarted(life),
            from_before=life.from_before,
        )
        for life in pod.lives
        if not life.id.startswith(UNSEEN) and not (life.exit and life.exit.how == "unwatched" and not pod.gone_at)
    )
    return Pod(pod.workload, pod.name, pod.uid, instances, pod.ips, pod.annotations, deleted=pod.gone_at is not None)


def process(pod: PodState, life: Life, now: float, ended_at: float | None = None) -> Process | None:
    """None unless there is something new to tell."""
    told = life.told
    ready_at, terminating_at = (told.ready_at, told.terminating_at) if told else (None, None)
    if life.exit is None or life.exit.after_deletion:
        if ready_at is None and life.exit is None and pod.ready_at is not None:
            ready_at = max(pod.ready_at, life.started_at)
        terminating_at = terminating_at or life.stopping_at or (pod.deletion.at if pod.deletion else None)
    latest = Process(
        pod.workload,
        life.started_at,
        life.id,
        pod.name,
        pod.uid,
        life.container,
        seen_at=told.seen_at if told else now,
        main=life.main,
        revision=pod.revision,
        restarts=life.restarts,
        ready_at=ready_at,
        terminating_at=terminating_at,
        ended_at=ended_at,
        group=pod.annotations.get("restart-loss/group", "").strip(),
        step_interval=_seconds(pod.annotations.get("restart-loss/step-interval")),
    )
    if latest == told:
        return None
    life.told = latest
    return latest


def death(pod: PodState, life: Life, end: Exit, finding: Finding) -> Death:
    at = max(end.at or _estimate(pod, end, finding), life.started_at)
    began_at = finding.began_at or end.alive_at or at
    detail = {name: text for name, text in finding.detail.items() if text}
    if end.code is not None:
        detail["exit_code"] = str(end.code)
    if end.reason:
        detail["reason"] = end.reason
    if end.reason == "OOMKilled" and finding.cause != "oom_killed":
        detail["oom"] = "a process in the container was OOM-killed, perhaps long before"
    stays = not (end.after_deletion or pod.terminal) and end.how in ("reported", "unreported")
    will_restart = pod.restart_policy != "Never" or life.sidecar
    return Death(
        pod.workload,
        at,
        death_id(life.id),
        life.id,
        pod.name,
        pod.uid,
        life.container,
        finding.cause,
        began_at=min(max(began_at, life.started_at), at),
        seen_at=end.seen_at,
        forced=ran_out(finding, replace(end, at=at)),
        in_place=pod.restarted(life) or (stays and will_restart and finding.cause not in ("evicted", "preempted")),
        # After a reboot the runtime gives the time at which it came back.
        estimated=end.how != "reported" or end.at is None or end.reason == "Unknown",
        detail=detail,
    )


def _estimate(pod: PodState, end: Exit, finding: Finding) -> float:
    """The latest time at which it can have been alive."""
    noticed = float(int(end.seen_at))
    if finding.cause == "node_lost":
        return (pod.deletion.at if pod.deletion else None) or noticed
    if finding.began_at is not None and finding.grace is not None:
        return min(finding.began_at + finding.grace, noticed)
    return noticed


def _seconds(text: str | None) -> float | None:
    try:
        seconds = float(text.strip().removesuffix("s")) if text else 0
    except ValueError:
        return None
    return seconds if 0 < seconds < math.inf else None
