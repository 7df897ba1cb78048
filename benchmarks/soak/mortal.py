"""Runs in the pods: the example service, with ways to die and with receipts for its callers.

A poll cannot tell a job that was lost from one that finished just before the death, nor who took a job over. So each
start, resumption and end is also sent straight to the callers, by a way that involves no log and no API server.
"""

import asyncio
import importlib
import os
import secrets
import socket
from typing import Any

import uvicorn
from fastapi import Response

example: Any = importlib.import_module("app")
PROCESS = f"{socket.gethostname()}/{secrets.token_hex(4)}"
callers = socket.create_connection((os.environ["CALLERS_HOST"], int(os.environ["CALLERS_PORT"])))
callers.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
print_event = example.report
health = Response()


def send_receipt(event: str, job: str) -> None:
    callers.sendall(f"{event} {job} {PROCESS}\n".encode())


def report(event: str, job: Any, **fields: object) -> None:
    print_event(event, job, **fields)
    if event in ("started", "resumed", "finished"):
        send_receipt(event, job.id)


async def healthz() -> Response:
    return Response(status_code=health.status_code)


def die(cause: str) -> None:
    hoard = []
    while cause == "oom_killed":
        hoard.append(b"x" * 2**24)
    if cause == "probe_failed":
        health.status_code = 500
    else:
        os._exit(0 if cause == "exited" else 1)


async def doom(cause: str, process: str) -> Response:
    if process != PROCESS:
        return Response(status_code=409)
    asyncio.get_running_loop().call_later(0.1, die, cause)
    return Response()


example.report = report
example.app.get("/healthz")(healthz)
example.app.post("/doom")(doom)
send_receipt("born", "-")
uvicorn.run(example.app, host="0.0.0.0", port=8000, headers=[("x-process", PROCESS)])
