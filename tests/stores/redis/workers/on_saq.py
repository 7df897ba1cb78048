"""Without arguments, a SAQ worker. With them, it sends those jobs."""

import asyncio
import os
import sys

from saq import Worker
from saq.queue.redis import RedisQueue
from work import QUEUE, URL, work_async


async def export(_context, *, name):
    await work_async(name)


class CarefulQueue(RedisQueue):
    async def sweep(self, *arguments):
        """SAQ also sweeps a job that a worker is just taking, so a test's job would now and then be given up."""
        if any([job.stuck async for job in self.iter_jobs()]):
            await super().sweep(*arguments)


async def main():
    queue = CarefulQueue.from_url(URL, name=QUEUE)
    retries, timeout = 1 + int(os.environ.get("RETRIES", 0)), int(os.environ.get("TIMEOUT", 300))
    for name in sys.argv[1:]:
        await queue.enqueue("export", key=name, kwargs={"name": name}, retries=retries, timeout=timeout)
    if not sys.argv[1:]:
        await Worker(queue, [("export", export)], timers={"sweep": 1, "worker_info": 1}).start()


asyncio.run(main())
