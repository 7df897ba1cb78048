name: Celery
infers_starts: true # `received` means prefetched, and no line marks a start.
interrupted:
  running: lost
  queued: redelivered
  delay_seconds: 3600 # The visibility timeout on Redis. RabbitMQ and SQS are quicker.
  delay_from: delivery
  assumption: This assumes that `task_acks_late` is off, which is Celery's default.
  prevention: >-
    Set task_acks_late = True and task_reject_on_worker_lost = True.
    A killed task then runs again from the start. On Redis that takes an hour, unless you lower visibility_timeout.
blind_fix: Celery logs its tasks only at level INFO. Start the worker with `-l INFO`, or add its Redis to `stores`.
lines:
  - {text: ["-------------- {}@{} v{} ({...}"], recognises: true}
  - {text: ".> concurrency: {} (solo)", slots: 1}
  - text: [".> concurrency: {slots} ({})", ".> concurrency: {min={}, max={slots}} ({})"]
  - {text: "{}@{} ready.", unless: [WARNING, PoolWorker], shows_jobs: true}
  # What a task prints is logged as a warning, and by a child if the pool has children.
  - event: queued
    text: "Task {name}[{run}] received{...}"
    fields: {data.eta: "{due}"}
    unless: &printed [WARNING, PoolWorker, celery.redirected]
    recognises: true
  - event: queued
    text:
      - "Task {name}[{run}] received{...}"
      - "Received task: {name}[{run}]{...} ETA:[{due}]{...}" # Before 5.1.
      - "Received task: {name}[{run}]{...}"
    unless: *printed
    recognises: true
  - event: running
    text: ["/{worker}] {name}[{run}]: {...}", "Task accepted: {name}[{run}] pid:{...}"]
  - event: finished
    text: "Task {name}[{run}] succeeded in {seconds}s{...}"
    unless: &printed_by_a_child [WARNING, celery.redirected]
    recognises: true
  - {event: finished, text: "Task {name}[{run}] succeeded before the worker was lost{...}"}
  - event: cancelled
    text:
      - "Task {name}[{run}] raised unexpected: CancelledError({...}"
      - "Task {name}[{run}] raised unexpected: SystemExit({...}"
      - "Task {name}[{run}] raised unexpected: KeyboardInterrupt({...}"
      - "Task {name}[{run}] raised unexpected: WorkerShutdown({...}"
      - "Task {name}[{run}] raised unexpected: WorkerTerminate({...}"
    unless: *printed_by_a_child
  - event: failed
    text: "Task {name}[{run}] raised unexpected: {...}"
    unless: *printed_by_a_child
    recognises: true
  - event: failed
    text:
      - "Task {name}[{run}] retry: Retry in {delay}s{...}"
      - "Task {name}[{run}] retry: Retry at {due}{...}"
      - "Task {name}[{run}] retry: {...}"
      - "Task {name}[{run}] raised expected: {...}"
      - "Task {name}[{run}] ignored{...}"
      - "Task {name}[{run}] INTERNAL ERROR: {...}"
      - "Hard time limit ({}) exceeded for {name}[{run}]{...}"
      - "Discarding revoked task: {name}[{run}]{...}"
      - "Terminating {run} ({})"
    unless: *printed_by_a_child
  - {event: failed, text: "Task {name}[{run}] reject requeue={...}"}
  - event: prefetch_returned
    text: ["Restoring {count} unacknowledged message(s){...}", "consumer: Connection to broker lost.{...}"]
    unless: PoolWorker
  - {event: worker_exited, text: "Process '{worker}' pid:{pid} exited with {...}", unless: *printed}
  - {event: worker_died, text: "Task handler raised error: WorkerLostError({...}", unless: *printed}
  - {event: draining, text: "worker: Warm shutdown (MainProcess)", unless: PoolWorker}
  - {event: stopping, text: "worker: Cold shutdown (MainProcess)", unless: PoolWorker}
examples:
  - line: " -------------- celery@worker-0 v5.7.0 (collider)"
  - line: "- *** --- * --- .> concurrency: 1 (prefork)"
  - line: "[2026-03-03 14:21:05,186: INFO/MainProcess] celery@worker-0 ready."
  - line: "[2026-03-03 14:21:05,100: INFO/MainProcess] Task shop.export[a1] received"
    means: queued a1, started a1
  - line: "[2026-03-03 14:21:05,100: INFO/MainProcess] Received task: shop.export[b2]  "
    means: queued b2
  - line: "[2026-03-03 14:21:05,100: INFO/MainProcess] Received task: shop.export[c3]  ETA:[2099-01-01 00:00:00+00:00] "
    means: queued c3
  - line: "[2026-03-03 14:21:05,417: WARNING/ForkPoolWorker-1] Task shop.export[x9] received"
  - line: "[2026-03-03 14:21:05,417: INFO/ForkPoolWorker-1] Task shop.export[a1] succeeded in 0.3s: 'Task t[b2] ignored'"
    means: finished a1, started b2
  - line: "[2026-03-03 14:21:05,417: INFO/ForkPoolWorker-1] shop.export[b2]: Task shop.export[c3] ignored"
    means: started b2
  - line: "[2026-03-03 14:21:05,768: INFO/ForkPoolWorker-1] Task shop.export[b2] retry: Retry in 60s: ValueError('x')"
    means: failed b2
  - line: "[2026-03-03 14:21:05,770: INFO/MainProcess] Task shop.export[b2] received"
    means: queued b2
  - line: '{"levelname": "INFO", "message": "Task shop.export[d4] received", "data": {"id": "d4", "eta": null}}'
    means: queued d4, started d4
  - line: "[2026-03-03 14:21:06,155: ERROR/MainProcess] Process 'ForkPoolWorker-1' pid:31 exited with 'signal 9 (SIGKILL)'"
  - line: "[2026-03-03 14:21:06,173: ERROR/MainProcess] Task handler raised error: WorkerLostError('Worker exited')"
    means: worker_died, started d4
  - line: "worker: Warm shutdown (MainProcess)"
  - line: "Restoring 2 unacknowledged message(s)"
    means: requeued c3, requeued b2
  - line: "[2026-03-03 14:21:07,000: ERROR/MainProcess] Task shop.export[e5] raised unexpected: CancelledError()"
    means: cancelled e5
