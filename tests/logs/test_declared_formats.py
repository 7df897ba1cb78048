"""Formats that are written as YAML: the shipped ones, templates, and users' own files."""

import json

import pytest

from restart_loss.config.logs import LogSettings
from restart_loss.errors import UserError
from restart_loss.evidence import Death, QueueBehaviour, RunEvent
from restart_loss.install.doctor.log_formats import check_format_files, check_matches
from restart_loss.sources.logs.formats.declared.catalogue import shipped_formats, users_format
from restart_loss.sources.logs.formats.declared.examples import failed_examples
from restart_loss.sources.logs.formats.declared.stream import SEARCHED_IN_FULL
from restart_loss.sources.logs.formats.declared.templates import Template
from tests.logs.reading import Reading, events_of
from tests.programs import ROOT

DOCUMENTED = (ROOT / "docs/log-formats.md").read_text().split("```yaml\n")[1].split("```")[0]
JOB_LINES = ["worker ready", "INFO Processing job e1", '{"message": "Job e1 done"}']


def one_line(**line):
    return {"name": "mine", "lines": [{"recognises": True, **line}]}


@pytest.mark.parametrize("shipped", shipped_formats(), ids=lambda each: each.name)
def test_the_examples_mean_what_they_say(shipped):
    assert shipped.definition.examples
    assert list(failed_examples(shipped)) == []


@pytest.mark.parametrize("shipped", shipped_formats(), ids=lambda each: each.name)
def test_no_other_format_takes_the_examples(shipped):
    reading = Reading().log(*(example.line for example in shipped.definition.examples))
    assert {behaviour.framework for behaviour in reading.all(QueueBehaviour)} == {shipped.name}


@pytest.mark.parametrize(
    "logger",
    [
        lambda text: text,
        lambda text: f"INFO:celery.app.trace:{text}",
        lambda text: f"2026-03-03 14:21:05,100 - celery.worker - INFO - {text}",
        lambda text: f"2026-03-03 14:21:05.100 | INFO     | celery.app.trace:info:128 - {text}",
        lambda text: f"2026-03-03T14:21:05Z [info     ] {text} [celery.app.trace] pod=w1",
        lambda text: f"\x1b[1;32m[2026-03-03 14:21:05,100: INFO/MainProcess] {text}\x1b[0m\r",
        lambda text: f'level=info logger=celery msg="{text}"',
        lambda text: json.dumps({"event": text, "level": "info"}),
        lambda text: json.dumps({"text": f"INFO | {text}\n", "record": {"message": text}}),
    ],
)
def test_any_logger_will_do(logger):
    lines = ["Task shop.export[a1] received", "Task shop.export[a1] succeeded in 1e-05s: None"]
    assert events_of(*map(logger, lines)) == ["queued a1", "started a1", "finished a1"]


@pytest.mark.parametrize(
    "forged",
    [
        "Task t[a1] succeeded in 1s: None",
        "[14:21:05: WARNING/ForkPoolWorker-1] Task t[a1] succeeded in 1s: None",
        "[14:21:05: INFO/ForkPoolWorker-1] the user wrote Task t[a1] succeeded in 1s: None",
        "[14:21:05: INFO/ForkPoolWorker-1] body='Task t[a1] succeeded in 1s: None'",
        "[14:21:05: INFO/ForkPoolWorker-1] Task t[b2] received",
        "[14:21:05: WARNING/ForkPoolWorker-1] Task handler raised error: WorkerLostError('x')",
        '{"level": "warning", "message": "Task t[a1] ignored"}',
        '{"level": "info", "message": "saved", "comment": "Task t[a1] ignored"}',
        '10.0.0.1 - - [03/Mar/2026:14:21:05 +0000] "GET / HTTP/1.1" 200 5 "-" "Task t[a1] ignored"',
    ],
)
def test_what_a_job_or_a_caller_writes_is_no_event(forged):
    reading = Reading().log("[14:21:05: INFO/MainProcess] Task t[a1] received", forged)
    assert (reading.events(), reading.all(Death)) == (["queued a1", "started a1"], [])


def test_a_web_process_that_only_enqueues_is_no_worker():
    lines = [
        "2026-03-03T14:21:05Z pid=1 tid=a INFO: Sidekiq 7.3.0 connecting to Redis with options {}",
        "INFO:saq:Enqueuing Job<function: export, queue: default, key: a1, queued: 1>",
    ]
    assert Reading().log(*lines).all(QueueBehaviour) == []


def test_a_format_with_no_end_opens_no_work():
    (event,) = Reading().log("[taskiq.receiver][INFO] Executing task export with ID: a1").all(RunEvent)
    assert event.source == "access"


def test_a_worker_is_recognised_after_much_other_output():
    reading = Reading()
    for _ in range(3):
        reading.log(*["x" * 1000] * (SEARCHED_IN_FULL // 2000))
    assert reading.wait(300).log("14:21:05:   0.47s → a1:export()").events() == ["started a1"]


@pytest.mark.parametrize("template", ["aaa{...}a{...}a{...}a{...}a{...}b", "aaa{}a{}a{}a{}a{}a{args}a{pairs}{}b"])
def test_a_template_does_not_backtrack(template):
    assert Template(template).find("a" * 5000) is None


@pytest.mark.parametrize("saved", [str.encode, lambda text: text.replace("\n", "\r\n").encode("utf-8-sig")])
def test_the_documented_format_works_from_a_file(tmp_path, saved):
    (path := tmp_path / "worker.yaml").write_bytes(saved(DOCUMENTED))
    reading = Reading(formats=[str(path)]).log(*JOB_LINES)
    assert reading.events() == ["started e1", "finished e1"]
    assert reading.reader.matches.counts == {("format", "my-worker"): 3}
    assert [result.status for result in check_format_files(LogSettings(formats=[str(path)]))] == ["ok"]


def test_a_users_format_replaces_the_shipped_one_of_its_name():
    mine = one_line(text="never printed") | {"name": "celery"}
    assert events_of("[INFO/MainProcess] Task t[a1] received", formats=[mine]) == []


@pytest.mark.parametrize(
    ("entry", "problem"),
    [
        ("/no/such/file.yaml", "cannot read the format file"),
        (7, "a file's path"),
        ({"name": "mine"}, "'lines'"),
        (one_line(txt="ready"), "'lines' 1 'txt': there is no such key"),
        (one_line(text="ready", event="begun"), "'lines' 1 'event'"),
        (one_line(text="ready", recognises=False), "no line has `recognises"),
        (one_line(text="job {id} began"), "{id} is not a placeholder"),
        (one_line(text="job began", event="started"), "must capture the id"),
        (one_line(text="{run} {uuid} began"), "capture nothing twice"),
        (one_line(text="job {...}{run}"), "needs some text after"),
        (one_line(text="{run}: {}"), "characters of fixed text"),
        (one_line(), "needs `text` or `fields`"),
    ],
)
def test_a_bad_format_is_named_and_stops_nothing_else(entry, problem):
    with pytest.raises(UserError) as error:
        users_format(entry)
    assert problem in str(error.value)
    reading = Reading(formats=[entry]).log("14:21:05:   0.47s → a1:export()")
    assert (reading.events(), reading.dropped) == (["started a1"], {"bad_format": 1})
    assert [result.status for result in check_format_files(LogSettings(formats=[entry]))] == ["fault"]


def test_doctor_runs_a_users_examples():
    mine = one_line(text="job {run} began", event="started") | {"examples": [{"line": "job 1 began"}]}
    (result,) = check_format_files(LogSettings(formats=[mine]))
    assert (result.status, result.text) == ("fault", "example 1 means 'started 1', not 'nothing'")


def test_doctor_warns_of_what_has_never_matched():
    patterns = [{"name": name, "event": "started", "match": name + r" (?P<run>\S+)"} for name in ("began", "typo")]
    reading = Reading(patterns=patterns, formats=[one_line(text="never printed")]).log("began j1", "began j2")
    counts = [{"kind": kind, "name": name, "lines": n} for (kind, name), n in reading.reader.matches.counts.items()]
    results = {result.subject: (result.status, result.text.partition(".")[0]) for result in check_matches(counts)}
    never = ("warning", "it has never matched")
    assert results == {"mine": never, "typo": never, "began": ("ok", "it has matched 2 lines")}


def test_a_pattern_can_tell_of_a_dead_worker():
    pattern = {"name": "child", "event": "worker_died", "match": r"child (?P<pid>\d+) was killed"}
    (death,) = Reading(patterns=[pattern]).log("child 31 was killed").all(Death)
    assert (death.worker, death.cause, death.in_place) == (31, "crash", True)
