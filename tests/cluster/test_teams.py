"""A page reaches its team alone, and its link, its command and its runbooks work from another namespace."""

import os
import re
import shlex
import subprocess
import textwrap

import pytest
from playwright.sync_api import expect

from tests.api.browsing import chromium
from tests.cluster import installs
from tests.cluster.monitoring import Prometheus, shipped_routing
from tests.cluster.test_alerting import SERVER, application
from tests.programs import ROOT, require, wait_for
from tests.servers import free_port

RUNBOOKS = ROOT / "docs/runbooks"
TEAMS = {"invoices": "billing", "thumbnails": "search"}


@pytest.fixture
def alertmanager_config(webhook):
    """As shipped, with a route for each team as docs/alerts.md has it, and with no wait before a ticket."""
    config = shipped_routing(webhook)
    (route,) = config["route"]["routes"]
    route |= {"group_wait": "1s", "group_interval": "1s"}
    route["routes"][0]["routes"] = [{"matchers": [f'team = "{t}"'], "receiver": f"{t}-page"} for t in TEAMS.values()]
    config["receivers"] += [{"name": f"{t}-page", "webhook_configs": [{"url": webhook.url}]} for t in TEAMS.values()]
    return config


def shell(script, **variables):
    env = os.environ | variables
    return subprocess.run(["bash", "-uc", script], env=env, capture_output=True, text=True, timeout=120)


def blocks(page):
    return [textwrap.dedent(block) for block in re.findall(r"```sh\n(.*?) *```", page.read_text(), re.DOTALL)]


@pytest.mark.timeout(400)
def test_a_loss_pages_its_team_with_all_that_is_needed_to_act(new_namespace, host, alertmanager, webhook):
    ops, shop, port = new_namespace(), new_namespace(), free_port()
    for name, team in TEAMS.items():
        workload = application(name, SERVER)
        workload["metadata"]["labels"] = {"team": team}
        shop.apply([workload])
    settings = {"workload_labels": ["team"], "cluster_name": "eu-1", "external_url": f"http://127.0.0.1:{port}/"}
    notes = installs.with_helm(ops, watch={"namespaces": [shop.name]}, settings=settings)
    assert "placeholder" not in notes
    prometheus = Prometheus(host, ops, alertmanager)
    jobs = {name: shop.ready_pods(f"app={name}")[0] for name in TEAMS}
    prometheus.wait_for("count(restart_loss_open_runs == 1) == 2")
    host.start("page", [require("kubectl"), "-n", ops.name, "port-forward", "deployment/restart-loss", f"{port}:10098"])

    shop.kubectl("annotate", "deployment/thumbnails", "restart-loss/alert=ticket", "restart-loss/route=/a/{id}")
    assert shop.ready_pods("app=thumbnails") == [jobs["thumbnails"]]
    shop.kubectl("rollout", "restart", "deployment")
    for name in reversed(TEAMS):  # A page that was wrongly due would so come before the right one.
        shop.kubectl("wait", "--for=delete", f"pod/{jobs[name]}", "--timeout=120s")
        poll = ["wget", "-q", f"http://127.0.0.1:8000/cgi-bin/job?{jobs[name]}"]
        assert "404" in shop.kubectl("exec", shop.ready_pods(f"app={name}")[0], "--", *poll, check=False)
        prometheus.wait_for(f'in_flight_state_loss_count{{workload="{name}"}} == 1')
    (page,) = wait_for(lambda: webhook.alerts(severity="critical"), "the page")
    (ticket,) = wait_for(lambda: webhook.alerts(severity="warning"), "the ticket")

    about = {"cluster": "eu-1", "namespace": shop.name, "workload_kind": "Deployment"}
    assert page["labels"] == about | {
        "alertname": "RestartLossOnDeploy",
        "severity": "critical",
        "workload": "invoices",
        "team": "billing",
        "loss": page["labels"]["loss"],
    }
    assert (page["annotations"]["cause"], page["annotations"]["revision"]) == ("rollout", "2")
    assert (ticket["labels"]["alertname"], ticket["labels"]["team"]) == ("RestartLossTicketed", "search")
    check_links_and_commands([(page, jobs["invoices"]), (ticket, jobs["thumbnails"])], set(jobs.values()))
    for name, job in jobs.items():
        (event,) = re.findall(r"Warning +RunsLost .*", shop.kubectl("describe", f"deployment/{name}"))
        assert "Lost 1 run to a restart (rollout, revision 2)" in event
        assert job not in event
    check_runbooks(ops, shop, page, jobs["invoices"])

    assert sorted(each["receiver"] for each in webhook.notifications) == ["billing-page", "restart-loss-ticket"]
    assert not prometheus.query('max_over_time(ALERTS{workload="thumbnails", severity="critical"}[1h])')


def check_links_and_commands(alerts, all_jobs):
    with chromium() as browser:
        for alert, job in alerts:
            tab = browser.new_page()
            tab.goto(alert["annotations"]["incident_url"])
            expect(tab.get_by_role("link", name=job).first).to_be_visible(timeout=30_000)
            printed = shell(alert["annotations"]["command"])
            assert printed.returncode == 0, printed.stderr
            assert {each for each in all_jobs if each in printed.stdout} == {job}


def check_runbooks(ops, shop, page, job):
    """Runs each block as it stands, with the variables as the README has them set."""
    _, from_the_command, from_the_namespace = blocks(RUNBOOKS / "README.md")
    pasted = f"COMMAND={shlex.quote(page['annotations']['command'])}"
    for script in re.sub("COMMAND=.*", lambda _: pasted, from_the_command), from_the_namespace:
        place, exporter = shell(f"{script}echo $EXPORTER_NAMESPACE $EXPORTER", NAMESPACE=ops.name).stdout.split()
        assert (place, exporter.replace(".apps", "")) == (ops.name, "deployment/restart-loss")
    variables = {"NAMESPACE": shop.name, "KIND": "Deployment", "WORKLOAD": "invoices", "RUN": job}
    variables |= {"EXPORTER_NAMESPACE": place, "EXPORTER": exporter}

    every = [block for runbook in RUNBOOKS.glob("RestartLoss*.md") for block in blocks(runbook)]
    (hold,), (resume,) = ([block for block in every if f"rollout {verb}" in block] for verb in ("pause", "resume"))
    commands = {
        line
        for block in every
        if block not in (hold, resume)
        for line in block.splitlines()
        if not line.startswith("#")
    }
    for command in sorted(commands):
        result = shell(command, **variables)
        if command.endswith(" doctor"):
            (fault,) = re.findall("^FAULT.*", result.stdout, re.MULTILINE)
            assert "/thumbnails: in its metadata, restart-loss/route is not known" in fault
        else:
            assert result.returncode == 0, f"{command}\n{result.stdout}{result.stderr}"
        if re.search(r" explain | --since \w+$", command):
            assert job in result.stdout

    def is_paused():
        return shop.get("deployment/invoices")["spec"].get("paused", False)

    assert shell(hold.replace("--before", "--before --timeout 1s"), **variables).returncode == 4  # A run is open.
    assert is_paused()
    end = r'echo "{\"restart_loss\": \"finished\", \"run\": \"$HOSTNAME\"}" >> /proc/1/fd/1'
    shop.kubectl("exec", "deployment/invoices", "--", "sh", "-c", end)
    again = shell(hold, **variables)
    assert again.returncode == 0, again.stdout + again.stderr
    assert (shell(resume, **variables).returncode, is_paused()) == (0, False)


def test_helm_looks_for_the_webhooks_secret_on_the_cluster(namespace):
    def rehearse():
        values = "--set=settings.webhook.url=https://jobs.example/hook"
        return installs.helm(namespace, "install", "restart-loss", ROOT / "k8s/chart", "--dry-run=server", values)

    with pytest.raises(AssertionError, match=r"lacks webhook\.secret"):
        rehearse()
    namespace.kubectl(
        "create", "secret", "generic", "restart-loss-env", "--from-literal=RESTART_LOSS_WEBHOOK__SECRET=x"
    )
    assert "Set settings.external_url" in rehearse()
