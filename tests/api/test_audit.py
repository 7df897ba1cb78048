"""The audit in the API, in the command's formats and on the page."""

import csv
import io
import json

import pytest
from fastapi import FastAPI
from playwright.sync_api import expect

from restart_loss.errors import UserError
from restart_loss.evidence import Workload, WorkloadTrait
from tests.api.serving import Served, listening, served
from tests.audit.services import worker
from tests.judge.scene import AGENT, T0

HOSTILE = "<img src=x onerror=alert(1)>\x1b[2J;=1"


@pytest.fixture(scope="module")
def api():
    cache, quiet = (Workload("shop", "Deployment", name) for name in ("a-cache", "a-quiet"))
    scene = worker().starts(80, "cache", workload=cache).starts(80, "quiet", workload=quiet)
    scene.tell(81, WorkloadTrait(cache, T0 + 81, T0 + 81, "keeps_no_runs", "cache"))
    scene.tell(81, WorkloadTrait(AGENT, T0 + 81, T0 + 81, "autoscaler", detail=HOSTILE))
    with served(scene.until(90)) as serving:
        yield serving


def test_every_format_ranks_the_worst_first(api):
    ranked = [("agent", "loses_work"), ("a-quiet", "unknown"), ("a-cache", "safe")]
    as_json = json.loads(api.command("audit", "--json").stdout)["workloads"]
    as_csv = csv.DictReader(io.StringIO(api.command("audit", "--format", "csv").stdout))
    for rows in (as_json, as_csv):
        assert [(row["workload"], row["risk"]) for row in rows] == ranked
    table, markdown = (api.command("audit", "--format", form).stdout for form in ("table", "markdown"))
    assert table.splitlines()[1].split() == ["loses_work", "shop/agent", "75", "s", "30", "s", "0"]
    for text in (table, markdown):
        assert "Set `terminationGracePeriodSeconds: 90`." in text
        assert f"    {as_json[0]['command']}\n" in text
        assert text.count("Disruption budgets were not checked") == 1
        assert text.replace("\n", "").isprintable()
    assert "<img" not in markdown


def test_a_name_narrows_it(api):
    assert [one["workload"] for one in api.get("audit", workload="a-quiet")["workloads"]] == ["a-quiet"]
    assert "No such workload is watched" in api.command("audit", "nobody").stdout


def test_report_names_the_workloads_that_were_killed_at_their_grace_period(deploy):
    lines = [line for line in deploy.command("report").stdout.splitlines() if "while shutting down" in line]
    assert lines == ["shop/agent had 1 container killed while shutting down: see restart-loss audit shop/agent"]


def test_an_exporter_without_the_route_is_called_old():
    old = FastAPI()
    old.get("/api/v1/workloads")(lambda: {"sources_down": []})
    with listening(old) as url, pytest.raises(UserError, match="older release"):
        Served(url, None).command("audit")


def test_the_page_shows_it(api, visit):
    page = visit(api.url)
    page.get_by_role("link", name="Audit").click()
    rows = page.get_by_role("table", name="Audit").locator("tbody tr")
    expect(rows.locator(".badge")).to_have_text(["Loses work", "Unknown", "Safe"])
    expect(rows.first).to_contain_text("kubectl patch deployment/agent")
    expect(rows.first).to_contain_text("<img src=x")
