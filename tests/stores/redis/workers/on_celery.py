"""Without arguments, a Celery worker. With them, it sends those jobs."""

import os
import sys

from celery import Celery
from work import PREFIX, QUEUE, URL, work

app = Celery(broker=URL)
app.conf.broker_transport_options = {"global_keyprefix": PREFIX}
app.conf.task_default_queue = QUEUE
app.conf.task_acks_late = bool(os.environ.get("ACKS_LATE"))
task = app.task(name="export")(work)

for name in sys.argv[1:]:
    task.apply_async([name], task_id=name, countdown=900 if name == "countdown" else None)
if not sys.argv[1:]:
    app.worker_main(["worker", "-c", "1", "-l", "INFO", "--without-mingle", "--without-gossip"])
