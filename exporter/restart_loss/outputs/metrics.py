"""Defines the Prometheus metrics. A scrape reads only each workload's latest report, so its cost stays flat."""

from collections.abc import Callable, Iterable, Iterator
from importlib.metadata import version
from itertools import accumulate, islice
from typing import Any, Literal, NamedTuple, cast, get_args

from prometheus_client.core import (
    CounterMetricFamily,
    GaugeMetricFamily,
    HistogramMetricFamily,
    Metric,
    UnknownMetricFamily,
)
from prometheus_client.registry import Collector

from restart_loss.config.alerting import label_name
from restart_loss.engine.engine import Engine
from restart_loss.engine.health import Health
from restart_loss.engine.report import Labels, Report
from restart_loss.engine.run_counts import BOUNDS, FINISHED, MILLISECONDS, STARTED
from restart_loss.evidence import Cause, Counter, Explanation, Workload
from restart_loss.outputs.alert_details import incident_url, pages, report_command, workload_labels

Series = Iterable[tuple[Labels, float]]
_VERSION = version("restart-loss")
WORKLOAD_LABELS = ("namespace", "workload", "workload_kind")


class Family(NamedTuple):
    name: str
    type: Literal["untyped", "gauge", "counter", "histogram"]
    labels: Labels
    help: str


def _one(value: float | None) -> Series:
    return () if value is None else (((), float(value)),)


def _counted(counter: Counter, zeros: Iterable[Labels] = ()) -> Callable[[Report, float], Series]:
    """Starts the `zeros` series at 0, since PromQL's `increase` misses the first value of a new series."""
    start = dict.fromkeys(zeros, 0.0)
    return lambda report, _: (start | report.counters.get(counter, {})).items()


def _work_lost(unit: str) -> Callable[[Report, float], Series]:
    def series(report: Report, _: float) -> Series:
        return _one(report.counters.get("work_lost", {}).get((unit,), None if report.open_runs is None else 0))

    return series


def _run_durations(report: Report, _: float) -> Series:
    """The buckets in order, and then the sum with an empty `le`. `histograms` reads them back."""
    counts = report.run_counts
    if report.open_runs is not None or FINISHED in counts:
        up_to = accumulate(counts.get(str(bound), 0) for bound in BOUNDS)
        yield from zip(((str(bound).replace("inf", "+Inf"),) for bound in BOUNDS), up_to, strict=True)
        yield ("",), counts.get(MILLISECONDS, 0) / 1000


def histograms(series: Series) -> Iterator[tuple[Labels, list[tuple[str, float]], float]]:
    """Yields each histogram's labels without `le`, its cumulative buckets and its sum."""
    buckets: list[tuple[str, float]] = []
    for labels, value in series:
        if labels[-1]:
            buckets.append((labels[-1], value))
        else:
            yield labels[:-1], buckets, value
            buckets = []


def _runs(report: Report, _: float) -> Series:
    """Starts every series at 0 for `increase`. Blind workloads are many, so they get only the causes seen so far."""
    causes = [labels[0] for labels in report.counters.get("deaths", {})] if report.blind else get_args(Cause)
    zeros: dict[Labels, float] = {
        (o, c): 0 for o in ("lost", "stranded", "resumed", "redone", "survived", "delayed") for c in causes
    }
    return (zeros | report.counters.get("runs", {})).items()


def _workload_info(report: Report, health: Health) -> Series:
    if health.settings.workload_labels and report.metadata:
        yield tuple(workload_labels(health.settings, report.metadata).values()), 1


def _loss_info(report: Report, health: Health) -> Series:
    settings, workload = health.settings, report.workload
    for loss in report.losses:
        notify = "page" if pages(loss, report.metadata) else "ticket"
        link = incident_url(settings, workload, loss.name, loss.last_at)
        command = report_command(settings, workload, is_sidecar=health.placement == "sidecar", since=loss.first_at)
        own = workload_labels(settings, report.metadata).values()
        yield (loss.name, loss.cause, loss.revision, notify, link, command, *own), 1


def _workload_links(report: Report, health: Health) -> Series:
    command = report_command(health.settings, report.workload, is_sidecar=health.placement == "sidecar")
    yield (incident_url(health.settings, report.workload), command), 1


# fmt: off
WORKLOAD_METRICS: dict[Family, Callable[[Report, float], Series]] = {
    # Untyped: prometheus_client would add `_total` to a counter, and promtool rejects `_count` on a gauge.
    Family("in_flight_state_loss_count", "untyped", (), "Runs first judged lost in the last 15 minutes."):
        lambda r, _: _one(r.recently_lost),
    Family("checkpoint_lag", "gauge", (),
           "Longest time in seconds that an open run has gone without a durable checkpoint."):
        lambda r, now: _one(r.checkpoint_lag(now)),
    Family("restart_to_job_loss_correlation", "gauge", (),
           "How strongly not-found answers follow restarts, from -1 to 1."):
        lambda r, _: _one(r.correlation.value if r.correlation else None),
    Family("restart_loss_correlation_significant", "gauge", (), "1 when the correlation is too strong to be chance."):
        lambda r, _: _one(r.correlation.significant if r.correlation else None),
    Family("restart_loss_recent_runs", "gauge", ("outcome", "certainty", "cause"), "Verdicts of the last 15 minutes."):
        lambda r, _: r.recent_runs.items(),
    Family("restart_loss_recent_lost_runs", "gauge", ("loss", "cause"),
           "Lost runs of the last 15 minutes, grouped as the alerts group them."):
        lambda r, _: r.recent_losses.items(),
    Family("restart_loss_recent_suspected_runs", "gauge", (), "Runs first suspected of harm in the last 15 minutes."):
        lambda r, _: _one(r.recently_suspected),
    Family("restart_loss_not_found_surge_after_rollout", "gauge", ("loss",),
           "1 when not-found answers surged after a rollout of the last 15 minutes."):
        lambda r, _: [((name,), 1) for name in r.rollouts_with_a_surge] or [(("",), 0)],
    Family("restart_loss_recent_repeated_effects", "gauge", (), "Side effects repeated in the last 15 minutes."):
        lambda r, _: _one(r.recent_repeated_effects),
    Family("restart_loss_recent_rollouts", "gauge", (), "Rollouts of the last 15 minutes."):
        lambda r, _: _one(r.recent_rollouts),
    Family("restart_loss_latest_rollout_runs", "gauge", ("outcome",), "Runs that the latest rollout harmed."):
        lambda r, _: r.rollout_runs.items(),
    Family("restart_loss_recent_forced_deaths", "gauge", (),
           "Processes killed in the last 15 minutes because their grace period ran out."):
        lambda r, _: _one(r.recent_forced_deaths),
    Family("restart_loss_recent_forced_busy_deaths", "gauge", (),
           "Recent forced deaths, counting only processes that may have been busy."):
        lambda r, _: _one(r.recent_forced_deaths - r.recent_idle_forced_deaths if r.recent_forced_deaths else None),
    Family("restart_loss_recent_log_gaps", "gauge", (), "Gaps in the logs of the last 15 minutes."):
        lambda r, _: _one(r.recent_gaps),
    Family("restart_loss_deaths_total", "counter", ("cause",), "Deaths of containers and of workers inside them."):
        _counted("deaths", ((cause,) for cause in get_args(Cause))),
    Family("restart_loss_runs_total", "counter", ("outcome", "cause"),
           "Verdicts. A run counts once for each death and outcome."):
        _runs,
    Family("restart_loss_runs_started_total", "counter", (), "Runs that started."):
        lambda r, _: _one(r.run_counts.get(STARTED, None if r.blind else 0)),
    Family("restart_loss_runs_finished_total", "counter", (), "Runs that finished, failed or were cancelled."):
        lambda r, _: _one(r.run_counts.get(FINISHED, None if r.open_runs is None else 0)),
    Family("restart_loss_run_duration_seconds", "histogram", ("le",), "How long finished runs took."):
        _run_durations,
    Family("restart_loss_not_found_total", "counter", ("explanation",),
           "Run ids that a caller asked for and that were not found."):
        _counted("not_founds", ((explanation,) for explanation in get_args(Explanation))),
    Family("restart_loss_rollouts_total", "counter", (), "Rollouts."):
        _counted("rollouts", [()]),
    Family("restart_loss_abandoned_runs_total", "counter", (), "Open runs that were idle for 6 hours."):
        lambda r, _: _one(r.counters.get("abandoned", {}).get((), None if r.open_runs is None else 0)),
    Family("restart_loss_work_lost_seconds_total", "counter", (), "Seconds of unsaved work that deaths destroyed."):
        _work_lost("seconds"),
    Family("restart_loss_work_lost_steps_total", "counter", (), "Unsaved steps that deaths destroyed."):
        _work_lost("steps"),
    Family("restart_loss_work_lost_tokens_total", "counter", (), "Tokens of unsaved steps that deaths destroyed."):
        _work_lost("tokens"),
    Family("restart_loss_open_runs", "gauge", (), "Runs that have started and not ended."):
        lambda r, _: _one(r.open_runs),
    Family("restart_loss_runs_at_risk", "gauge", (), "Open runs with no durable checkpoint."):
        lambda r, _: _one(r.runs_at_risk),
    Family("restart_loss_checkpoint_lag_steps", "gauge", (),
           "Most steps that an open run has taken since its last checkpoint."):
        lambda r, _: _one(r.lag_steps),
    Family("restart_loss_step_interval_seconds", "gauge", (), "The checkpoint lag that a healthy run stays below."):
        lambda r, _: _one(r.step_interval),
    Family("restart_loss_durability", "gauge", ("level",),
           "Always 1. The label says how well the workload saves its runs."):
        lambda r, _: (((r.durability.level,), 1),) if r.durability else (),
    Family("restart_loss_risk", "gauge", ("risk",), "Always 1. The label is the audit's rating of the workload."):
        lambda r, _: (((r.audit.risk if r.audit else "unknown",), 1),),
    Family("restart_loss_blind", "gauge", ("reason",),
           "1 when the workload's runs cannot be seen, so a loss would go unnoticed."):
        lambda r, _: (((r.blind.reason,), 1),) if r.blind else ((("",), 0),),
    Family("restart_loss_processes", "gauge", (), "Running instances of the workload's main containers."):
        lambda r, _: _one(r.processes),
}

ALERT_METRICS: dict[Family, Callable[[Report, Health], Series]] = {
    Family("restart_loss_workload_info", "gauge", (),
           "1, with the Kubernetes labels that the setting workload_labels lists."):
        _workload_info,
    Family("restart_loss_loss_info", "gauge", ("loss", "cause", "revision", "notify", "incident_url", "command"),
           "1 for each recent loss, with the details for its alert as labels."):
        _loss_info,
    Family("restart_loss_workload_links", "gauge", ("incident_url", "command"),
           "1, with a link and a command that show the workload's runs."):
        _workload_links,
}

EXPORTER_METRICS: dict[Family, Callable[[Health, float], Series]] = {
    Family("restart_loss_source_up", "gauge", ("source", "name", "required"), "1 while a source can be read."):
        lambda health, _: _sources(health),
    Family("restart_loss_dropped_total", "counter", ("reason",), "Input that was dropped, such as unreadable lines."):
        lambda health, _: [((reason,), count) for reason, count in list(health.dropped.items())],
    Family("restart_loss_recent_drops", "gauge", ("reason",), "Input that was dropped in the last 15 minutes."):
        lambda health, now: [((reason,), count) for reason, count in health.recently_dropped(now).items()],
    Family("restart_loss_last_judged_timestamp_seconds", "gauge", (), "When the evidence was last judged."):
        lambda health, _: _one(health.now or None),
    Family("restart_loss_build_info", "gauge", ("version", "placement"), "1, with the exporter's version."):
        lambda health, _: (((_VERSION, health.placement), 1),),
}
# fmt: on
_TYPES = {
    "untyped": UnknownMetricFamily,
    "gauge": GaugeMetricFamily,
    "counter": CounterMetricFamily,
    "histogram": HistogramMetricFamily,
}


def _sources(health: Health) -> Series:
    up: dict[Labels, float] = {}
    for state in health.sources.values():
        if state.source != "exporter":
            labels = state.source, state.name, "false" if state.optional and state.source == "kubernetes" else "true"
            up[labels] = min(up.get(labels, 1), state.up)
    return up.items()


def _labels_of(workload: Workload) -> Labels:
    return workload.namespace, workload.name, workload.kind


def current_series(engine: Engine, health: Health, now: float) -> Iterator[tuple[Family, Series]]:
    """Every family with all its labels, and its series, which can be read once."""
    cluster = health.settings.cluster_name
    for family, series in _without_cluster(engine, health, now):
        if cluster:
            yield family._replace(labels=("cluster", *family.labels)), (((cluster, *own), v) for own, v in series)
        else:
            yield family, series


def _without_cluster(engine: Engine, health: Health, now: float) -> Iterator[tuple[Family, Series]]:
    """A sidecar's own health is labelled with its workload."""
    # A zero in place of what is stored would resolve a page and reset a counter. With no series, the page holds.
    only_harm = health.shows_only_harm
    reports = [
        (_labels_of(workload), report)
        for workload, report in engine.reports.items()
        if not report.has_ended and (report.shows_harm or not only_harm)
    ]
    for family, read in WORKLOAD_METRICS.items():
        shown = [] if only_harm and family.type in ("counter", "histogram") else reports
        yield family._replace(labels=WORKLOAD_LABELS + family.labels), _of_each(shown, read, now)
    listed = tuple(map(label_name, health.settings.workload_labels))
    for family, describe in ALERT_METRICS.items():
        series = [(own + labels, value) for own, report in reports for labels, value in describe(report, health)]
        more = listed if family.name.endswith("_info") else ()
        yield family._replace(labels=WORKLOAD_LABELS + family.labels + more), series
    names, own = (WORKLOAD_LABELS, _labels_of(engine.only)) if engine.only else ((), ())
    for family, read_health in EXPORTER_METRICS.items():
        series = [(own + labels, value) for labels, value in read_health(health, now)]
        yield family._replace(labels=names + family.labels), series


def _of_each(reports: list[tuple[Labels, Report]], read: Callable[[Report, float], Series], now: float) -> Series:
    return ((own + labels, value) for own, report in reports for labels, value in read(report, now))


class Metrics(Collector):
    def __init__(self, engine: Engine, health: Health) -> None:
        self._engine = engine
        self._health = health

    def collect(self) -> Iterator[Metric]:
        return self.in_parts(None)

    def in_parts(self, most_series: int | None) -> Iterator[Metric]:
        """A family with more series comes several times in a row."""
        for family, series in current_series(self._engine, self._health, self._health.now):
            rows = histograms(series) if family.type == "histogram" else iter(series)
            yield _metric(family, islice(rows, most_series))
            while more := list(islice(rows, most_series)):
                yield _metric(family, more)


def _metric(family: Family, rows: Iterable[Any]) -> Metric:
    labels = family.labels[:-1] if family.type == "histogram" else family.labels
    metric = _TYPES[family.type](family.name, family.help, labels=labels)
    for row in rows:
        metric.add_metric(*row)
    return cast("Metric", metric)
