"""Checks that the links on alerts lead somewhere."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress

from restart_loss.config import Settings
from restart_loss.install.doctor.check_result import CheckResult
from restart_loss.kube.client import Api, ApiError, Resource

_RULES = Resource("prometheusrules", "monitoring.coreos.com/v1")
# The chart sets this, since the exporter may not read the rules.
_CHARTS_LINKS = "ALERT_LINKS"
_PLACEHOLDERS = {
    '"docs/runbooks': "`runbook_url` on alerts is a relative path: set the chart's monitoring.runbookUrl",
    '"http://localhost:3000': "`dashboard_url` on alerts leads to localhost: set the chart's monitoring.grafanaUrl",
}


def check_links(api: Api | None, settings: Settings) -> Iterator[CheckResult]:
    if settings.external_url:
        yield CheckResult("ok", "links", "", f"alerts lead to the incident page at {settings.external_url}")
    else:
        text = "`incident_url` on alerts leads to localhost, so it works only with a port-forward: set external_url"
        yield CheckResult("warning", "links", "", text)
    links = os.environ.get(_CHARTS_LINKS) or (_links_in_rules(api, settings) if api else "")
    for sign, text in _PLACEHOLDERS.items():
        if sign in links:
            yield CheckResult("warning", "links", "", f"{text}, or see docs/alerts.md")


def _links_in_rules(api: Api, settings: Settings) -> str:
    """Empty without the Prometheus Operator, or the permission to look."""
    links = []
    for namespace in dict.fromkeys((api.namespace, *settings.namespaces)):
        with suppress(ApiError):
            for found in api.get(_RULES.path(namespace)).get("items") or ():
                rules = (rule for group in found.get("spec", {}).get("groups", ()) for rule in group.get("rules", ()))
                links += [rule.get("annotations") for rule in rules if rule.get("alert", "").startswith("RestartLoss")]
    return json.dumps(links)
