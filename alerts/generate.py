"""Writes every file that is made from alerts/*.yaml, dashboards/*.py and the settings: `python -m alerts.generate`."""

import re
import textwrap
from pathlib import Path
from typing import Any

import yaml

from alerts import chart_schema
from alerts.rules import rules_text
from dashboards import files as dashboards

ROOT = Path(__file__).parent.parent
NOTICE = "# Generated from {} by `make generate`. Edit that instead.\n"
RELEASE_LABEL = {"release": "kube-prometheus-stack"}


def generated_files() -> dict[str, str]:
    """By path from the root of the repository."""
    definitions, slo = (ROOT / "alerts/definitions.yaml").read_text(), (ROOT / "alerts/slo.yaml").read_text()
    rules, slo_alert = rules_text(definitions, "definitions"), rules_text(definitions, "slo_alert")
    routing = _operator_routing(yaml.safe_load((ROOT / "alerts/alertmanager.yaml").read_text()))
    boards = dashboards.rendered()
    from_rules, from_routing = NOTICE.format("alerts/definitions.yaml"), NOTICE.format("alerts/alertmanager.yaml")
    rule_head = _head("monitoring.coreos.com/v1", "PrometheusRule")
    routing_head = _head("monitoring.coreos.com/v1alpha1", "AlertmanagerConfig")
    return {
        "alerts/rules.yaml": from_rules + rules,
        "k8s/monitoring/prometheus-rule.yaml": from_rules + rule_head + textwrap.indent(rules, "  "),
        "k8s/monitoring/alertmanager-config.yaml": from_routing + routing_head + textwrap.indent(_yaml(routing), "  "),
        # Helm reads only files inside the chart. Symbolic links would not survive a checkout on Windows.
        "k8s/chart/files/rules.yaml": from_rules + rules,
        "k8s/chart/files/routing.yaml": from_routing + _yaml(routing),
        "alerts/slo-alert.yaml": from_rules + slo_alert,
        **_optional_rules("slo", NOTICE.format("alerts/slo.yaml"), slo[slo.index("groups:") :]),
        **_optional_rules("slo-alert", from_rules, slo_alert),
        "dashboards/.lint": NOTICE.format("dashboards/*.py") + dashboards.lint_exceptions(boards),
        **{f"{folder}/{name}": text for folder in ("dashboards", "k8s/chart/files") for name, text in boards.items()},
    }


def _optional_rules(name: str, notice: str, rules: str) -> dict[str, str]:
    head = _head("monitoring.coreos.com/v1", "PrometheusRule", f"restart-loss-{name}")
    return {
        f"k8s/monitoring/{name}/prometheus-rule.yaml": notice + head + textwrap.indent(rules, "  "),
        f"k8s/chart/files/{name}.yaml": notice + rules,
    }


def _head(api_version: str, kind: str, name: str = "restart-loss") -> str:
    metadata = {"name": name, "labels": RELEASE_LABEL}
    return _yaml({"apiVersion": api_version, "kind": kind, "metadata": metadata}) + "spec:\n"


def _operator_routing(plain: dict[str, Any]) -> dict[str, Any]:
    """The operator hangs the route under its own root, so the plain file's root is left out."""
    (route,) = plain["route"]["routes"]
    inhibitions = [
        {
            "sourceMatch": _matchers(rule["source_matchers"]),
            "targetMatch": _matchers(rule["target_matchers"]),
            "equal": rule["equal"],
        }
        for rule in plain["inhibit_rules"]
    ]
    return {"route": _operator_route(route), "inhibitRules": inhibitions, "receivers": plain["receivers"]}


def _operator_route(route: dict[str, Any]) -> dict[str, Any]:
    converted = {re.sub(r"_(.)", lambda found: found[1].upper(), key): value for key, value in route.items()}
    converted["matchers"] = _matchers(route["matchers"])
    if "routes" in route:
        converted["routes"] = [_operator_route(child) for child in route["routes"]]
    return converted


def _matchers(written: list[str]) -> list[dict[str, str]]:
    """Helm and kustomize print `=` unquoted, which PyYAML cannot read. For a plain word `=~` means the same."""
    parts = (re.split(r" =~? ", matcher, maxsplit=1) for matcher in written)
    return [{"name": name, "matchType": "=~", "value": value.strip('"')} for name, value in parts]


def _yaml(document: dict[str, Any]) -> str:
    return yaml.safe_dump(document, sort_keys=False, width=120)


if __name__ == "__main__":
    for name, content in generated_files().items():
        (ROOT / name).parent.mkdir(parents=True, exist_ok=True)
        (ROOT / name).write_text(content)
    chart_schema.SCHEMA.write_text(chart_schema.schema_text())
