"""The routing, by amtool and by a real Alertmanager."""

import re
import subprocess
from contextlib import closing

import httpx
import pytest

from tests.cluster.monitoring import ROUTING, Alertmanager, Webhook, shipped_routing
from tests.cluster.processes import Host
from tests.monitoring.scenarios import NAMESPACE, WORKLOAD, rules
from tests.programs import ROOT, require, wait_for


def amtool(*arguments):
    return subprocess.check_output([require("amtool"), *map(str, arguments)], text=True).strip()


def test_amtool_accepts_the_routing():
    assert "SUCCESS" in amtool("check-config", ROUTING)


@pytest.mark.parametrize(("name", "severity"), {rule["alert"]: rule["labels"]["severity"] for rule in rules()}.items())
def test_only_the_two_pages_reach_the_pager(name, severity):
    receiver = amtool(
        "config", "routes", "test", f"--config.file={ROUTING}", f"alertname={name}", f"severity={severity}"
    )
    pages = name in ("RestartLossStateLost", "RestartLossOnDeploy")
    assert receiver == ("restart-loss-page" if pages else "restart-loss-ticket")


def test_an_alert_inhibits_only_those_that_tell_the_same_story(tmp_path):
    other = WORKLOAD | {"workload": "web", "namespace": "blog"}
    expected = [
        ("active", "RestartLossOnDeploy", WORKLOAD | {"loss": "1"}),
        ("suppressed", "RestartLossStateLost", WORKLOAD | {"loss": "1"}),
        ("active", "RestartLossStateLost", WORKLOAD | {"loss": "2"}),
        ("active", "RestartLossOnDeploy", WORKLOAD | {"workload": "old-exporter"}),
        ("suppressed", "RestartLossStateLost", WORKLOAD | {"workload": "old-exporter"}),
        ("active", "RestartLossSuspected", WORKLOAD),
        ("suppressed", "RestartLossCheckpointLag", WORKLOAD),
        ("active", "RestartLossRunsStranded", WORKLOAD),
        ("active", "RestartLossEffectsRepeated", WORKLOAD),
        ("active", "RestartLossStateLost", WORKLOAD | {"workload": "web"}),
        ("active", "RestartLossSourceDown", NAMESPACE | {"source": "logs"}),
        ("suppressed", "RestartLossBlind", WORKLOAD | {"reason": "logs_unread"}),
        ("suppressed", "RestartLossEvidenceDropped", WORKLOAD | {"reason": "log_gap"}),
        ("active", "RestartLossBlind", WORKLOAD | {"reason": "json_rpc"}),
        ("active", "RestartLossBlind", other | {"reason": "logs_unread"}),
    ]
    wanted = {frozenset((labels | {"alertname": name}).items()): state for state, name, labels in expected}
    with closing(Host(tmp_path)) as host, closing(Webhook()) as webhook:
        alertmanager = Alertmanager(host, shipped_routing(webhook))
        alerts = [{"labels": dict(labels)} for labels in wanted]
        httpx.post(f"http://{alertmanager.address}/api/v2/alerts", json=alerts, trust_env=False).raise_for_status()

        def states():
            return {frozenset(alert["labels"].items()): alert["status"]["state"] for alert in alertmanager.alerts()}

        wait_for(lambda: states() == wanted, "the inhibitions", timeout=20)


def test_the_guides_routing_sends_alerts_where_it_says(tmp_path):
    guide = (ROOT / "docs/guides/route-alerts.md").read_text()
    config, command, output = re.search(
        r"```yaml\n(.*?)```.*?```sh\n(.*?)```.*?```text\n(.*?)```", guide, re.DOTALL
    ).groups()
    (tmp_path / "alertmanager.yaml").write_text(config)
    command = command.replace("amtool", str(require("amtool")))
    assert subprocess.check_output(["bash", "-ec", command], cwd=tmp_path, text=True) == output
