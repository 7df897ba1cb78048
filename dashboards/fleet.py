"""Is anything being lost, where, and what is at risk."""

from grafana_foundation_sdk.builders import dashboard, table, timeseries

from dashboards import headlines
from dashboards.frame import frame
from dashboards.panels import BLIND_COLOUR, CAUSE_COLOURS, AnyPanel, Column, bars, lines, listing, number, workload_url
from dashboards.queries import (
    BLIND,
    BLIND_BY_REASON,
    LOST,
    SIGHT,
    SUSPECTED,
    UNSEEN,
    WORKLOAD,
    agreed,
    growth,
    recent,
    unless_blind,
)
from restart_loss.judge.audit.risk import WORST_FIRST

NAMES = {"namespace": "Namespace", "workload": "Workload", "workload_kind": "Kind"}
BY_WORKLOAD = "{{namespace}}/{{workload}}"


def build() -> dashboard.Dashboard:
    lost = growth("restart_loss_runs_total", 'outcome="lost"', window="$__interval", by="cause")
    deaths = growth("restart_loss_deaths_total", window="$__interval", by="cause")
    rows: dict[str, list[AnyPanel]] = {
        "Is anything being lost?": [
            headlines.lost_now(),
            headlines.lost_in_range(),
            headlines.stranded_now(),
            headlines.at_risk(),
            number(
                "Workloads seen",
                "Workloads whose runs can be seen, so that a loss would show.",
                f"sum({SIGHT} == bool 0)",
            ),
            number(
                "Workloads blind",
                "Workloads in which a loss would go unseen. Servers that keep no runs are not counted.",
                f"sum({BLIND})",
                alarm=BLIND_COLOUR,
            ),
            headlines.suspected_now(),
            headlines.delayed_now(),
            headlines.survived_now(),
            headlines.pending_now(),
        ],
        "Where?": [
            _workloads(),
            _linked(bars("Runs lost", "When each workload's runs were judged lost.", BY_WORKLOAD, _per_workload(lost))),
            bars(
                "Deaths by cause",
                "Containers and worker processes that ended, whether or not any work was lost.",
                "{{cause}}",
                f"sum by (cause) ({deaths})",
                colours=CAUSE_COLOURS,
            ),
        ],
        "What is at risk?": [
            listing(
                "What a restart would lose",
                "Each workload's risk: loses_work, at_risk, unknown or safe. `restart-loss audit` gives the fix.",
                NAMES | {"risk": "Risk"},
                [Column("", _risks_worst_first())],
                colours={"Risk": {"loses_work": "red", "at_risk": "orange", "safe": "green"}},
            ),
            _linked(
                lines(
                    "Runs at risk",
                    "Open runs with no durable checkpoint.",
                    {BY_WORKLOAD: agreed("restart_loss_runs_at_risk")},
                    missing="Not visible",
                )
            ),
            _linked(
                lines(
                    "Checkpoint lag",
                    "The most time that any open run has gone without a durable checkpoint.",
                    {BY_WORKLOAD: agreed("checkpoint_lag")},
                    unit="s",
                    missing="Not visible",
                )
            ),
            listing(
                "Durability",
                "Checkpoints, weakest first: none, session (in memory), persistent, idempotent (effects have keys).",
                NAMES | {"level": "Level"},
                [Column("", agreed("restart_loss_durability", by="level"))],
                width=12,
            ),
            listing(
                "Blind workloads",
                "Why a loss in each would go unseen. `restart-loss doctor` gives the fix.",
                NAMES | {"reason": "Reason"},
                [Column("", BLIND_BY_REASON)],
                width=12,
            ),
        ],
    }
    description = "Whether restarts are destroying work, in which workloads, and what the next one would destroy."
    return frame("fleet", "Fleet", description, rows)


def _workloads() -> table.Panel:
    def or_blind(per_workload: str) -> str:
        return f"{unless_blind(per_workload)} or {UNSEEN}"

    deaths = growth("restart_loss_deaths_total", window="$__range", by="cause")
    columns = [
        Column("Lost, 15 min", or_blind(LOST), alarm="red"),
        Column("Lost in range", or_blind(_per_workload(headlines.LOST_IN_RANGE)), alarm="red"),
        Column("Stranded, 15 min", or_blind(recent("stranded")), alarm="orange"),
        Column("Suspected, 15 min", or_blind(SUSPECTED), alarm="orange"),
        Column("At risk", agreed("restart_loss_runs_at_risk"), alarm="yellow"),
        Column("Checkpoint lag", agreed("checkpoint_lag"), unit="s"),
        Column("Deaths in range", _per_workload(deaths)),
    ]
    description = "Every watched workload, worst first. Blind or a dash means that the figure is unknown, not 0."
    return listing("Workloads", description, NAMES, columns)


def _risks_worst_first() -> str:
    ranked = (
        f"{rank} * " + agreed("restart_loss_risk", f'risk="{risk}"', by="risk")
        for rank, risk in enumerate(reversed(WORST_FIRST))
    )
    return f"sort_desc({' or '.join(ranked)})"


def _per_workload(query: str) -> str:
    return f"sum by ({WORKLOAD}) ({query})"


def _linked(panel: timeseries.Panel) -> timeseries.Panel:
    url = workload_url("${__field.labels.namespace}", "${__field.labels.workload}")
    return panel.data_links([dashboard.DashboardLink("Open the workload").url(url)])
