"""The numbers that both the fleet and a workload lead with."""

from grafana_foundation_sdk.builders import stat

from dashboards.panels import DELAYED_COLOUR, number
from dashboards.queries import ALL_UNSEEN, LOST, SUSPECTED, agreed, growth, recent, unless_blind

LOST_IN_RANGE = growth("restart_loss_runs_total", 'outcome="lost"', window="$__range", by="cause")


def total_or_blind(per_workload: str) -> str:
    """Their sum, or "Blind" or "No work" when none of the workloads can be seen."""
    return f"sum({unless_blind(per_workload)}) or {ALL_UNSEEN}"


def lost_now() -> stat.Panel:
    description = "Runs that a restart destroyed. By default even one pages. Blind means that a loss would go unseen."
    return number("Lost, last 15 min", description, total_or_blind(LOST), alarm="red")


def lost_in_range() -> stat.Panel:
    description = "Runs judged lost in the dashboard's time range, even if later evidence changed the verdict."
    return number("Lost in range", description, total_or_blind(LOST_IN_RANGE), alarm="red")


def stranded_now() -> stat.Panel:
    description = "Runs that are still recorded as open after a restart, and that nothing picked up."
    return number("Stranded, last 15 min", description, total_or_blind(recent("stranded")), alarm="orange")


def suspected_now() -> stat.Panel:
    description = "Runs that a restart probably harmed, though the evidence does not prove it. They never page."
    return number("Suspected, last 15 min", description, total_or_blind(SUSPECTED), alarm="orange", width=6)


def survived_now() -> stat.Panel:
    description = "Runs whose id another process knows after a restart, with no sign that it is working on them."
    return number("Survived, last 15 min", description, total_or_blind(recent("survived")), alarm="blue", width=6)


def delayed_now() -> stat.Panel:
    description = "Runs that a restart interrupted, and that their broker will deliver again. They never page."
    return number("Delayed, last 15 min", description, total_or_blind(recent("delayed")), alarm=DELAYED_COLOUR, width=6)


def pending_now() -> stat.Panel:
    description = "Runs that were open at a restart, and that another process may yet pick up."
    return number("Pending now", description, total_or_blind(recent("pending")), alarm="blue", width=6)


def at_risk() -> stat.Panel:
    description = "Open runs with no durable checkpoint, which a restart would destroy. Access logs cannot show these."
    query = f"sum({agreed('restart_loss_runs_at_risk')}) or {ALL_UNSEEN}"
    return number("At risk now", description, query, alarm="yellow", missing="Not visible")
