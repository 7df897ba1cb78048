"""A Celery worker with the default settings, and two pool children."""

import os
import time

from celery import Celery, signals

from benchmarks.soak.pods.mortal import come_alive, send_receipt

app = Celery(broker=os.environ["REDIS_URL"])


def export(seconds: float) -> None:
    time.sleep(seconds)


app.task(name="tasks.export")(export)
signals.task_received.connect(lambda request, **_: send_receipt("fetched", request.id), weak=False)
signals.task_prerun.connect(lambda task_id, **_: send_receipt("started", task_id), weak=False)
signals.task_postrun.connect(lambda task_id, **_: send_receipt("finished", task_id), weak=False)
come_alive()
app.worker_main(["worker", "--loglevel=INFO", "--concurrency=2", f"--queues={os.environ['QUEUE']}"])
