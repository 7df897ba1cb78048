"""The example service, which prints event lines."""

import importlib
from typing import Any

import uvicorn

from benchmarks.soak.pods.mortal import come_alive, send_receipt

example: Any = importlib.import_module("app")
print_event = example.report


def report(event: str, job: Any, **fields: object) -> None:
    print_event(event, job, **fields)
    if event in ("started", "resumed", "finished"):
        send_receipt(event, job.id)


example.report = report
come_alive()
uvicorn.run(example.app, host="0.0.0.0", port=8000)
