"""Questions put to a finished world: what was lost, and what its recording could and could not show."""

from benchmarks.simulator.world import Death, Job, World

ENDED_UNSEEN = "it had expired or ended, and no line that arrived says so"
SHARED_UNSEEN = "it expired from shared state, and no run was seen answered by two containers"
WORKER_UNSEEN = "its worker outlived the one that died, and the lines name no worker"
UNTELLABLE = (ENDED_UNSEEN, SHARED_UNSEEN, WORKER_UNSEEN)

_RULE_WINDOW = 300


def lost_runs(world: World) -> dict[str, Death]:
    return {job.id: fate.death for job in world.jobs.values() for fate in job.fates if fate.outcome == "lost"}


def why_not_lost(world: World, run: str, blamed: Death | None) -> str:
    """What was really the matter with a run that was wrongly called lost."""
    job = world.jobs.get(run)
    if job is None:
        return "no such run was ever issued"
    if job.fates and job.fates[-1].outcome:
        if _progress_shown(job) or not job.finished:
            return f"it was {job.fates[-1].outcome}"
        return ENDED_UNSEEN
    if blamed and blamed.worker_only and job.owner.container is blamed.container and not job.owner.death:
        answered = any(a.job == run and a.found and a.shown and a.at > blamed.at for a in world.answers)
        if not (answered or world.scenario.kind == "events" or _end_shown(world, job, blamed)):
            return WORKER_UNSEEN
    if not (job.removed or (job.finished and world.scenario.kind == "events")):
        return "its state outlived the death" if not job.fates else "it was paused, or its result had been collected"
    if _end_shown(world, job, blamed):
        return "it had ended, and a line says so"
    if world.scenario.shared_state and world.scenario.kind != "events":
        return "it expired from state that was seen to be shared" if _sharing_shown(world) else SHARED_UNSEEN
    if blamed and job.owner.container is not blamed.container:
        return "it had ended, in another process than the one blamed"
    return ENDED_UNSEEN


def why_missed(world: World, run: str, death: Death) -> str:
    """The first thing, if any, that kept a loss out of the recording."""
    if death.container.gap_until:
        return "its process's log has a reported gap"
    if in_gap(world, death):
        return "another log has a reported gap after the death"
    if world.scenario.kind == "events":
        return "other"
    answers = [answer for answer in world.answers if answer.job == run]
    if not any(not answer.found and answer.at >= death.began_at for answer in answers):
        return "nobody asked for it after the death"
    if any(not answer.found and answer.at < death.began_at for answer in answers):
        return "misrouting had already made it not found"
    if not any(line.delivered and line.at <= death.at and run in line.text for line in death.container.lines):
        return "its process never logged the id"
    return "other"


def why_withdrawn(world: World) -> str:
    """What the incident held that could overturn a page. The counter does not name the run."""
    if any(fate.outcome in ("resumed", "redone") for job in world.jobs.values() for fate in job.fates):
        return "runs were picked up later"
    if any(in_gap(world, death) for death in world.deaths):
        return "a gap was reported"
    return "the state was shared" if world.scenario.shared_state else "other"


def in_gap(world: World, death: Death) -> bool:
    """Whether missing lines could hide the end of a run of that process, or its going on in another."""
    ends = [container.gap_until or 0 for pod in world.pods for container in pod.containers]
    return bool(death.container.gap_until) or max(ends) > death.at


def restart_counted(world: World) -> bool:
    return any(pod.restarts for pod in world.pods)


def container_ended(world: World) -> bool:
    return any(not death.worker_only for death in world.deaths)


def not_founds_rose(world: World) -> bool:
    """More than twice as many 404s a second in the five minutes after the first death as in those before it."""
    if not world.deaths:
        return False
    at = world.deaths[0].began_at
    times = [answer.at for answer in world.answers if answer.status == 404]
    before = sum(at - _RULE_WINDOW <= time < at for time in times) / min(_RULE_WINDOW, world.scenario.strikes_after)
    return sum(at <= time < at + _RULE_WINDOW for time in times) / _RULE_WINDOW > 2 * before


def _end_shown(world: World, job: Job, blamed: Death | None) -> bool:
    """A line that arrived tells of its end, or its own container's last word before the death was not-found."""
    if any(line.delivered for line in job.end_lines):
        return True
    own = [
        answer
        for answer in world.answers
        if answer.job == job.id and answer.shown and answer.worker.container is job.owner.container
        if blamed is None or answer.at < blamed.began_at
    ]
    return bool(own) and not own[-1].found


def _progress_shown(job: Job) -> bool:
    """An event line of the process that picked it up arrived."""
    return any(
        line.delivered and line.at > job.fates[-1].death.at and "not_found" not in line.text
        for line in job.owner.container.lines
        if job.id in line.text and "restart_loss" in line.text
    )


def _sharing_shown(world: World) -> bool:
    answering = {(answer.job, answer.worker.container) for answer in world.answers if answer.found and answer.shown}
    return len(answering) > len({run for run, _ in answering})
