name: Procrastinate
interrupted:
  running: lost
  assumption: Its row stays `doing`. This assumes that no task of yours retries stalled jobs.
  prevention: >-
    Keep --shutdown-graceful-timeout under terminationGracePeriodSeconds and give the task `retry`.
    For a sudden kill, add a periodic task that retries stalled jobs.
blind_fix: >-
  Procrastinate logs its jobs only at level INFO. Set the logger `procrastinate` to that level, or add its database
  to `stores`.
lines:
  - {text: "Launching a worker on {...}", recognises: true}
  - {text: "Starting worker on all queues{...}", recognises: true, shows_jobs: true}
  - {text: "Starting worker on queues {...}", shows_jobs: true}
  - {event: started, text: "Starting job {name}[{run}]({...}", recognises: true}
  - {event: finished, text: "Job {name}[{run}]({args}) ended with status: Success{...}"}
  - {event: requeued, text: "Job {name}[{run}]({args}) ended with status: Aborted, to retry{...}"}
  - {event: cancelled, text: "Job {name}[{run}]({args}) ended with status: Aborted{...}"}
  - {event: failed, text: "Job {name}[{run}]({args}) ended with status: Error{...}", recognises: true}
  - {event: failed, text: "Job {name}[{run}]({...}"} # Long arguments can have the status cut off.
examples:
  - line: "INFO:procrastinate.worker.worker:Starting worker on all queues"
  - line: "INFO:procrastinate.worker.worker:Starting job export[1](label='ok')"
    means: started 1
  - line: "INFO:procrastinate.worker.worker:Waiting for job to finish: worker: export[1](label='ok') (started 9.7 s ago)"
  - line: "INFO:procrastinate.worker:Job export[1](label='ok') ended with status: Success, lasted 0.302 s - Result: ok"
    means: finished 1
  - line: "INFO:procrastinate.worker:Job sync[2](x=') ended with status: Success') ended with status: Error, to retry, lasted 0.3 s"
    means: failed 2
  - line: "INFO:procrastinate.worker:Job sync[3]() ended with status: Aborted, to retry, lasted 20.0 s"
    means: requeued 3
  - line: "INFO:procrastinate.worker:Job sync[4]() ended with status: Aborted, lasted 20.0 s"
    means: cancelled 4
