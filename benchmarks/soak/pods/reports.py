"""A service whose routes must be learned. It keeps its reports in memory, and has only an access log."""

import time
import uuid

from fastapi import FastAPI, HTTPException

from benchmarks.soak.pods.mortal import send_receipt
from benchmarks.soak.pods.serving import serve

STEPS = 12
app = FastAPI()
ready_at: dict[str, float] = {}


@app.post("/api/v1/reports")
async def submit(order: dict[str, float]) -> dict[str, str]:
    report = str(uuid.uuid4())
    ready_at[report] = time.monotonic() + STEPS * order["step_seconds"]
    send_receipt("started", report)
    return {"id": report}


@app.get("/api/v1/status/{report}")
async def status(report: str) -> dict[str, str]:
    if report not in ready_at:
        raise HTTPException(404)
    if time.monotonic() < ready_at[report]:
        return {"status": "running"}
    send_receipt("finished", report)  # A report is made when it is handed out.
    return {"status": "done"}


serve(app)
