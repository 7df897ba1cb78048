name: Sidekiq
interrupted:
  running: lost
  assumption: This assumes Sidekiq's default way of fetching, which keeps no copy of a running job.
  prevention: >-
    Keep Sidekiq's `-t` at least 5 s under terminationGracePeriodSeconds, so that it puts running jobs back.
    Only Sidekiq Pro's super_fetch survives a sudden kill.
blind_fix: Sidekiq logs its jobs only at level INFO. Set its logger to that level, or add its Redis to `stores`.
lines:
  # Not `connecting to Redis`, which the web processes log too.
  - text:
      - "Booting Sidekiq {} with {...}"
      - "See LICENSE and the LGPL-3.0 for licensing details."
      - "Upgrade to Sidekiq Pro for more features{...}"
    recognises: true
    shows_jobs: true
  # The level comes before the message up to version 7, and at the start of the line from 8 on.
  - event: started
    text:
      - "tid={} {pairs}jid={run} {pairs}{}: start"
      - "tid={} {pairs}jid={run} {pairs}tags={tags} INFO: start"
      - "tid={} {pairs}jid={run} {pairs}tags={tags}: start"
    unless: jid=
    recognises: true
  - {event: started, fields: {msg: start, ctx.jid: "{run}"}, recognises: true}
  # Only Sidekiq's own ends have `elapsed`. A job may log the word `done` too.
  - event: finished
    text:
      - "tid={} {pairs}jid={run} {pairs}elapsed={} INFO: done"
      - "tid={} {pairs}jid={run} {pairs}elapsed={}: done"
      - "tid={} {pairs}jid={run} {pairs}tags={tags} elapsed={} INFO: done"
      - "tid={} {pairs}jid={run} {pairs}tags={tags} elapsed={}: done"
    unless: jid=
  - {event: finished, fields: {msg: done, ctx.jid: "{run}", ctx.elapsed: "{}"}}
  - event: failed
    text:
      - "tid={} {pairs}jid={run} {pairs}elapsed={} INFO: fail"
      - "tid={} {pairs}jid={run} {pairs}elapsed={}: fail"
      - "tid={} {pairs}jid={run} {pairs}tags={tags} elapsed={} INFO: fail"
      - "tid={} {pairs}jid={run} {pairs}tags={tags} elapsed={}: fail"
    unless: jid=
  - {event: failed, fields: {msg: fail, ctx.jid: "{run}", ctx.elapsed: "{}"}}
  # A line with a jid before its message was logged by that job.
  - {event: none, fields: {msg: "Pushed {count} jobs back to Redis", ctx.jid: "{}"}}
  - {event: requeued, text: "Pushed {count} jobs back to Redis", unless: jid=}
  - {text: ["Terminating {count} busy threads", "Terminating {count} busy worker threads"], recognises: true}
examples:
  - line: '2026-03-03T14:21:05.965Z pid=1 tid=mqk INFO: Booting Sidekiq 6.4.1 with redis options {:url=>"redis://r"}'
  - line: "2026-03-03T14:21:05.509Z pid=1 tid=mjc class=Shop::ExportJob jid=a1 INFO: start"
    means: started a1
  - line: "2026-03-03T14:21:05.509Z pid=1 tid=mjc class=Shop::ExportJob jid=a1 INFO: done"
  - line: "2026-03-03T14:21:05.509Z pid=1 tid=mjc class=Shop::ExportJob jid=a1 INFO: tid=x jid=a1 elapsed=1 INFO: done"
  - line: "2026-03-03T14:21:05.509Z pid=1 tid=mjc class=Shop::ExportJob jid=a1 INFO: Pushed 1 jobs back to Redis"
  - line: "2026-03-03T14:21:05.809Z pid=1 tid=mjc class=Shop::ExportJob jid=a1 elapsed=0.301 INFO: done"
    means: finished a1
  - line: "pid=1 tid=mjc class=ExportJob jid=b2 tags=a,b INFO: start"
    means: started b2
  - line: "pid=1 tid=mjc class=ExportJob jid=b2 tags=a,b elapsed=0.3 INFO: fail"
    means: failed b2
  - line: "pid=1 tid=mjc class=ExportJob jid=e5 tags=team: billing,big one INFO: start"
    means: started e5
  - line: "pid=1 tid=mjc class=ExportJob jid=e5 tags=team: billing,big one INFO: upload elapsed=1 INFO: done"
  - line: "pid=1 tid=mjc class=ExportJob jid=e5 tags=team: billing,big one INFO: upload: start"
  - line: "pid=1 tid=mjc class=ExportJob jid=e5 tags=team: billing,big one elapsed=0.3 INFO: done"
    means: finished e5
  - line: "INFO 2026-03-03T14:21:05.509Z pid=1 tid=mjc jid=f6 class=ExportJob tags=team: billing,big one: start"
    means: started f6
  - line: "INFO 2026-03-03T14:21:05.809Z pid=1 tid=mjc jid=f6 class=ExportJob tags=team: billing,big one elapsed=0.3: fail"
    means: failed f6
  - line: "\e[1;34mINFO \e[0m 2026-03-03T14:21:05.509Z pid=1 tid=mjc jid=c3 class=Shop::ExportJob: start"
    means: started c3
  - line: "INFO 2026-03-03T14:21:05.509Z pid=1 tid=mjc jid=c3 class=Shop::ExportJob: rows=2 elapsed=1: done"
  - line: "INFO 2026-03-03T14:21:05.809Z pid=1 tid=mjc jid=c3 class=Shop::ExportJob elapsed=0.3: done"
    means: finished c3
  - line: '{"ts":"2026-03-03T14:21:05.509Z","pid":1,"tid":"mjc","lvl":"INFO","msg":"start","ctx":{"jid":"d4"}}'
    means: started d4
  - line: '{"ts":"2026-03-03T14:21:30.140Z","pid":1,"tid":"mqk","lvl":"INFO","msg":"Pushed 1 jobs back to Redis"}'
    means: requeued d4
  - line: '{"ts":"2026-03-03T14:21:30.141Z","pid":1,"lvl":"INFO","msg":"fail","ctx":{"jid":"d4","elapsed":25.1}}'
    means: failed d4
