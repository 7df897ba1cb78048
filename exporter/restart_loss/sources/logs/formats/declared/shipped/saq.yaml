name: SAQ
interrupted:
  running: lost
  assumption: This assumes that the job's `retries` allows a single attempt, which is SAQ's default.
  prevention: Give the job `retries=2` or more, so that SAQ runs it again after a sweep.
blind_fix: SAQ logs its jobs only at level INFO. Start the worker with `-v`, or add its Redis to `stores`.
# Each line has three layouts: the usual one, the one with the job's arguments, and that of older versions.
lines:
  - {text: ["Worker starting: RedisQueue<{...}", "Worker starting: PostgresQueue<{...}"], recognises: true, shows_jobs: true}
  - {text: "Worker starting: {...}", shows_jobs: true}
  - event: started
    text:
      - "Processing Job<function: {name}, queue: {}, key: {run}, {...}"
      - "Processing Job<function: {name}, kwargs: {args}, queue: {}, key: {run}, {...}"
      - "Processing Job<function={name}, {args}id=saq:job:{}:{run}, {...}"
    recognises: true
  # A sweep logs the same words for a dead worker's job, which it gives up.
  - event: finished
    text:
      - "Finished Job<function: {name}, queue: {}, key: {run}, {...}"
      - "Finished Job<function: {name}, kwargs: {args}, queue: {}, key: {run}, {...}"
      - "Finished Job<function={name}, {args}id=saq:job:{}:{run}, {...}"
    if_not_held: abandoned
  - event: failed
    text:
      - "Error processing job Job<function: {name}, queue: {}, key: {run}, {...}"
      - "Error processing job Job<function: {name}, kwargs: {args}, queue: {}, key: {run}, {...}"
      - "Error processing job Job<function={name}, {args}id=saq:job:{}:{run}, {...}"
    recognises: true
  - event: requeued
    text:
      - "Retrying Job<function: {name}, queue: {}, key: {run}, {...}"
      - "Retrying Job<function: {name}, kwargs: {args}, queue: {}, key: {run}, {...}"
      - "Retrying Job<function={name}, {args}id=saq:job:{}:{run}, {...}"
examples:
  - line: "INFO:saq:Worker starting: RedisQueue<redis=<redis.asyncio.client.Redis()>, name='default'>"
  - line: "INFO:saq:Processing Job<function: export, queue: default, key: a1, attempts: 1, queued: 1772547665000>"
    means: started a1
  - line: "ERROR:saq:Error processing job Job<function: export, kwargs: {'x': ', queue: q, key: z9, '}, queue: default, key: a1, timeout: 60>"
    means: failed a1
  - line: "INFO:saq:Finished Job<function: export, queue: default, key: a1, attempts: 1, completed: 1772547665300>"
    means: finished a1
  - line: "INFO:saq:Processing Job<function=export, queue=default, id=saq:job:default:b2, start_ms=3, attempts=1>"
    means: started b2
  - line: "INFO:saq:Retrying Job<function=export, queue=default, id=saq:job:default:b2, attempts=1>"
    means: requeued b2
  - line: "INFO:saq:Sweeping job Job<function: export, queue: default, key: c3, attempts: 1>"
  - line: "INFO:saq:Finished Job<function: export, queue: default, key: c3, attempts: 1>"
    means: abandoned c3
  - line: "INFO:saq:Retrying Job<function: export, queue: default, key: d4, attempts: 1>"
