"""The application's work: how a job advances, what a death does to it, and who picks it up."""

from math import inf

from benchmarks.simulator.clock import Activity
from benchmarks.simulator.servers import log_event
from benchmarks.simulator.world import Container, Death, Fate, Job, Worker, World

_EXPIRING_CHECKPOINT_SECONDS = 20


def begin(world: World, job: Job) -> None:
    job.step, job.saved_step, job.paused = 0, None, False
    log_event(world, job.owner, "started", job.id, workflow="extract")
    world.clock.start(_work(world, job, job.owner))


def busy(world: World, container: Container) -> bool:
    """Whether a draining server still has something to wait for."""
    return any(
        job.owner.container is container and not (job.owner.death or job.finished or job.removed or job.paused)
        for job in world.jobs.values()
    )


def kill(world: World, workers: list[Worker], death: Death) -> None:
    world.deaths.append(death)
    dying = [worker for worker in workers if not worker.death]
    for worker in dying:
        worker.death = death
    for job in world.jobs.values():
        if job.owner not in dying or job.removed:
            continue
        if world.scenario.kind == "events":
            if not job.finished:
                _interrupt(world, job, death)
        elif not world.scenario.shared_state:
            # A result that was collected is missed only if its caller comes back for it.
            job.fates.append(Fate(death, None if job.collected else "lost"))


def _interrupt(world: World, job: Job, death: Death) -> None:
    durable = job.saved_step is not None and job.saved_until == inf
    fate = Fate(death, "lost" if not durable else None if job.paused else "stranded")
    job.fates.append(fate)
    if fate.outcome is None or (world.scenario.recovery and world.chance(0.9)):
        world.clock.start(_pick_up(world, job, fate))


def _pick_up(world: World, job: Job, fate: Fate) -> Activity:
    while not (world.route() or world.over):
        yield 2
    # Most recovery runs soon after there is a server to run it. Some waits for a lease to run out.
    yield world.between(0.1, 30) if world.chance(0.9) else world.between(60, 200)
    while not (worker := world.route()) or worker.container.stopping:
        if world.over:
            return
        yield 2
    job.owner, job.paused = worker, False
    resuming = fate.outcome is None or world.scenario.recovery == "resume"
    if resuming and job.saved_step is not None and job.saved_until > world.now:
        fate.outcome = fate.outcome and "resumed"
        job.step = job.saved_step
        log_event(world, worker, "resumed", job.id)
        world.clock.start(_work(world, job, worker))
    else:
        fate.outcome = "redone"
        begin(world, job)


def _work(world: World, job: Job, worker: Worker) -> Activity:
    scenario = world.scenario
    # With shared state and no event lines, the work is done elsewhere and the server only reads its row.
    elsewhere = scenario.shared_state and scenario.kind != "events"
    while job.step < job.steps:
        yield job.seconds_per_step * world.between(0.7, 1.3)
        if job.removed or (worker.death and not elsewhere):
            return
        job.step += 1
        log_event(world, worker, "step", job.id, step=job.step)
        if job.step == job.steps:
            break
        pausing = scenario.kind == "events" and world.chance(0.02)
        if scenario.checkpoints and (pausing or job.step % 2 == 0):
            _checkpoint(world, job, worker)
        if pausing:
            job.paused = True
            log_event(world, worker, "paused", job.id)
            yield world.between(20, 200)
            if worker.death:
                return
            job.paused = False
            log_event(world, worker, "resumed", job.id)
    # The last act, so that a job which is resumed never repeats it.
    log_event(world, worker, "effect", job.id, tool="send_email")
    job.finished = True
    if line := log_event(world, worker, "finished", job.id):
        job.end_lines.append(line)
    if scenario.expiry:
        yield scenario.expiry
        job.removed = job.removed or scenario.shared_state or not worker.death


def _checkpoint(world: World, job: Job, worker: Worker) -> None:
    kind = world.scenario.checkpoints
    if kind == "session":
        log_event(world, worker, "checkpoint", job.id, step=job.step, scope="session")
        return
    job.saved_step = job.step
    job.saved_until = world.now + _EXPIRING_CHECKPOINT_SECONDS if kind == "expiring" else inf
    expiry = {"ttl": int(job.saved_until)} if kind == "expiring" else {}
    log_event(world, worker, "checkpoint", job.id, step=job.step, **expiry)
