"""A Celery application with default settings. It knows nothing of restart-loss. See docs/guides/celery.md."""

import time

from celery import Celery

WORK_SECONDS = 600

app = Celery()


@app.task
def export() -> None:
    time.sleep(WORK_SECONDS)
