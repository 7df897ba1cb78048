"""A FastAPI service that keeps its reports in memory. It knows nothing of restart-loss. See docs/guides/fastapi.md."""

import time
import uuid

from fastapi import FastAPI, HTTPException

WORK_SECONDS = 600

app = FastAPI()
started_at: dict[str, float] = {}


@app.post("/reports", status_code=202)
def submit() -> dict[str, str]:
    report_id = str(uuid.uuid4())
    started_at[report_id] = time.monotonic()
    return {"id": report_id}


@app.get("/reports/{report_id}")
def poll(report_id: str) -> dict[str, str]:
    if report_id not in started_at:
        raise HTTPException(404, "Report not found")
    done = time.monotonic() - started_at[report_id] > WORK_SECONDS
    return {"status": "done" if done else "running"}
