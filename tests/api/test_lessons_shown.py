"""What was learned is shown with the commands that correct it. A workload with no work is left in peace."""

import json
import re
import shlex
import subprocess
import sys
from contextlib import closing, contextmanager
from pathlib import Path
from types import SimpleNamespace

import pytest
from msgspec.structs import replace
from playwright.sync_api import expect
from typer.testing import CliRunner

from restart_loss.cli import app as commands
from restart_loss.evidence import Workload
from restart_loss.install.doctor.visibility import check_visibility
from restart_loss.outputs import lesson_text
from restart_loss.outputs.serializers import everything_json
from restart_loss.outputs.terminal import summary
from restart_loss.outputs.views import annotating
from restart_loss.outputs.views.lessons import lessons_json
from restart_loss.sources.kubernetes.state.own_metadata import WORKLOAD_KINDS
from restart_loss.sources.logs.parsing.rule_cache import MAX_ANNOTATION_LENGTH
from tests.api.serving import served
from tests.api.test_page import LEAST_CONTRAST
from tests.learning.service import Service, ask, poll, work
from tests.test_commands import kubeconfig_for, run
from tests.transport.fake_cluster import FakeCluster

ODD = "<img src=x onerror=alert(1)> \u202e\x07"
START, END, ROUTE = "Processing job ID", f"Job ID done {ODD}", "/api/v1/status/ID"


def loses_both(start=START, end=END, **annotations):
    """Returns the service, the job and the reports that it lost."""
    service = Service(**annotations)
    reports = poll(service, "/api/v1/reports", ROUTE, 2)
    work(service, start, [end], 4)
    (job,) = work(service, start, [], 1)
    return ask(service.wait(5).crash(), ROUTE, reports, 404), job, reports


@contextmanager
def serving(service, **settings):
    with served(SimpleNamespace(engine=service.result(**settings).pipeline.engine), **settings) as api:
        yield api


@pytest.fixture(scope="module")
def learned():
    service, job, reports = loses_both()
    with serving(service) as api:
        yield SimpleNamespace(api=api, job=job, report=reports[0])


def replayed(service, folder):
    (folder / "recording").write_text("".join(json.dumps(record) + "\n" for record in service.records))
    printed = CliRunner().invoke(commands, ["replay", str(folder / "recording"), "--json"], catch_exceptions=False)
    return {lesson["kind"]: lesson for lesson in json.loads(printed.stdout)["workloads"][0]["lessons"]}


def pasted(command):
    """The annotation that kubectl is given when a shell runs the command."""
    script = f"kubectl() {{ printf '%s\\0' \"$@\"; }}; {command}"
    name, _, value = subprocess.check_output(["sh", "-c", script], text=True).split("\0")[-2].partition("=")
    return {name.removeprefix("restart-loss/"): value}


def test_the_api_and_replay_give_the_same_lessons(learned, tmp_path):
    lessons = replayed(loses_both()[0], tmp_path)
    assert learned.api.get("workloads")["workloads"][0]["lessons"] == list(lessons.values())
    assert learned.api.get(f"runs/{learned.job}")["lessons"] == [lessons["lines"]]
    assert learned.api.get(f"runs/{learned.report}")["lessons"] == [lessons["route"]]
    assert [(line["event"], line["count"]) for line in lessons["lines"]["lines"]] == [("started", 5), ("finished", 4)]


def test_a_run_that_no_lesson_read_shows_none(deploy):
    assert deploy.get("runs/job_emailed_2")["lessons"] == []
    assert "lesson" not in deploy.command("explain", "job_emailed_2").output


def test_explain_and_doctor_print_examples_as_text_and_commands_whole(learned, tmp_path):
    (lesson,) = learned.api.get(f"runs/{learned.job}")["lessons"]
    with closing(FakeCluster()) as cluster:
        flags = ["--api-address", learned.api.url.removeprefix("http://"), "--ledger", str(tmp_path / "ledger.db")]
        cluster.fault = lambda request: request.body and (201, b'{"status": {"allowed": true}}')
        program = Path(sys.executable).with_name("restart-loss")
        doctor = run(program, "doctor", *flags, env=kubeconfig_for(tmp_path, cluster.url)).stdout
    for printed in (doctor, learned.api.command("explain", learned.job).output):
        assert (
            "it is sure, so a loss can page. Lines start and end runs. Of the 5 that were last studied, 4 had ended."
            in printed
        )
        assert re.search(r"finished +4 lines +Job \S+ done <img src=x onerror=alert\(1\)> \\u202e\\x07", printed)
        assert all(line.isprintable() for line in printed.split("\n"))
        assert {lesson["pin_command"], lesson["switch_off_command"]} <= {line.strip() for line in printed.split("\n")}
    assert "Callers poll /api/v1/status/{id}, after POST /api/v1/reports." in doctor


def test_doctor_reads_an_exporter_that_sends_no_lessons(learned):
    view = learned.api.get("workloads")
    del view["workloads"][0]["lessons"]
    assert [result.check for result in check_visibility(view)] == ["evidence"]


def test_with_a_hash_key_words_stand_in_for_examples():
    service, job, _ = loses_both()
    with serving(service, id_hash_key="0123456789abcdef") as api:
        printed = api.command("explain", job).output
    assert re.search(r"started +5 lines +\(with the words: Processing job", printed)
    assert job not in printed


def test_a_pasted_pin_survives_the_shell_and_keeps_what_was_set(tmp_path):
    wording = "Processing job ID", "Job ID done"
    wording = [f"Bob's $HOME `pwd` \\ ! {line}" for line in wording]
    before = {"routes": '["/v2/exports/{id}"]', "patterns": "- {name: own, event: not_found, match: 'no (?P<run>.+)'}"}
    lessons = replayed(loses_both(*wording, **before, unlearn="abc123")[0], tmp_path)

    pins = pasted(lessons["lines"]["pin_command"]) | pasted(lessons["route"]["pin_command"])
    assert pins["routes"] == "/v2/exports/{id},/api/v1/status/{id};accepted_by=/api/v1/reports"
    assert json.loads(pins["patterns"])[0] == {"name": "own", "event": "not_found", "match": "no (?P<run>.+)"}
    assert pasted(lessons["route"]["switch_off_command"]) == {"unlearn": f"abc123,{lessons['route']['id']}"}
    assert "--overwrite" in shlex.split(lessons["route"]["pin_command"])

    service, job, reports = loses_both(*wording, learn="false", **pins)
    assert service.result().lost == {job, *reports}


def test_a_command_never_replaces_a_value_that_it_does_not_keep(learned, tmp_path):
    (lesson,) = learned.api.get(f"runs/{learned.job}")["lessons"]
    assert "--overwrite" not in lesson["pin_command"] + lesson["switch_off_command"]
    assert annotating.LONGEST_LIST == MAX_ANNOTATION_LENGTH
    for present in ("[unclosed", "words", "[&a [x], *a]", json.dumps(["x" * (MAX_ANNOTATION_LENGTH - 10)])):
        assert annotating.with_entries({"name": present}, "name", [{"event": "started"}]) is None


def test_a_lesson_that_is_off_has_no_commands(tmp_path):
    service = loses_both()[0]
    service.annotate(**pasted(replayed(service, tmp_path)["lines"]["switch_off_command"])).wait(1).log("tick")
    lesson = replayed(service, tmp_path)["lines"]
    assert (lesson["state"], lesson["pin_command"], lesson["switch_off_command"]) == ("off", None, None)


def test_a_kind_whose_own_annotations_are_not_read_gets_them_for_its_template():
    lesson = replace(loses_both()[0].result().lesson("route"), workload=Workload("shop", "CloneSet", "api"))
    assert set(annotating.ANNOTATED_KINDS) == {"Pod", *(kind for _, kind in WORKLOAD_KINDS.values())}
    printed = list(lesson_text.details(*lessons_json([lesson], {})))
    assert printed[-2:] == ["To switch it off, annotate the pod template:", f'  restart-loss/unlearn: "{lesson.id}"']


def test_the_page_shows_examples_as_text_and_a_click_selects_a_command(visit, learned):
    (lesson,) = learned.api.get(f"runs/{learned.job}")["lessons"]
    for address, lessons in (("#view=watching", 2), (f"#run={learned.job}", 1)):
        page = visit(learned.api.url, address)
        expect(page.locator(".lesson .badge")).to_have_text(["Sure"] * lessons)
        expect(page.get_by_role("table", name="Learned lines")).to_contain_text(r"alert(1)> \u{202e}\u{7}")
        assert page.locator("main img").count() == 0
        page.get_by_text("restart-loss/patterns=").click()
        assert page.evaluate("getSelection().toString()").strip() == lesson["pin_command"]
        assert page.evaluate(LEAST_CONTRAST) >= 4.5
        page.set_viewport_size({"width": 390, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") == 390


@pytest.mark.parametrize(
    ("line", "is_blind"), [("LOG:  database system is ready to accept connections", False), ("hello", True)]
)
def test_a_workload_with_no_work_is_not_called_blind(visit, line, is_blind):
    service = Service().log(line).wait(5).crash().log(line)
    with serving(service) as api:
        texts = [api.command("report", "--format", form).output for form in ("table", "markdown")]
        texts.append(summary(everything_json(api.read_model.engine)))
        assert ["blind" in text for text in texts] == [is_blind] * 3

        page = visit(api.url, "#view=watching")
        assert page.get_by_role("table", name="no work to track").count() == (not is_blind)
        assert page.get_by_role("table", name="Blind").count() == page.locator("#watching .warn").count() == is_blind
        page.locator("nav li a").click()
        expect(page.locator(".callout.warn" if is_blind else ".callout.quiet")).to_be_visible()
