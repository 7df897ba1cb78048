"""`report` and `explain`, and that users' text stays text in each form."""

import csv
import html
import io
import json
import re
from urllib.parse import quote

import pytest
from markdown_it import MarkdownIt

from restart_loss.cli.client import Client
from restart_loss.cli.client_options import time_in, workload_filter
from restart_loss.errors import UserError
from restart_loss.evidence import Workload
from restart_loss.outputs.formatting import plain
from restart_loss.outputs.markdown import as_text
from restart_loss.outputs.serializers import everything_json
from restart_loss.outputs.terminal import summary
from tests.api.scenes import HOSTILE, begins, polled_for_ever
from tests.api.serving import served
from tests.judge.scene import T0, Scene, one_pod
from tests.servers import free_port


def is_inert(text):
    return all(line.isprintable() for line in text.replace("\r\n", "\n").split("\n"))


def test_the_table_names_the_runs_and_what_is_blind(deploy):
    output = deploy.command("report").output
    assert re.search(r"shop/agent +rollout +job_emailed_2 +lost \(confirmed\) +unsafe +send_email +ask\n", output)
    assert "3 deaths, 2 runs lost, 1 run redone, 1 run resumed, 1 run stranded." in output
    assert "shop/billing is blind." in output


def csv_rows(api):
    text = api.http.get("/api/v1/runs.csv").text
    rows = {row["id"]: row for row in csv.DictReader(io.StringIO(text))}
    assert sorted(text.splitlines()) == sorted(api.command("report", "--format", "csv").output.splitlines())
    return rows


def summaries(api):
    replayed = summary(everything_json(api.read_model.engine))
    return [replayed, *(api.command("report", "--format", form).output for form in ("table", "markdown"))]


def test_every_summary_shows_suspected_harm(suspected):
    for text in summaries(suspected):
        assert "Harm to 1 run is suspected." in text
        assert "job_hidden" in text
    row = csv_rows(suspected)["job_hidden"]
    assert (row["outcome"], row["action"]) == ("suspected", "ask")
    assert re.search(
        r"Suspected +Log lines are missing.*PROCESS DIED", suspected.command("explain", "job_hidden").output, re.S
    )


def test_a_suspected_run_that_survived_has_one_row():
    with served(polled_for_ever()) as api:
        assert api.command("report").output.count("job1") == 1
        assert "survived (harm suspected)" in api.command("report").output
        assert [(row["outcome"], row["action"]) for row in csv_rows(api).values()] == [("survived", "ask")]
        assert "Harm to 1 run is suspected." in api.command("report", "--outcome", "lost").output


def test_survivors_are_counted_apart(survived):
    assert all(re.search("3 (runs )?survived", text) for text in summaries(survived))
    assert survived.command("report", "--outcome", "survived").output.count("  survived") == 3


def test_runs_from_before_watching_are_in_every_view(left_open):
    for text in summaries(left_open):
        assert all(words in text for words in ("job_bare", "job_saved", "before watching"))
    row = csv_rows(left_open)["job_saved"]
    assert (row["died_at"], row["tools_in_flight"]) == ("", "refund")
    assert re.search("In flight +refund", left_open.command("explain", "job_saved").output)


def test_every_view_gives_the_one_advice(mixed):
    rows, table = csv_rows(mixed), mixed.command("report").output
    for run in mixed.get("runs")["runs"]:
        advice = mixed.get(f"runs/{run['id']}")["advice"]
        assert (run["advice"], rows[run["id"]]["action"]) == (advice, advice["action"])
        assert re.search(f"{run['id']} .* {advice['action']}\n", table)
    assert (rows["job_safe_a1"]["replay"], rows["job_safe_a1"]["action"]) == ("safe", "resubmit")
    replayed, *reports = summaries(mixed)
    for run in ("job_replayed_b2", "job_again_c3"):
        assert (rows[run]["replay"], rows[run]["action"]) == ("", "none")
        texts = [re.search(f"{run}(\n {{6}}.*)+", replayed)[0], *(re.search(f"{run}.*", text)[0] for text in reports)]
        assert not [text for text in (*texts, mixed.command("explain", run).output) if re.search(r"\bsafe\b", text)]


def test_the_commands_read_the_answers_of_an_older_exporter(deploy, monkeypatch):
    added = (
        "suspected",
        "suspicions",
        "tools_in_flight",
        "has_checkpoint",
        "result_lost",
        "due_at",
        "overdue_at",
        "label",
    )
    added += ("redelivered", "prevention", "lessons")

    def as_released(fields):
        dropped = (*added, "advice") if "judged_at" in fields else added
        return {name: value for name, value in fields.items() if not name.startswith(dropped)}

    get = Client.get
    monkeypatch.setattr(Client, "get", lambda *a, **k: json.loads(json.dumps(get(*a, **k)), object_hook=as_released))
    commands = [("report", "--format", form) for form in ("table", "markdown", "csv")]
    for arguments in (*commands, ("explain", "job_emailed_2"), ("gate", "agent", "--after")):
        assert "send_email" in deploy.command(*arguments).output


def test_a_report_is_narrowed(deploy):
    flags = "deploy/agent", "-n", "shop", "--since", str(int(T0) + 80), "--outcome", "lost", "--outcome", "redone"
    result = json.loads(deploy.command("report", *flags, "--json").output)
    assert ([run["id"] for run in result["runs"]], len(result["deaths"])) == (["job_redone_6"], 1)
    assert "No such workload is watched" in deploy.command("report", "agnet").output


def test_a_report_reads_every_page_with_the_token():
    scene = one_pod()
    for number in range(1100):
        begins(scene, 1, "a", f"job{number}")
    with served(scene.replaces(2, "a", "b").until(4), api_token="s3cret") as api:
        assert "1100 runs pending" in api.command("report", env={"RESTART_LOSS_API_TOKEN": "s3cret\n"}).output
        with pytest.raises(UserError, match="set RESTART_LOSS_API_TOKEN"):
            api.command("report")


def test_explain_gives_the_advice_and_the_evidence(deploy):
    output = deploy.command("explain", "job_safe_4").output
    assert "RESUBMIT: Lost in the 08:01 UTC deploy; safe to resubmit." in output
    assert re.search(r"kept: s3://inbox/4.pdf.*started.*save_draft, key draft-4.*PROCESS DIED.*not found", output, re.S)
    assert deploy.command("explain", "nobody").exit_code == 1


def test_a_wrong_address_gets_one_line(deploy):
    for url, words in [
        (f"127.0.0.1:{free_port()}", "no exporter answers"),
        (f"{deploy.url}/elsewhere", "is not the API address"),
        ("http://me:hunter2@localhost", "write --url as"),
    ]:
        with pytest.raises(UserError, match=words) as refusal:
            deploy.command("explain", "job1", "--url", url)
        assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize(
    ("text", "namespace", "expected"),
    [
        ("agent", None, ("", "", "agent")),
        ("deployment.apps/agent", "shop", ("shop", "deployment", "agent")),
        ("sts/agent", None, ("", "statefulset", "agent")),
        ("shop/agent", None, ("shop", "", "agent")),
        ("shop/Deployment/agent", None, ("shop", "deployment", "agent")),
    ],
)
def test_a_workload_is_written_as_people_know_it(text, namespace, expected):
    assert tuple(workload_filter(text, namespace).values()) == expected


def test_a_namespace_may_be_called_like_a_kind():
    in_jobs, a_job = Workload("jobs", "Deployment", "mail"), Workload("shop", "Job", "export")
    scene = Scene()
    for number, workload in enumerate((in_jobs, a_job, Workload("jobs", "Deployment", "export"))):
        scene.starts(0, f"p{number}", workload=workload)
    with served(scene.until(10)) as api:

        def audited(text):
            found = json.loads(api.command("audit", text, "--json").output)["workloads"]
            return [Workload(one["namespace"], one["workload_kind"], one["workload"]) for one in found]

        assert (audited("jobs/mail"), audited("jobs/export"), audited("jobs/none")) == ([in_jobs], [a_job], [])
        assert "No such workload" not in api.command("report", "jobs/mail").output
        gate = "--before", "--timeout", "0", "--missing-ok"
        assert api.command("gate", "jobs/mail", *gate).exit_code == api.command("gate", "mail", *gate).exit_code != 0


@pytest.mark.parametrize(
    "text", ["1800000000", "2027-01-15T08:00Z", "2027-01-15 08:00:00 UTC", "2027-01-15T09:00+01:00"]
)
def test_a_time_is_written_in_several_ways(text):
    assert time_in(text, "--since") == T0


def test_no_output_holds_a_control_character(hostile):
    outputs = [hostile.command("report", "--format", form).output for form in ("table", "json", "markdown", "csv")]
    outputs += [hostile.command("explain", *flag, "--", run).output for run in HOSTILE for flag in ([], ["--json"])]
    outputs += [hostile.http.get(f"/api/v1/{path}").text for path in ("runs", "runs.csv", f"runs/{quote(HOSTILE[2])}")]
    assert all(map(is_inert, outputs))
    assert all(plain(run) in outputs[0] for run in HOSTILE)


def test_markdown_shows_names_as_text(hostile):
    renderer = MarkdownIt("commonmark").enable(["table", "strikethrough"])
    page = renderer.render(hostile.command("report", "--format", "markdown").output)
    assert set(re.findall(r"<(\w+)", page)) == {
        "h1",
        "h2",
        "p",
        "ul",
        "li",
        "code",
        "table",
        "thead",
        "tbody",
        "tr",
        "th",
        "td",
    }
    first_cells = re.findall(r"<tr>\n<td>(.*)</td>", page)
    assert sorted(map(html.unescape, first_cells)) == sorted(plain(run).strip() for run in HOSTILE)


@pytest.mark.parametrize("text", ["Set task_acks_late = True (or retries=2).", "Lost at 15:21 UTC: after 1.5 s."])
def test_markdown_leaves_ordinary_sentences_readable(text):
    assert as_text(text) == text


@pytest.mark.parametrize("text", ["_a_ b__c__ (_d_)", "[a](b)", "![a](1.2)", "a_*b*_c", "<a b=c>", "a\\", "&#42;"])
def test_markdown_keeps_markup_as_text(text):
    assert html.unescape(MarkdownIt().renderInline(as_text(text))) == text
    assert not re.search(r"www\.|://|@", as_text(f"{text} www.example.com http://example.com a@example.com"))


@pytest.mark.parametrize("delimiter", [",", ";"])
def test_no_cell_is_a_formula(hostile, delimiter):
    text = hostile.http.get("/api/v1/runs.csv").text
    rows = list(csv.reader(io.StringIO(text), delimiter=delimiter))
    assert len(rows) == len(HOSTILE) + 1
    assert not [cell for row in rows for cell in row if cell.strip().startswith(("=", "+", "-", "@"))]
    assert "'=HYPERLINK" in text


def test_a_report_says_when_it_reaches_past_the_retention(deploy):
    note = "Only the last 72 hours are kept"
    assert all(note in deploy.command("report", "--since", "7d", "--format", f).stdout for f in ("table", "markdown"))
    assert note not in deploy.command("report", "--since", "72h").output
    as_json = deploy.command("report", "--since", "7d", "--json")
    assert (note in as_json.stderr, json.loads(as_json.stdout)["retention_hours"]) == (True, 72)
    with served(one_pod(), retention_hours=2) as api:
        assert "Only the last 2 hours" in api.command("report", "--since", "3h").output
