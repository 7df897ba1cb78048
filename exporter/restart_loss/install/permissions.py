"""The RBAC permissions that restart-loss needs. Tests check that the Roles in k8s/ match."""

from typing import Any, NamedTuple


class Permission(NamedTuple):
    group: str
    resources: tuple[str, ...]
    verbs: tuple[str, ...]
    without: str  # What is lost without it.
    names: tuple[str, ...] = ()

    def rule(self) -> dict[str, Any]:
        rule = {"apiGroups": [self.group], "resources": list(self.resources), "verbs": list(self.verbs)}
        return rule | ({"resourceNames": list(self.names)} if self.names else {})


_LIST_WATCH = ("list", "watch")
_READ = ("get", *_LIST_WATCH)
_NO_CAUSE = "a rollout, a scale-down and a deletion cannot be told apart"

READING = (
    Permission("", ("pods",), _READ, "no death is seen"),
    Permission("", ("pods/log",), ("get",), "no run is seen in logs"),
    Permission("", ("events",), _LIST_WATCH, "failed probes and evictions cannot be recognised"),
    Permission(
        "apps", ("replicasets", "deployments", "statefulsets", "daemonsets", "controllerrevisions"), _READ, _NO_CAUSE
    ),
    Permission("batch", ("jobs",), _READ, "a CronJob's pods are recognised only by their names"),
    Permission("autoscaling", ("horizontalpodautoscalers",), _LIST_WATCH, "a scale-down does not name its autoscaler"),
    Permission("argoproj.io", ("rollouts",), _LIST_WATCH, _NO_CAUSE),
)
# The exporter works without these, as it must with the Roles of the first release.
OPTIONAL = (
    Permission("", ("replicationcontrollers",), _LIST_WATCH, f"under a DeploymentConfig, {_NO_CAUSE}"),
    Permission("batch", ("cronjobs",), ("get", *_LIST_WATCH), "a CronJob's own labels and annotations are not read"),
    Permission("policy", ("poddisruptionbudgets",), _LIST_WATCH, "the audit cannot check disruption budgets"),
    Permission("", ("events",), ("create", "patch"), "losses are not reported as Kubernetes Events"),
)
PROTECTING = (Permission("", ("pods",), ("patch",), "`protect` cannot mark busy pods"),)


def handover(secret: str) -> Permission:
    return Permission(
        "", ("secrets",), (*_READ, "patch"), "a sidecar cannot hand its evidence to the next pod", (secret,)
    )
