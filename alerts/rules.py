"""Makes the rules from alerts/definitions.yaml, by adding what every alert about a workload has in common."""

import textwrap
from typing import Any

import yaml

from restart_loss.config.alerting import TARGET_LABELS

Rule = dict[str, Any]

WORKLOAD = ("cluster", "namespace", "workload", "workload_kind")
_DETAILS = "cause, revision, notify, incident_url, command"
# What was true lately stands in while an exporter is replaced. It outlasts the 5 minutes for which alerts hold.
_LATELY = "10m"


def rules_text(definitions: str, section: str) -> str:
    written = yaml.safe_load(definitions)
    groups = [
        group | {"rules": [_rule(rule, written["expressions"]) for rule in group["rules"]]}
        for group in written[section]
    ]
    return yaml.dump({"groups": groups}, Dumper=_Dumper, sort_keys=False, width=120)


def _rule(definition: Rule, expressions: dict[str, str]) -> Rule:
    rule = {key: value for key, value in definition.items() if key != "one_for_each"}
    for name, text in expressions.items():
        rule["expr"] = rule["expr"].replace(f"${name}", _bracketed(text))
    if each := definition.get("one_for_each"):
        rule["expr"] = _with_workload_labels(rule["expr"], each)
        names = ("cause", "revision", "incident_url", "command") if each == "loss" else ("incident_url", "command")
        rule["annotations"] = {name: _detail(name, each) for name in names} | rule["annotations"]
    return rule


def _with_workload_labels(condition: str, each: str) -> str:
    """`group_left` would have to name the labels. With `group_right` the alert takes whichever the exporter lists.

    That allows one alert for each series of labels, so each loss has a series of its own. Where there is none,
    as with an older exporter, the alert fires without the labels.
    """
    condition, workload = _bracketed(condition), ", ".join(WORKLOAD)
    alert = workload if each == "workload" else f"{workload}, {each}"
    labels = _latest("restart_loss_workload_info", workload)
    if each == "loss":
        of_losses = _latest("restart_loss_loss_info", alert)
        same_exporter = f"on ({workload}, job, instance) last_over_time(restart_loss_workload_info[{_LATELY}])"
        labels = f"{_bracketed(of_losses)} and {same_exporter}\nor {_bracketed(labels)}"
    labels = f"max without ({', '.join(TARGET_LABELS)}, {_DETAILS}) {_bracketed(labels)}"
    if each == "reason":  # Two exporters may give two reasons, and the join would then fail for every workload.
        sole = _bracketed(f"{condition}\nand on ({workload}) count by ({workload}) {condition} == 1")
        labelled = f"{sole}\n* on ({workload}) group_right (reason) {labels}"
    else:
        labelled = f"{condition}\n* on ({alert}) group_right () {labels}"
    return f"{labelled}\nor on ({alert}) {condition}\n"


def _latest(metric: str, keys: str) -> str:
    return f"{metric} or on ({keys}) last_over_time({metric}[{_LATELY}])"


def _detail(name: str, each: str) -> str:
    """An annotation with a label of the exporter's series about the loss or the workload, and else empty."""
    metric = "restart_loss_loss_info" if each == "loss" else "restart_loss_workload_links"
    keys = (*WORKLOAD, "loss") if each == "loss" else WORKLOAD
    series = metric + "{" + ", ".join(f"{key}=%[{number}]q" for number, key in enumerate(keys, 1)) + "}"
    query = f'printf "{series} or last_over_time({series}[{_LATELY}])" ' + " ".join(f"$labels.{key}" for key in keys)
    return f'{{{{ with {query} | query }}}}{{{{ first . | label "{name}" }}}}{{{{ end }}}}'


def _bracketed(expression: str) -> str:
    return f"(\n{textwrap.indent(expression.strip(), '  ')}\n)"


class _Dumper(yaml.SafeDumper):
    def represent_str(self, data: str) -> yaml.ScalarNode:
        style = "|" if "\n" in data else ">" if "{{" in data else None
        return self.represent_scalar("tag:yaml.org,2002:str", data, style)


_Dumper.add_representer(str, _Dumper.represent_str)
