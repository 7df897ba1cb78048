"""Says why a workload's losses cannot be seen, and names the one change that would help it.

The advice reaches alerts, so it holds no text from the workload's log.
"""

from typing import NamedTuple

from restart_loss.evidence import TraitKind


class Blindness(NamedTuple):
    reason: str
    fix: str  # A sentence on what is wrong, and then what to do. A lone sentence says what to do.

    @property
    def problem(self) -> str:
        return self.fix.removesuffix(self.change).rstrip()

    @property
    def change(self) -> str:
        return self.fix.partition(". ")[2] or self.fix


NO_WORK = "no_work"  # The reason for a workload that is blind only because it has nothing to show.
NOT_JUDGED = Blindness(
    "not_judged", "Judging it failed with an internal error: please report the traceback in the exporter's log."
)

_TRY_JOBS = "Submit and poll a few jobs, then check again."
_IN_BODIES = "Add the SDK's middleware, print event lines, or add its task store to `stores`."
_RECREATES = Blindness(
    "silent_recreation", "It silently recreates missing sessions, which hides their loss. Remove --auto_create_session."
)
_FASTMCP = Blindness(
    "json_rpc",
    "It is a FastMCP server that does not log its sessions. Turn on INFO logging for the `mcp` package, with "
    "logging.basicConfig(level=logging.INFO).",
)
_IDS_IN_BODIES = Blindness("json_rpc", f"Its run ids and errors are in HTTP bodies, which are not logged. {_IN_BODIES}")
_UNREAD_ROUTE = Blindness(
    "unread_route",
    "After a restart it answered many 404s on a route that is not known. Name that route in the "
    "restart-loss/routes annotation, or add the SDK's middleware if the id is not in the URL.",
)
_NO_END = Blindness(
    "no_end", "A pattern matches the starts of its runs, but none has matched an end. Check the `finished` pattern."
)
_LOGS_UNREAD = Blindness("logs_unread", "Its logs are not read. Grant `get` on pods/log, or raise logs.max_streams.")
_NO_ACCESS_LOG = Blindness(
    "no_access_log",
    "Its access log seems to be off. Under gunicorn set GUNICORN_CMD_ARGS=--access-logfile=-; "
    "under uvicorn leave out --no-access-log. If it has only been idle, submit and poll a few jobs, then check again.",
)
_NO_REQUEST_LINES = Blindness(
    "no_evidence",
    f"It serves HTTP, and has logged no request yet. {_TRY_JOBS} If nothing changes, turn on its access log, or log "
    "each job's id when the job starts and when it ends.",
)
_NO_IDS_IN_REQUESTS = Blindness(
    "no_evidence",
    f"No job's id has been seen in its requests yet. {_TRY_JOBS} If nothing changes, log each job's id when it starts "
    "and when it ends, or add its database or Redis to `stores`.",
)
_STILL_LEARNING = Blindness(
    "no_evidence",
    "Its log is still being learned, so most losses only warn. If more jobs do not help, pin "
    "what was learned with the annotation that `restart-loss doctor` prints.",
)
_LEARNING_OFF = Blindness(
    "no_evidence",
    "Learning is switched off for it, wholly or in part. Switch it on, or name its routes or job lines in the "
    "restart-loss/routes or restart-loss/patterns annotation.",
)
_NO_IDS = Blindness("no_evidence", "Its lines for a job's start and end have no id. Add the job's id to both.")
_STARTS_WITHOUT_ENDS = Blindness(
    "no_evidence",
    "It logs when a job starts, but too few ends were recognised. Log every end, with the job's id. If it does "
    "that already, describe both lines in the restart-loss/patterns annotation.",
)
_NOTHING_TO_TRACK = Blindness(NO_WORK, "It is a database or another server that keeps no runs. Nothing needs doing.")
_ONLY_REQUESTS = Blindness(
    NO_WORK,
    "Its log shows requests, and nothing like a job. If it does run jobs, log each one's id at its start and end.",
)
_NO_EVIDENCE = Blindness(
    "no_evidence",
    "No job's id has been seen in its log yet. Let it run a few jobs, then check again. If nothing changes, log each "
    "job's id when it starts and when it ends, or add its database or Redis to `stores`.",
)


def blindness(traits: set[TraitKind]) -> Blindness | None:
    if "store_bound" in traits:
        return None
    if "silent_recreation" in traits and "shows_events" not in traits:
        return _RECREATES
    in_bodies = _FASTMCP if "fastmcp" in traits else _IDS_IN_BODIES if "polled_without_ids" in traits else None
    if "unread_not_founds" in traits and "shows_work" not in traits:
        return in_bodies or _UNREAD_ROUTE
    if "shows_ids" in traits:
        return None
    logs_requests = "late_access_log" in traits or "logs_requests" in traits
    fitting = (
        ("shows_pattern_work" in traits, _NO_END),
        ("logs_unread" in traits, _LOGS_UNREAD),
        (in_bodies is not None or "json_rpc" in traits, in_bodies or _IDS_IN_BODIES),
        ("no_access_log" in traits and not logs_requests, _NO_ACCESS_LOG),
        ("learning_off" in traits, _LEARNING_OFF),
        ("has_unsure_lesson" in traits, _STILL_LEARNING),
        ("counts_without_ids" in traits, _NO_IDS),
        ("logs_starts" in traits, _STARTS_WITHOUT_ENDS),
        ("keeps_no_runs" in traits and "speaks_of_jobs" not in traits, _NOTHING_TO_TRACK),
        ("logs_many_requests" in traits and "speaks_of_jobs" not in traits, _ONLY_REQUESTS),
        ("serves_http" in traits and not logs_requests, _NO_REQUEST_LINES),
        (logs_requests, _NO_IDS_IN_REQUESTS),
    )
    return next((advice for fits, advice in fitting if fits), _NO_EVIDENCE)
