"""Runs promtool's unit tests from a short description of the series, and of all that fires at each time."""

import re
from dataclasses import dataclass, field

import yaml

from tests.monitoring.promtool import run_tests
from tests.programs import ROOT

RULES = ROOT / "alerts/rules.yaml"
NAMESPACE = {"namespace": "shop"}
WORKLOAD = NAMESPACE | {"workload": "api", "workload_kind": "Deployment"}
DETAILS = {"cause", "revision", "incident_url", "command"}


def rules(path=RULES):
    return [rule for group in yaml.safe_load(path.read_text())["groups"] for rule in group["rules"]]


def series(metric, pod="a", of=WORKLOAD, **labels):
    return _written(metric, {"job": "restart-loss", "instance": pod, "pod": pod} | of | labels)


@dataclass
class Alert:
    name: str
    says: str = ""  # Its whole description, if that is to be checked.
    of: dict = field(default_factory=lambda: WORKLOAD)
    extra: dict = field(default_factory=dict)
    details: dict = field(default_factory=dict)  # The annotations that come from the exporter.

    @property
    def labels(self):
        pages = self.name in ("RestartLossOnDeploy", "RestartLossStateLost")
        return self.of | self.extra | {"severity": "critical" if pages else "warning"}

    @property
    def rule(self):
        matching = [r for r in rules() if r["alert"] == self.name and r["labels"].items() <= self.labels.items()]
        return max(matching, key=lambda rule: len(rule["labels"]))


@dataclass
class Scenario:
    inputs: dict  # Values in promtool's notation, by series.
    firing: dict  # By time. Any other alert then is a failure.
    every: str = "1m"

    def run(self, folder, rule_file=RULES):
        test = {
            "interval": self.every,
            "input_series": [{"series": name, "values": values} for name, values in self.inputs.items()],
            "promql_expr_test": [_exactly(time, alerts) for time, alerts in self.firing.items()],
            "alert_rule_test": [_worded(time, a) for time, alerts in self.firing.items() for a in alerts if a.says],
        }
        run_tests(folder, [test], [rule_file], self.every)


def _exactly(time, alerts):
    state = {"alertstate": "firing"}
    samples = [{"labels": _written("ALERTS", a.labels | state | {"alertname": a.name}), "value": 1} for a in alerts]
    return {"expr": _written("ALERTS", state), "eval_time": time, "exp_samples": samples}


def _worded(time, alert):
    given = alert.rule["annotations"]
    link = re.sub(r"\{\{ \$labels\.(\w+) \}\}", lambda found: alert.labels[found[1]], given["dashboard_url"])
    details = {name: alert.details.get(name, "") for name in given.keys() & DETAILS}
    expected = {
        "exp_labels": alert.labels,
        "exp_annotations": given | details | {"description": alert.says, "dashboard_url": link},
    }
    return {"eval_time": time, "alertname": alert.name, "exp_alerts": [expected]}


def _written(metric, labels):
    return metric + "{" + ", ".join(f'{name}="{value}"' for name, value in labels.items()) + "}"
