name: Taskiq
interrupted:
  running: lost
  assumption: This assumes a broker that keeps no copy of a running task, such as ListQueueBroker.
  prevention: Use a broker that acknowledges, such as RedisStreamBroker.
blind_fix: >-
  Taskiq logs no end of a task. Print event lines with the SDK's Taskiq middleware, or use RedisStreamBroker and add
  its Redis to `stores`.
lines:
  - {text: ["Pid of a main process: {pid}", "Started process worker-{} with pid {pid}"], recognises: true}
  - {event: started, text: "Executing task {name} with ID: {run}", recognises: true}
examples:
  - line: "[2026-03-03 14:21:05,462][taskiq.worker][INFO   ][MainProcess] Pid of a main process: 1"
  - line: "[2026-03-03 14:21:05,494][taskiq.receiver.receiver][INFO   ][worker-0] Executing task app:export with ID: a1"
    means: started a1
