"""The example service, which prints event lines."""

import importlib
from typing import Any

from benchmarks.soak.pods.mortal import send_receipt
from benchmarks.soak.pods.serving import serve

example: Any = importlib.import_module("app")
print_event = example.report


def report(event: str, job: Any, **fields: object) -> None:
    print_event(event, job, **fields)
    if event in ("started", "resumed", "finished"):
        send_receipt(event, job.id)


example.report = report
serve(example.app)
