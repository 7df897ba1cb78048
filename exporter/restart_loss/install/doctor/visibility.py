"""Checks which workloads give evidence of runs, by asking a running exporter or by watching the cluster briefly."""

import queue
import time
from collections.abc import Iterator
from contextlib import nullcontext, suppress
from threading import Event

import urllib3

from restart_loss.config import Settings
from restart_loss.config.address import host_and_port
from restart_loss.errors import UserError
from restart_loss.evidence import Workload
from restart_loss.install.doctor.check_result import CheckResult
from restart_loss.judge.blindness import NO_WORK
from restart_loss.kube.client import Api
from restart_loss.outputs import lesson_text
from restart_loss.outputs.models import Watched, WatchedWorkload
from restart_loss.sources.logs.parsing.unread_reasons import EXPLANATIONS

LONGEST_WATCH = 30.0
BLIND = "blind: its deaths are seen, but a loss may not page."


def ask_exporter(settings: Settings) -> Watched:
    host, port = host_and_port(settings.api_address)
    host = "127.0.0.1" if host in ("", "0.0.0.0") else "[::1]" if host == "::" else f"[{host}]" if ":" in host else host
    address = f"{host}:{port}"
    token = {"Authorization": f"Bearer {settings.api_token.get_secret_value()}"} if settings.api_token else {}
    try:
        answer = urllib3.request("GET", f"http://{address}/api/v1/workloads", headers=token, retries=False, timeout=20)
        if answer.status == 401:
            raise UserError(f"the exporter at {address} wants its token: set RESTART_LOSS_API_TOKEN")
        view = answer.json()
        return Watched(
            workloads=view["workloads"],
            sources_down=view["sources_down"],
            watching=view["watching"],
            log_matches=view.get("log_matches", []),
        )
    except (urllib3.exceptions.HTTPError, ValueError, KeyError, TypeError):
        fix = "check the address and the exporter's log, or give --namespace to read the cluster directly"
        raise UserError(f"no exporter answers at {address}: {fix}") from None


def watch_briefly(api: Api, settings: Settings, namespaces: tuple[str, ...]) -> Watched:
    """Reads the logs that the pods have now, as `run` would at its start, and keeps nothing."""
    from restart_loss.outputs.views.lists import watched
    from restart_loss.outputs.views.read_model import ReadModel, WorkloadFilter
    from restart_loss.pipeline.pipeline import TICK, Pipeline
    from restart_loss.records import Record
    from restart_loss.sources.kubernetes.watches import Watches
    from restart_loss.sources.logs.tailing.follower import Follower

    pipeline, records = Pipeline(settings), queue.Queue[Record](128)
    deadline = time.monotonic() + LONGEST_WATCH
    watches = Watches(api, namespaces, settings.selector, records.put)
    follower = Follower(api, pipeline.pod_index, pipeline.cursors, settings.logs, records.put)

    def read_until(done: Event) -> bool:
        is_last = False
        while not is_last and time.monotonic() < deadline:
            is_last = done.is_set()
            pause_ends = time.monotonic() + TICK
            with suppress(queue.Empty):
                while (left := pause_ends - time.monotonic()) > 0:
                    pipeline.feed(records.get(timeout=left))
            pipeline.tick(time.time())
            is_last = is_last and records.qsize() < records.maxsize // 2
        return is_last

    watches.check()
    watches.start()
    if is_complete := read_until(watches.synced):
        follower.start()
        is_complete = read_until(follower.caught_up)
        follower.stop()
    watches.stop()
    pipeline.engine.report()
    read_model = ReadModel(
        pipeline.engine,
        pipeline.health,
        nullcontext(),
        is_watching=lambda: is_complete,
        annotations=pipeline.pod_index.annotations,
    )
    return watched(read_model, WorkloadFilter())


def workloads_of(view: Watched) -> list[Workload]:
    return [Workload(seen["namespace"], seen["workload_kind"], seen["workload"]) for seen in view["workloads"]]


def showing_runs(view: Watched) -> list[Workload]:
    pairs = zip(workloads_of(view), view["workloads"], strict=True)
    return [workload for workload, seen in pairs if not seen["blind"] and seen["open_runs"] is not None]


def check_visibility(view: Watched) -> Iterator[CheckResult]:
    for source in view["sources_down"]:
        subject = " ".join(filter(None, (source["source"], source["name"], source["workload"])))
        # These two are down for a moment at each start and in each rollout.
        may_pass = source["source"] in ("exporter", "logs")
        yield CheckResult("warning" if may_pass else "fault", "source", subject, source["problem"])
    if not view["watching"]:
        yield CheckResult(
            "warning", "evidence", "", "not all pods and logs have been read yet: try again, or watch fewer namespaces"
        )
    elif not view["workloads"]:
        yield CheckResult("warning", "evidence", "", "no workload is watched: check the namespace and the selector")
    for workload, seen in zip(workloads_of(view), view["workloads"], strict=True):
        if seen["blind"] and seen["blind"]["reason"] == NO_WORK:
            yield CheckResult("ok", "evidence", str(workload), f"only its deaths are seen. {seen['blind']['fix']}")
        elif seen["blind"]:
            yield CheckResult("warning", "evidence", str(workload), f"{BLIND} {seen['blind']['fix']}")
        else:
            yield CheckResult("ok", "evidence", str(workload), _evidence_summary(seen))
        # An exporter of another release may give no reasons, or ones that are not known here.
        for reason in seen.get("unread_lines", ()):
            why = EXPLANATIONS.get(reason, "see docs/event-lines.md.")
            text = f"a line with `restart_loss` was not read ({reason}): {why}"
            yield CheckResult("warning", "event lines", str(workload), text)
        for lesson in seen.get("lessons", ()):
            subject, details = f"{lesson['id']} of {workload}", tuple(lesson_text.details(lesson))
            yield CheckResult("ok", "lesson", subject, lesson_text.headline(lesson), details)


def _evidence_summary(seen: WatchedWorkload) -> str:
    if seen["open_runs"] is None:
        return (
            "run ids in requests are seen, so a loss shows once a caller asks for the run."
            " Event lines would show it without a caller."
        )
    words = "starts, ends and checkpoints" if seen["checkpoint_lag"] is not None else "starts and ends"
    durability = seen["durability"]
    advice = f" Durability is `{durability['level']}`. {durability['next_step']}" if durability else ""
    return f"{words} of runs are seen ({seen['open_runs']} open).{advice}"
