name: django-q2
interrupted:
  running: lost
  delay_seconds: 60 # The default `retry`, for the brokers that deliver again.
  delay_from: delivery
  assumption: This assumes django-q2's default broker, Redis, which keeps no copy of a running task.
  prevention: 'Use a broker with receipts, such as `"orm": "default"` in Q_CLUSTER.'
blind_fix: 'django-q2 logs its tasks only at level INFO. Set `"log_level": "INFO"` in Q_CLUSTER.'
lines:
  - {text: "Process-{worker} ready for work at {pid}", recognises: true, shows_jobs: true}
  - event: started
    text: ["Process-{worker} processing {run} '{...}", "Process-{worker} processing [{run}]"]
    recognises: true
  - {event: finished, text: ["Processed '{...}' ({run})", "Processed [{run}]"]}
  - {event: failed, text: "[Q] ERROR Failed '{}' ({run}) - {...}", recognises: true}
  - {event: failed, text: ["Failed '{...}' ({run}) - {...}", "Failed [{run}] - {...}"]}
  - {event: failed, text: "reincarnated worker Process-{worker} after timeout{...}"}
  - {event: worker_died, text: "reincarnated worker Process-{worker} after death"}
examples:
  - line: "14:21:05 [Q] INFO Process-4918 ready for work at 32"
  - line: "14:21:05 [Q] INFO Process-4918 processing dakota-white-twenty-ten 'shop.export' [nightly]"
    means: started dakota-white-twenty-ten
  - line: "14:21:05 [Q] INFO Processed 'shop.export' (dakota-white-twenty-ten)"
    means: finished dakota-white-twenty-ten
  - line: "14:21:05 [Q] ERROR Failed 'shop.export' (india-aspen-angel-two) - bad input : Traceback (most recent call last):"
    means: failed india-aspen-angel-two
  - line: "14:21:06 [Q] INFO Process-1:2 processing [oven-idaho-floor-six]"
    means: started oven-idaho-floor-six
  - line: "14:21:56 [Q] CRITICAL reincarnated worker Process-1:2 after timeout"
    means: failed oven-idaho-floor-six
  - line: "14:21:57 [Q] INFO Process-4918 processing apart-july-alaska-one 'shop.export'"
    means: started apart-july-alaska-one
  - line: "14:21:58 [Q] CRITICAL reincarnated worker Process-4918 after death"
    means: worker_died, started apart-july-alaska-one
