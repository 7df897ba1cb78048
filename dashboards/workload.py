"""What each restart did to one workload, on one time axis."""

from grafana_foundation_sdk.builders import dashboard

from dashboards import headlines
from dashboards.frame import frame
from dashboards.panels import (
    BLIND_COLOUR,
    CAUSE_COLOURS,
    DATASOURCE,
    DELAYED_COLOUR,
    PLAIN_VALUE,
    AnyPanel,
    bars,
    lines,
    number,
    states,
    word,
)
from dashboards.queries import BLIND_BY_REASON, BLIND_VALUE, SIGHT, SUSPECTED, agreed, growth, named

OUTCOMES = {
    "lost": "red",
    "stranded": "orange",
    "redone": "yellow",
    "delayed": DELAYED_COLOUR,
    "survived": "blue",
    "resumed": "green",
}
EXPLANATIONS = {"restart": "red", "misrouted": "orange", "ended": "blue", "unknown_id": "text"}


def build() -> dashboard.Dashboard:
    rows = {"Now": _now(), "Timeline": _timeline(), "Unsaved work destroyed in the time range": _work_lost()}
    rows["Runs in the time range"] = _runs()
    description = "Deaths, not-found answers, verdicts and checkpoint lag on one time axis, with rollouts marked."
    return frame("workload", "Workload", description, rows).annotation(
        dashboard.AnnotationQuery()
        .name("Rollouts")
        .datasource(DATASOURCE)
        .enable(True)
        .icon_color("blue")
        .expr(f"{growth('restart_loss_rollouts_total', window='$__interval')} > 0")
        .step("1m")
        .title_format("Rollout")
        .text_format("{{workload_kind}} {{namespace}}/{{workload}}")
    )


def _now() -> list[AnyPanel]:
    weak = agreed("restart_loss_durability", 'level=~"none|session"', by="level")
    return [
        headlines.lost_now(),
        headlines.lost_in_range(),
        headlines.stranded_now(),
        headlines.at_risk(),
        word(
            "Durability",
            "Checkpoints, weakest first: none, session (in memory), persistent, idempotent (effects have keys).",
            "level",
            f"max by (level) ({weak} or 0 * {agreed('restart_loss_durability', by='level')}) "
            f"or on () {named(f'{PLAIN_VALUE} * group({SIGHT})', 'level', 'Not visible')}",
        ),
        word(
            "Blind because",
            "Why a loss would go unseen. `restart-loss doctor` gives the fix.",
            "reason",
            f"{BLIND_VALUE} * max by (reason) ({BLIND_BY_REASON}) "
            f"or on () {named(f'0 * group({SIGHT})', 'reason', 'Not blind')}",
        ),
        headlines.suspected_now(),
        headlines.delayed_now(),
        headlines.survived_now(),
        headlines.pending_now(),
    ]


def _timeline() -> list[AnyPanel]:
    def counted(counter: str, label: str, *others: str) -> str:
        return f"sum by ({label}) ({growth(counter, window='$__interval', by=', '.join((label, *others)))})"

    return [
        states(
            "Sight",
            "While a workload is blind, empty panels below prove nothing. A break means that no exporter reported it.",
            "{{workload}}",
            SIGHT,
            {0: ("Seen", "green"), 1: ("No work", "gray"), 2: ("Blind", BLIND_COLOUR)},
        ),
        bars(
            "Deaths by cause",
            "Containers and worker processes that ended, whether or not any work was lost.",
            "{{cause}}",
            counted("restart_loss_deaths_total", "cause"),
            colours=CAUSE_COLOURS,
            width=24,
        ),
        bars(
            "Not-founds by explanation",
            "Ids that were not found. Only `restart` is a loss: `misrouted` reached a replica that is not the owner, "
            "`ended` had finished or expired, and `unknown_id` was never seen.",
            "{{explanation}}",
            counted("restart_loss_not_found_total", "explanation"),
            colours=EXPLANATIONS,
            width=24,
        ),
        bars(
            "Verdicts by outcome",
            "What became of the runs that were open at a death, at the time of the verdict.",
            "{{outcome}}",
            counted("restart_loss_runs_total", "outcome", "cause"),
            colours=OUTCOMES,
            width=24,
        ),
        lines(
            "Suspected runs",
            "Runs probably harmed in the previous 15 minutes. A run leaves the count once it is proven or cleared.",
            {"{{workload}}": SUSPECTED},
            width=24,
        ),
        lines(
            "Checkpoint lag",
            "The most time that any open run has gone without a durable checkpoint. Keep it under the step interval.",
            {
                "{{workload}}": agreed("checkpoint_lag"),
                "{{workload}} step interval": agreed("restart_loss_step_interval_seconds"),
            },
            unit="s",
            missing="Not visible",
            width=24,
        ),
        lines(
            "Open runs",
            "Runs that have started and not ended, and those of them with no durable checkpoint.",
            {
                "open": f"sum({agreed('restart_loss_open_runs')})",
                "at risk": f"sum({agreed('restart_loss_runs_at_risk')})",
            },
            colours={"open": "blue", "at risk": "yellow"},
            missing="Not visible",
            width=24,
        ),
        lines(
            "Correlation of not-founds with restarts",
            "1 means that all the last hour's not-founds came around restarts, and -1 that none did. "
            "Trust it only where the dashed line shows that it is significant.",
            {
                "{{workload}}": agreed("restart_to_job_loss_correlation"),
                "{{workload}} significant": f"{agreed('restart_loss_correlation_significant')} == 1",
            },
            unit="none",
            missing="No death in the last hour",
            width=24,
        )
        .axis_soft_min(-1.2)  # Or a line at either end lies on the frame.
        .axis_soft_max(1.2),
    ]


def _runs() -> list[AnyPanel]:
    def in_range(counter: str, *matchers: str, by: str = "") -> str:
        return f"sum({growth(counter, *matchers, window='$__range', by=by)})"

    started, lost = (
        in_range("restart_loss_runs_started_total"),
        in_range("restart_loss_runs_total", 'outcome="lost"', by="cause"),
    )
    lengths = growth("restart_loss_run_duration_seconds_bucket", window="$__range", by="le")
    return [
        number(
            "Runs destroyed",
            "The runs that restarts destroyed, as a share of those that started. This is the SLO's error rate.",
            f"clamp_max({lost} / clamp_min({started}, 1), 1)",
            unit="percentunit",
            missing="Not visible",
            width=6,
        ),
        number(
            "Runs started",
            "Runs that started. If only polls are logged, each polled id counts as one.",
            started,
            missing="Not visible",
            width=6,
        ),
        number(
            "Runs finished",
            "Runs that finished, failed or were cancelled.",
            in_range("restart_loss_runs_finished_total"),
            missing="Not visible",
            width=6,
        ),
        number(
            "Run length, p99",
            "Estimated from the histogram, whose last bucket ends at an hour.",
            f"histogram_quantile(0.99, sum by (le) ({lengths})) >= 0",
            unit="s",
            missing="None seen",
            width=6,
        ),
    ]


def _work_lost() -> list[AnyPanel]:
    def total(title: str, description: str, what: str, unit: str = "short") -> AnyPanel:
        query = f"sum({growth(f'restart_loss_work_lost_{what}_total', window='$__range')})"
        return number(title, description, query, unit=unit, missing="Not visible", width=8)

    return [
        total("Time lost", "Work since the last durable checkpoint, summed over the runs.", "seconds", "s"),
        total("Steps lost", "Steps since the last durable checkpoint, where event lines report them.", "steps"),
        total("Tokens lost", "The tokens spent on those steps, where event lines report them.", "tokens"),
    ]
