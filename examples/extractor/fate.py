"""Asks restart-loss what became of a job, to turn a bare 404 into something that a caller can act on."""

import json
import os
from http.client import HTTPException
from urllib.parse import quote
from urllib.request import ProxyHandler, Request, build_opener

URL = os.environ.get("LOSS_API_URL", "").rstrip("/")
TOKEN = os.environ.get("LOSS_API_TOKEN", "").strip()


def fate_of(job_id: str) -> dict[str, str]:
    """Empty when restart-loss is not set up, is down or knows no such job: the 404 must not depend on it."""
    if not URL:
        return {}
    request = Request(f"{URL}/api/v1/runs/{quote(job_id, safe='')}", headers={"Authorization": f"Bearer {TOKEN}"})
    try:
        with build_opener(ProxyHandler({})).open(request, timeout=1) as response:
            run = json.load(response)
    except (OSError, HTTPException, ValueError):
        return {}
    # The 404s for a made-up id are all that is known of it.
    return (
        {} if run["state"] == "unknown" and not run["verdict"] else {k: run["advice"][k] for k in ("action", "message")}
    )
