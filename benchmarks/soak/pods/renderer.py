"""A worker whose job lines must be learned. It takes `ID SECONDS` from a Redis list, so a job dies with it."""

import logging
import os
import signal
import time
from typing import Any

from redis import Redis

from benchmarks.soak.pods.mortal import come_alive, send_receipt

logging.basicConfig(level=logging.INFO, format="%(asctime)s %(levelname)s %(name)s: %(message)s")
log = logging.getLogger("renderer")
signal.signal(signal.SIGTERM, lambda *_: os._exit(143))
redis: Any = Redis.from_url(os.environ["REDIS_URL"], decode_responses=True)
come_alive()
while True:
    if taken := redis.blpop(os.environ["QUEUE"], timeout=1):
        job, seconds = taken[1].split()
        log.info("Starting render job %s", job)
        send_receipt("started", job)
        time.sleep(float(seconds))
        log.info("Render job %s completed in %.1fs", job, float(seconds))
        send_receipt("finished", job)
