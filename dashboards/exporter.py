"""Whether the other two dashboards can be believed."""

from grafana_foundation_sdk.builders import dashboard
from grafana_foundation_sdk.models.dashboard import FieldColorModeId

from dashboards.frame import EVERY_WORKLOAD, frame
from dashboards.panels import BLIND_COLOUR, AnyPanel, Column, lines, listing, number, states
from dashboards.queries import BLIND, TARGETS, WORKLOAD, health, of_exporters, series

BY_TARGET = "{{namespace}} {{pod}} {{instance}}"
_UP = of_exporters(series("up", scope=TARGETS), even_if_down=True)
_JUDGED = series("restart_loss_last_judged_timestamp_seconds", scope=TARGETS)
_SINCE_JUDGED = of_exporters(f"clamp_min(timestamp({_JUDGED}) - {_JUDGED}, 0)")


def build() -> dashboard.Dashboard:
    description = "Whether each exporter is scraped, reads its sources, keeps its evidence and keeps up."
    rows = {"Now": _now(), "Evidence": _evidence(), "Exporters": _exporters()}
    return frame(
        "exporter", "Exporter health", description, rows, listed_by=f"restart_loss_build_info|{EVERY_WORKLOAD}"
    )


def _sources(required: str) -> str:
    selected = health("restart_loss_source_up", f'required="{required}"')
    return f"min by (cluster, namespace, workload, source, name) ({selected})"


def _now() -> list[AnyPanel]:
    return [
        number("Exporters up", "Standalone pods and sidecars that answer scrapes.", f"sum({_UP})"),
        number(
            "Exporters down",
            "Exporters that answered in the last 6 hours and now fail.",
            f"sum(1 - {_UP})",
            alarm="red",
        ),
        number(
            "Sources down",
            "Sources that cannot be used now. `logs` is down for some seconds in every rollout.",
            f"sum(1 - {_sources('true')})",
            alarm="red",
        ),
        number(
            "Optional permissions missing",
            "Kinds of Kubernetes object that the exporter may not read. Some causes of death then show as unknown.",
            f"sum(1 - {_sources('false')}) or 0 * sum({health('restart_loss_build_info')})",
            alarm="yellow",
        ),
        number(
            "Workloads blind",
            "Workloads in which a loss would go unseen. Fleet lists them.",
            f"sum({BLIND})",
            alarm=BLIND_COLOUR,
        ),
        number(
            "Since last judged",
            "Time since the slowest exporter last judged its runs. It should be near 0.",
            f"max({_SINCE_JUDGED})",
            unit="s",
            alarm="red",
            alarm_from=60,
        ),
    ]


def _evidence() -> list[AnyPanel]:
    return [
        states(
            "Sources",
            "Down if any exporter cannot use it. The exporter's log has the cause and the fix.",
            "{{source}} {{name}}",
            f"min by (source, name) ({health('restart_loss_source_up')})",
            {0: ("Down", "red"), 1: ("Up", "green")},
            height=10,
        ),
        _trouble(
            "Evidence dropped, last 15 min",
            "Input that was refused or shed. The RestartLossEvidenceDropped runbook explains each reason.",
            "{{reason}}",
            f"sum by (reason) (max by ({WORKLOAD}, reason) ({health('restart_loss_recent_drops')}))",
            all_clear="None dropped",
        ),
        _trouble(
            "Log gaps, last 15 min",
            "Parts of a log that could not be read. A loss during one may go unseen.",
            "{{namespace}}/{{workload}}",
            f"max by ({WORKLOAD}) ({health('restart_loss_recent_log_gaps')})",
            all_clear="No gaps",
        ),
    ]


def _trouble(title: str, description: str, legend: str, query: str, *, all_clear: str) -> AnyPanel:
    """The all-clear is a line at 0 while an exporter reports, so that an empty selection is not taken for one."""
    clear = f"0 * count({health('restart_loss_build_info')}) unless on () {query} > 0"
    panel = lines(title, description, {legend: f"{query} > 0", all_clear: clear}, colours={all_clear: "green"})
    return panel.color_scheme(dashboard.FieldColor().mode(FieldColorModeId.SHADES).fixed_color("orange"))


def _exporters() -> list[AnyPanel]:
    def each(title: str, description: str, query: str, unit: str) -> AnyPanel:
        return lines(title, description, {BY_TARGET: of_exporters(query)}, unit=unit, width=8, height=10)

    cpu = f"rate({series('process_cpu_seconds_total', scope=TARGETS)}[$__rate_interval])"
    return [
        each("Memory", "Resident memory.", series("process_resident_memory_bytes", scope=TARGETS), "bytes"),
        each("CPU", "Share of one core. An exporter cannot use much more than one.", cpu, "percentunit"),
        each("Scrape duration", "It grows with the workloads.", series("scrape_duration_seconds", scope=TARGETS), "s"),
        listing(
            "Versions",
            "How many exporters run each version. A sidecar is listed with its workload.",
            {"namespace": "Namespace", "workload": "Workload", "placement": "Placement", "version": "Version"},
            [
                Column(
                    "Pods", f"count by (namespace, workload, placement, version) ({health('restart_loss_build_info')})"
                )
            ],
        ),
    ]
