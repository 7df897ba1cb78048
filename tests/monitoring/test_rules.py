"""Every alert fires, stays quiet on its nearest harmless case, and resolves. `1x4` is five samples, a minute apart."""

import re
import subprocess

import pytest

from restart_loss.outputs.metrics import ALERT_METRICS, EXPORTER_METRICS, WORKLOAD_METRICS
from tests.monitoring.scenarios import NAMESPACE, RULES, WORKLOAD, Alert, Scenario, rules, series
from tests.programs import ROOT, require

LOST = "in_flight_state_loss_count"
SIGNIFICANT = "restart_loss_correlation_significant"
ROLLOUTS = "restart_loss_recent_rollouts"
SURGE = "restart_loss_not_found_surge_after_rollout"
SUSPECTED = "restart_loss_recent_suspected_runs"
INTERVAL = "restart_loss_step_interval_seconds"
JUDGED = "restart_loss_last_judged_timestamp_seconds"
LINKS = {"incident_url": "https://loss.example/#a=1&b=2", "command": "restart-loss report shop/Deployment/api"}
DETAILS = LINKS | {"cause": "rollout", "revision": "7"}
TICKET = "RestartLossTicketed"
STATE_LOST, ON_DEPLOY = Alert("RestartLossStateLost"), Alert("RestartLossOnDeploy")


def runs(outcome, cause, pod="a", certainty="confirmed"):
    return series("restart_loss_recent_runs", pod, outcome=outcome, cause=cause, certainty=certainty)


def loss(name, cause, pod="a"):
    return series("restart_loss_recent_lost_runs", pod, loss=name, cause=cause)


def lost(name, says=""):
    return Alert("RestartLossStateLost", says, extra={"loss": name})


def deploy(name, says=""):
    return Alert("RestartLossOnDeploy", says, extra={"loss": name})


def about(name, notify="page", pod="a", **labels):
    return series("restart_loss_loss_info", pod, loss=name, notify=notify, **DETAILS, **labels)


def team(name, pod="a"):
    return series("restart_loss_workload_info", pod, team=name)


def told(alert, says="", **labels):
    return Alert(alert, says, extra=labels, details=DETAILS if "loss" in labels else LINKS)


def blind(reason, pod="a"):
    return series("restart_loss_blind", pod, reason=reason)


def source(name, pod="a", of=NAMESPACE, required="true"):
    return series("restart_loss_source_up", pod, of, source="kubernetes", name=name, required=required)


def standalone(pod):
    return series("restart_loss_build_info", pod, NAMESPACE, placement="standalone")


def sidecar(pod):
    return series("restart_loss_build_info", pod, placement="sidecar")


def up(pod):
    return series("up", pod, NAMESPACE)


def gone(reason, says="", of=NAMESPACE):
    return Alert("RestartLossExporterGone", says, of, {"reason": reason})


# fmt: off
SCENARIOS = {
    "two losses of a team, seen by two exporters which are then replaced": Scenario(
        {name: values for pod, values in (("a", "1x2 stale"), ("b", "1x2 stale"), ("c", "_x6 1x3 stale")) for name in (
            loss("d1", "rollout", pod), loss("d2", "crash", pod), team("billing", pod),
            about("d1", pod=pod, team="billing"), about("d2", pod=pod, team="billing"))}
        | {series(LOST, "a"): "2x2 stale", series(LOST, "c"): "_x6 2x3 0x3"},
        {f"{minute}m": [*(told("RestartLossStateLost", loss=name, team="billing") for name in ("d1", "d2")),
            told("RestartLossOnDeploy", "A rollout of Deployment shop/api destroyed 1 run in the last 15 minutes. "
                "The next rollout, or a rollback, may do the same.", loss="d1", team="billing")]
         for minute in range(10)} | {"10m": []}),
    "without workload_labels, no label of the target reaches an alert": Scenario(
        {series(LOST): "1", loss("d1", "crash"): "1", about("d1", zone="a"): "1", about("d1", pod="b", zone="b"): "1"},
        {"0m": [told("RestartLossStateLost", "Deployment shop/api lost 1 run to a restart (crash) in the last 15 "
            "minutes.", loss="d1")]}),
    "a workload changes hands during a warning": Scenario(
        {runs("stranded", "drain", certainty=""): "1x3", team("billing"): "1 1 stale", team("search"): "_ _ 1 1",
         series("restart_loss_workload_links", **LINKS): "1x3"},
        {"1m": [told("RestartLossRunsStranded", "Deployment shop/api left 1 run stranded after a restart (drain). "
            "A stranded run is still recorded as open, but no process is working on it.", team="billing")],
         "2m": [told("RestartLossRunsStranded", team="search")]}),
    "a team's blind workload, and one that is blind for two reasons": Scenario(
        {blind("json_rpc"): "1x16", team("billing"): "1x16", series("restart_loss_workload_info", workload="web",
            team="search"): "1x16"}
        | {series("restart_loss_blind", why, workload="web", reason=why): "1x16" for why in ("json_rpc", "no_end")},
        {"16m": [told("RestartLossBlind", reason="json_rpc", team="billing"),
            *(told("RestartLossBlind", reason=why, workload="web") for why in ("json_rpc", "no_end"))]}),
    "a ticket-only workload does not page, even while its exporter is replaced": Scenario(
        {name: values for pod, values in (("a", "2x2 stale"), ("b", "_x6 2x3 stale")) for name in (
            series(LOST, pod), loss("d1", "rollout", pod))} | {series(SIGNIFICANT): "1x20"}
        | {about("d1", "ticket", "a"): "1x2 stale", about("d1", "ticket", "b"): "_x6 1x3 stale"},
        {f"{minute}m": [told(TICKET, "Deployment shop/api lost 2 runs to a restart. Nobody was paged, "
            "because of its restart-loss/alert annotation.", loss="d1")] for minute in range(10)} | {"18m": []}),
    "a loss grows to the number from which it pages, and the exporter is replaced": Scenario(
        {series(LOST): "1 1 5 stale", loss("d1", "crash"): "1 1 5 stale", about("d1", "ticket"): "1 1 stale",
         about("d1"): "_ _ 1 stale"},
        {"1m": [told(TICKET, loss="d1")], "2m": [lost("d1")], "4m": [lost("d1")], "9m": []}),
    "exporters that disagree on the policy page": Scenario(
        {series(LOST): "1", loss("d1", "crash"): "1", about("d1", "ticket"): "1", about("d1", pod="b"): "1"},
        {"0m": [lost("d1")]}),
    "an exporter that names its cluster crashes again and again": Scenario(
        {series("restart_loss_build_info", of=NAMESPACE, placement="standalone", cluster="eu"): "1 stale",
         up("a"): "1 0x18"}, {"15m": [gone("unreachable")]}),
    "a bad deploy and then a deletion, seen by two sidecars": Scenario(
        {name: values for pod in "ab" for name, values in {
            series(LOST, pod): "0 1 4 6x12 2x1 0x2", series(SURGE, pod, loss="d1"): "_ 1x14 stale",
            loss("d1", "rollout", pod): "_ 1 4x13 stale", runs("lost", "rollout", pod): "_ 1 4x13 stale",
            loss("d2", "deleted", pod): "_x3 2x14 stale", runs("lost", "deleted", pod): "_x3 2x14 stale"}.items()},
        {"0m": [], "1m": [lost("d1"), deploy("d1")],
         "2m": [lost("d1", "Deployment shop/api lost 4 runs to a restart (rollout) in the last 15 minutes."),
            deploy("d1")],
         "3m": [lost("d1"), lost("d2"), deploy("d1", "A rollout of Deployment shop/api destroyed 4 runs in the last "
            "15 minutes. The next rollout, or a rollback, may do the same.")],
         "16m": [lost("d2", "Deployment shop/api lost 2 runs to a restart (deleted) in the last 15 minutes.")],
         "18m": []}),
    "the exporter's pod is replaced during two pages, after a third has resolved": Scenario(
        {series(LOST, "a"): "3 2 2 stale", loss("d0", "crash", "a"): "1 stale", loss("d1", "rollout", "a"): "1x2 stale",
         loss("d2", "crash", "a"): "1x2 stale", series(LOST, "b"): "_x6 2x3 0x5",
         loss("d1", "rollout", "b"): "_x6 1x3 stale", loss("d2", "crash", "b"): "_x6 1x3 stale"},
        {f"{minute}m": [lost("d1"), lost("d2"), deploy("d1")] for minute in range(1, 10)} | {"10m": []}),
    "an old and a new sidecar see one loss": Scenario(
        {series(LOST, "a"): "1", runs("lost", "rollout", "a"): "1", series(LOST, "b"): "1",
         runs("lost", "rollout", "b"): "1", loss("d1", "rollout", "b"): "1"}, {"0m": [lost("d1"), deploy("d1")]}),
    "a clean deploy, 35 minutes after a loss": Scenario(
        {series(LOST): "4x14 0x45", loss("d1", "crash"): "4x14 stale", series(SIGNIFICANT): "1x60",
         series(ROLLOUTS): "0x34 1x14 0x10", series(SURGE): "0x60"},
        {"0m": [lost("d1")], "35m": [], "40m": [], "55m": []}),
    "suspected harm, and an exporter that is replaced": Scenario(
        {series(SUSPECTED, "a"): "0 2x5 stale", series(SUSPECTED, "b"): "_x9 2x6 0x9", series(LOST): "0x25",
         runs("survived", "rollout", certainty=""): "_ 5x14 stale"},
        {"2m": [], "4m": [Alert("RestartLossSuspected",
            "A restart of Deployment shop/api probably harmed 2 runs, though the evidence does not prove it.")],
         "8m": [Alert("RestartLossSuspected")], "10m": [Alert("RestartLossSuspected")], "23m": []}),
    "a suspicion that is soon withdrawn": Scenario(
        {series(SUSPECTED): "0 1 0x9"}, {f"{minute}m": [] for minute in range(10)}),
    **{f"a workload that is blind for {reason}": Scenario(
        {blind(reason): "1x19 stale", blind(""): "_x20 0x2", series("restart_loss_processes"): f"{processes}x22"},
        {"14m": [], "16m": [Alert("RestartLossBlind", f"A loss in Deployment shop/api would go unseen, because {why}.",
            extra={"reason": reason})], "20m": []})
       for reason, processes, why in [
        ("not_judged", 0, "judging it fails with an internal error"),
        ("no_end", 1, "its log patterns have matched the start of a run but never an end"),
        ("silent_worker", 1, "it is a queue worker whose log does not show its jobs"),
        ("unread_route", 1, "it answered 404s after a restart on a route where no run id is read")]},
    # From here on, an exporter with lost runs is one too old to name its losses.
    "a first-ever loss, in a series that was never 0": Scenario(
        {series(LOST): "_ _ 1x14 0x5", runs("lost", "oom_killed"): "_ _ 1x14 stale"},
        {"1m": [], "2m": [Alert("RestartLossStateLost",
            "Deployment shop/api lost 1 run to a restart (oom_killed) in the last 15 minutes.")],
         "16m": [STATE_LOST], "17m": []}),
    "a page comes with the sample": Scenario(
        {series(LOST): "0 0 1 1", runs("lost", "rollout"): "_ _ 1 1"},
        {"5s": [], "10s": [STATE_LOST, ON_DEPLOY]}, "5s"),
    "several sidecars see one loss, one of them late": Scenario(
        {series(LOST, "a"): "0 3x5 0", series(LOST, "b"): "0 3x5 0", series(LOST, "c"): "0 0 2x4 0",
         runs("lost", "drain", "a"): "_ 2x5 stale", runs("lost", "crash", "a"): "_ 1x5 stale",
         runs("lost", "drain", "b"): "_ 2x5 stale"},
        {"1m": [STATE_LOST], "3m": [Alert("RestartLossStateLost",
            "Deployment shop/api lost 3 runs to a restart (crash, drain) in the last 15 minutes.")], "7m": []}),
    "two workloads are two alerts": Scenario(
        {series(LOST): "1", series(LOST, workload="web"): "1", series(LOST, workload="db"): "0"},
        {"0m": [STATE_LOST, Alert("RestartLossStateLost", of=WORKLOAD | {"workload": "web"})]}),
    "a clean rollout, with runs resumed and pending": Scenario(
        {series(LOST): "0x9", series(ROLLOUTS): "1x9", series(SIGNIFICANT): "0x9",
         series("restart_to_job_loss_correlation"): "1x9", runs("resumed", "rollout"): "4x9",
         runs("pending", "rollout"): "2x9", runs("redone", "rollout"): "1x9",
         series("restart_loss_recent_repeated_effects"): "0x9", series("restart_loss_recent_log_gaps"): "0x9"},
        {"0m": [], "9m": []}),
    "a bad deploy, seen by three sidecars": Scenario(
        {name: values for pod in "abc" for name, values in {
            series(LOST, pod): "0 3x14 0x70", runs("lost", "rollout", pod): "_ 2x14 stale",
            runs("lost", "rollout", pod, "inferred"): "_ 1x14 stale", series(ROLLOUTS, pod): "0 1x14 0x70",
            series(SIGNIFICANT, pod): "0 1x59 stale"}.items()},
        {"0m": [], "1m": [STATE_LOST, Alert("RestartLossOnDeploy",
            "A rollout of Deployment shop/api destroyed 3 runs in the last 15 minutes. "
            "The next rollout, or a rollback, may do the same.")], "16m": [], "30m": [], "80m": []}),
    "a loss to a crash during a rollout is not the deploy's": Scenario(
        {series(LOST): "1", runs("lost", "crash"): "1", series(ROLLOUTS): "1"}, {"0m": [STATE_LOST]}),
    "a surge of not-founds after a rollout": Scenario(
        {series(LOST): "0x20", series(SIGNIFICANT): "0 1x19", series(SURGE, loss="d1"): "_ 1x13 stale"},
        {"0m": [], "1m": [deploy("d1",
            "A rollout of Deployment shop/api was followed by a surge of not-found answers in the last 15 minutes. "
            "The next rollout, or a rollback, may do the same.")], "15m": [], "20m": []}),
    "a surge of not-founds after another restart": Scenario(
        {series(LOST): "0x20", series(SIGNIFICANT): "0 1x9 0x9", series(ROLLOUTS): "0x20",
         series(ROLLOUTS, workload="web"): "1x20"},
        {"2m": [], "4m": [Alert("RestartLossNotFoundsFollowRestarts",
            'Deployment shop/api answered "not found" far more often around its restarts than at other times in the '
            "last hour. The restarts probably destroy state.")], "17m": []}),
    "the exporter's pod is replaced during a page": Scenario(
        {series(LOST, "a"): "1x2 stale", runs("lost", "rollout", "a"): "1x2 stale", standalone("a"): "1x2 stale",
         series(LOST, "b"): "_x6 1x3 0x20", runs("lost", "rollout", "b"): "_x6 1x3 stale", standalone("b"): "_x6 1x25",
         up("a"): "1x2 stale", up("b"): "_x4 0 0 1x25"},
        {f"{minute}m": [STATE_LOST, ON_DEPLOY] for minute in range(10)} | {"10m": [], "25m": []}),
    "the exporter's pod is replaced, with old losses in its counters": Scenario(
        {series(LOST, "a"): "1 0 0 stale", series(LOST, "b"): "_x5 0x9",
         series("restart_loss_runs_total", "a", outcome="lost"): "7x2 stale",
         series("restart_loss_runs_total", "b", outcome="lost"): "_x5 0 7x8"},
        {f"{minute}m": [] for minute in range(1, 12)}),
    "a page ends when its workload is deleted": Scenario(
        {series(LOST): "1x2 stale", runs("lost", "rollout"): "1x2 stale"}, {"6m": [STATE_LOST, ON_DEPLOY], "8m": []}),
    "stranded runs": Scenario(
        {runs("stranded", "scale_down", "a", ""): "_ 2x4 stale",
         runs("stranded", "scale_down", "b", ""): "_x7 2x2 stale"},
        {"0m": [], "1m": [Alert("RestartLossRunsStranded",
            "Deployment shop/api left 2 runs stranded after a restart (scale_down). "
            "A stranded run is still recorded as open, but no process is working on it.")],
         "6m": [Alert("RestartLossRunsStranded")], "16m": []}),
    "a repeated effect": Scenario(
        {series("restart_loss_recent_repeated_effects", pod): "0 1x14 0x9" for pod in "ab"},
        {"0m": [], "1m": [Alert("RestartLossEffectsRepeated",
            "Deployment shop/api repeated 1 side effect with no idempotency key, "
            "because work was done again after a restart.")], "22m": []}),
    "a kill at the grace period": Scenario(
        {series("restart_loss_recent_forced_busy_deaths", pod): "_ 1x14 stale" for pod in "ab"},
        {"1m": [], "2m": [Alert("RestartLossForcedKill",
            "Deployment shop/api had 1 container killed at the end of the grace period in the last 15 minutes. "
            "That may have cut off work in progress.")], "21m": []}),
    "a kill that turns out to have found the process idle": Scenario(
        {series("restart_loss_recent_forced_busy_deaths"): "1 0x9"}, {f"{minute}m": [] for minute in range(7)}),
    "the exporter is replaced while warnings fire": Scenario(
        {series(name, pod, **labels): values.replace("X", value)
         for pod, values in (("a", "Xx19 stale"), ("b", "_x22 Xx3 stale"))
         for name, labels, value in (
             ("restart_loss_recent_forced_busy_deaths", {}, "1"), ("restart_loss_blind", {"reason": "no_end"}, "1"),
             ("checkpoint_lag", {}, "200"), (INTERVAL, {}, "90"))},
        {f"{minute}m": [Alert("RestartLossForcedKill"), Alert("RestartLossBlind", extra={"reason": "no_end"}),
                        Alert("RestartLossCheckpointLag")] for minute in range(19, 26)} | {"32m": []}),
    "the exporter goes away before they fire": Scenario(
        {series("restart_loss_recent_forced_busy_deaths"): "_x13 1 stale", blind("no_end"): "1x13 stale",
         series("checkpoint_lag"): "_x13 200 stale", series(INTERVAL): "90x13 stale"},
        {f"{minute}m": [] for minute in range(13, 21)}),
    "a kill at the grace period, of an idle process": Scenario(
        {series("restart_loss_recent_forced_deaths"): "1x9", series("restart_loss_recent_forced_busy_deaths"): "0x9"},
        {"5m": []}),
    "a run stops saving": Scenario(
        {series("checkpoint_lag"): "0+60x5 5x3", series(INTERVAL): "90x9"},
        {"3m": [], "5m": [Alert("RestartLossCheckpointLag",
            "A run of Deployment shop/api has saved no durable checkpoint for 5m 0s, which is longer than its step "
            "interval. A restart now would destroy that work.")], "6m": []}),
    "one slow step, long steps, and an interval not yet learned": Scenario(
        {series("checkpoint_lag"): "10 70 130 10 70 130 10", series(INTERVAL): "90x6",
         series("checkpoint_lag", workload="slow"): "600+60x6", series(INTERVAL, workload="slow"): "1800x6",
         series("checkpoint_lag", workload="new"): "600+60x6"},
        {f"{minute}m": [] for minute in range(7)}),
    "a workload whose logs are not read": Scenario(
        {blind("logs_unread"): "1x19 stale", blind(""): "_x20 0x2"},
        {"14m": [], "16m": [Alert("RestartLossBlind",
            "A loss in Deployment shop/api would go unseen, because its logs are not being read.",
            extra={"reason": "logs_unread"})], "20m": []}),
    "blind to one exporter of two, or with no pod": Scenario(
        {blind("json_rpc", "a"): "1x20", blind("", "b"): "0x20",
         series("restart_loss_blind", workload="off", reason="json_rpc"): "1x20",
         series("restart_loss_processes", workload="off"): "0x20"},
        {"20m": []}),
    "a database shows no run": Scenario({blind("no_evidence"): "1x400", standalone("a"): "1x400"}, {"25h": []}, "4m"),
    "a server logs no request for a day": Scenario(
        {blind("no_access_log"): "1x400", standalone("a"): "1x400"},
        {"23h": [], "25h": [Alert("RestartLossBlind",
            "A loss in Deployment shop/api may go unseen, because its logs have shown no run for a day.",
            extra={"reason": "no_evidence"})]}, "4m"),
    "a sidecar sees no run for a day": Scenario(
        {blind("no_evidence"): "1x380 stale", blind(""): "_x381 0x19", sidecar("a"): "1x400"},
        {"23h": [], "25h": [Alert("RestartLossBlind",
            "A loss in Deployment shop/api may go unseen, because its logs have shown no run for a day.",
            extra={"reason": "no_evidence"})], "26h": []}, "4m"),
    "a source is down for one exporter of two": Scenario(
        {source("pods", "a"): "0x6 1", source("pods", "b"): "1x7"},
        {"4m": [], "6m": [Alert("RestartLossSourceDown",
            "restart-loss in namespace shop has been unable to use kubernetes (pods) for 5 minutes, "
            "so losses may be reported late or not at all.", NAMESPACE, {"source": "kubernetes", "name": "pods"})],
         "7m": []}),
    "a source is down for several sidecars": Scenario(
        {source("pods", pod, WORKLOAD): "0x6" for pod in "abc"},
        {"6m": [Alert("RestartLossSourceDown",
            "restart-loss in Deployment shop/api has been unable to use kubernetes (pods) for 5 minutes, "
            "so losses may be reported late or not at all.", WORKLOAD, {"source": "kubernetes", "name": "pods"})]}),
    "an optional permission, and logs that wait in each rollout": Scenario(
        {source("jobs", required="false"): "0x9",
         series("restart_loss_source_up", of=NAMESPACE, source="logs", required="true"): "0 0 1 0 0 1 0 0 1 0"},
        {"6m": [], "9m": []}),
    "evidence is shed": Scenario(
        {series("restart_loss_recent_drops", of=NAMESPACE, reason="runs"): "0 1200000x14 0x9"},
        {"0m": [], "1m": [Alert("RestartLossEvidenceDropped",
            "restart-loss in namespace shop dropped 1200000 pieces of evidence (runs), so a loss may go unseen.",
            NAMESPACE, {"reason": "runs"})], "22m": []}),
    "long lines, and a gap in a database's log": Scenario(
        {series("restart_loss_recent_drops", of=NAMESPACE, reason="long_line"): "500x3",
         series("restart_loss_recent_drops", of=NAMESPACE, reason="otlp_unwatched"): "500x3",
         series("restart_loss_recent_drops", of=NAMESPACE, reason="proxy_no_pod"): "500x3",
         series("restart_loss_recent_log_gaps"): "1x3", blind("no_evidence"): "1x3"}, {"3m": []}),
    "a gap in a log": Scenario(
        {series("restart_loss_recent_log_gaps"): "0 1x14 0x9", blind(""): "0x25"},
        {"0m": [], "1m": [Alert("RestartLossEvidenceDropped",
            "Part of the log of Deployment shop/api could not be read or kept, so a loss may go unseen.",
            extra={"reason": "log_gap"})], "22m": []}),
    "the standalone exporter's pod does not come back for a while": Scenario(
        {standalone("a"): "1 stale", up("a"): "1 stale", standalone("b"): "_x15 1", sidecar("c"): "1x15"},
        {"10m": [], "12m": [gone("absent", "restart-loss in namespace shop has had no running pod for 10 minutes, "
            "so losses in the workloads that it watched will not page.")], "15m": []}),
    "the standalone exporter is uninstalled": Scenario(
        {standalone("a"): "1 stale"}, {"5h": [gone("absent")], "7h": []}, "4m"),
    "the standalone exporter crashes again and again": Scenario(
        {standalone("a"): "1 stale _x18 1", up("a"): "1 0x18 1"},
        {"9m": [], "13m": [gone("unreachable", "Prometheus has been unable to scrape restart-loss in 1 pod of "
            "namespace shop for 10 minutes, so a loss there may not page.")], "20m": []}),
    "sidecars are replaced, and then scaled to zero": Scenario(
        {name: values for index in range(1, 9) for name, values in {
            up(f"pod-{index}"): f"_x{2 * index} 0 0 1 1 0 stale",
            sidecar(f"pod-{index}"): f"_x{2 * index + 2} 1 1 stale"}.items()},
        {f"{minute}m": [] for minute in range(0, 45, 3)}),
    "another job's target is down": Scenario({series("up", of=NAMESPACE, job="database"): "0x15"}, {"15m": []}),
    "a sidecar stops judging": Scenario(
        {series(JUDGED, "a"): "0x13 840+60x3", series(JUDGED, "b"): "0+60x17"},
        {"9m": [], "12m": [gone("stalled", "restart-loss in Deployment shop/api answers scrapes but has stopped "
            "judging runs, so its metrics are stale and a loss may not page.", WORKLOAD)], "14m": []}),
}
# fmt: on


@pytest.mark.parametrize("name", SCENARIOS)
def test_scenario(name, tmp_path):
    SCENARIOS[name].run(tmp_path)


def test_every_rule_is_seen_to_fire_with_its_words_and_then_to_resolve():
    covered = [
        alert.rule
        for scenario in SCENARIOS.values()
        if not [*scenario.firing.values()][-1]
        for alerts in scenario.firing.values()
        for alert in alerts
        if alert.says
    ]
    assert [rule["alert"] for rule in rules() if rule not in covered] == []


def test_promtool_accepts_the_rules():
    subprocess.run([require("promtool"), "check", "rules", "--lint=all", "--lint-fatal", RULES], check=True)


@pytest.mark.parametrize("rule", rules(), ids=lambda rule: rule["alert"])
def test_a_rule_reads_only_gauges_that_exist_and_links_to_what_exists(rule):
    gauges = {
        family.name for family in (*WORKLOAD_METRICS, *ALERT_METRICS, *EXPORTER_METRICS) if family.type != "counter"
    }
    annotations = rule["annotations"]
    assert set(re.findall(r"restart_loss_\w+", rule["expr"] + "".join(annotations.values()))) <= gauges

    assert annotations["runbook_url"] == f"docs/runbooks/{rule['alert']}.md"
    headings = re.findall(r"^## (.*)", (ROOT / annotations["runbook_url"]).read_text(), re.MULTILINE)
    assert headings == ["Meaning", "Impact", "Diagnosis", "Mitigation"]
    assert f"runbooks/{rule['alert']}.md" in (ROOT / "docs/alerts.md").read_text()
    (uid,) = re.findall(r"/d/([\w-]+)\?", annotations["dashboard_url"])
    assert (ROOT / f"dashboards/{uid}.json").exists()
