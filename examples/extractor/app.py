"""A document-extraction service: submit a job, then poll it until it is done.

CHECKPOINT_DIR  Unset, jobs live in this process and die with it. Set, each step is saved there, and whichever
                replica finds an unfinished job without an owner goes on with it.
STEP_SECONDS    How long a step takes, unless the request says otherwise.
LOSS_API_URL    The API address of restart-loss, such as http://127.0.0.1:10098 beside a sidecar. Set, a 404 says what
                became of the job. LOSS_API_TOKEN is its token, if it has one.
"""

import asyncio
import json
import os
import secrets
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

from fastapi import FastAPI
from fastapi.responses import JSONResponse
from fate import fate_of
from jobs import STEPS, DurableJobs, Job, MemoryJobs
from pydantic import BaseModel, Field

EMAIL_STEP = 2
STEP_SECONDS = float(os.environ.get("STEP_SECONDS", "5"))
CHECKPOINT_DIR = os.environ.get("CHECKPOINT_DIR")

jobs = DurableJobs(Path(CHECKPOINT_DIR)) if CHECKPOINT_DIR else MemoryJobs()
working: set[asyncio.Task[None]] = set()


def report(event: str, job: Job, **fields: object) -> None:
    """Prints an event line. This is all that restart-loss needs; the flush makes the line survive a SIGKILL."""
    print(json.dumps({"restart_loss": event, "run": job.id, **fields}), flush=True)


def save(job: Job) -> None:
    jobs.save(job)
    if jobs.durable:
        report("checkpoint", job, step=job.step)


def send_email(job: Job) -> None:
    report("effect", job, tool="send_email")  # Before the call: it counts even if the answer never comes.
    print(f"Sent the email for {job.id}", flush=True)


async def extract(job: Job) -> None:
    while job.step < STEPS:
        await asyncio.sleep(job.step_seconds)  # Stands for a call to a model.
        job.step += 1
        # No await from here to the save, so a shutdown cannot come between the email and its checkpoint.
        # A SIGKILL still could: give a real mail provider an idempotency key too.
        if job.step == EMAIL_STEP:
            send_email(job)
        report("step", job, step=job.step, tokens=1200)
        save(job)
    report("finished", job)
    jobs.release(job)


def work_on(job: Job) -> None:
    task = asyncio.create_task(extract(job))
    working.add(task)
    task.add_done_callback(working.discard)


async def resume_orphans() -> None:
    while True:
        for job in jobs.claim_orphans():
            report("resumed", job, step=job.step)
            work_on(job)
        await asyncio.sleep(0.5)


@asynccontextmanager
async def lifespan(_: FastAPI) -> AsyncIterator[None]:
    resuming = asyncio.create_task(resume_orphans())
    yield
    resuming.cancel()


app = FastAPI(title="Extractor", lifespan=lifespan)


class Order(BaseModel):
    document: str = Field("invoice.pdf", max_length=200)
    step_seconds: float = Field(STEP_SECONDS, ge=0, le=3600)


@app.post("/jobs", status_code=202)
async def submit(order: Order | None = None) -> Job:
    order = order or Order()
    job = Job(id=f"job_{secrets.token_hex(6)}", document=order.document, step_seconds=order.step_seconds)
    jobs.claim(job)
    report("started", job, workflow="extract", effects="reported")
    save(job)
    work_on(job)
    return job


@app.get("/jobs/{job_id}", response_model=Job)
async def poll(job_id: str) -> Job | JSONResponse:
    if job := jobs.find(job_id):
        return job
    # Still a 404, and no event line is needed: the access log names the id, and that confirms the loss.
    return JSONResponse({"detail": "Job not found", **await asyncio.to_thread(fate_of, job_id)}, 404)
