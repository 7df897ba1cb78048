"""Many busy workloads are reported less often than a few."""

import pytest

from restart_loss.engine.engine import Engine
from restart_loss.evidence import Process, Workload
from restart_loss.judge.policy import Policy


@pytest.mark.parametrize(("workloads", "pause"), [(10, 1), (300, 3), (600, 5)])
def test_the_pause_grows_with_the_workloads_that_changed(workloads, pause):
    engine = Engine(Policy(), retention_seconds=7200, max_sightings=1000, drop=print)

    def start_a_process_in_each(name):
        each = (Workload("shop", "Deployment", f"app-{number}") for number in range(workloads))
        engine.add(Process(w, 990.0, f"{name}-{w.name}", name, name, "app", 990.0) for w in each)

    def processes_at(now):
        engine.evaluate_due(now)
        engine.report()
        return {report.processes for report in engine.reports.values()}

    start_a_process_in_each("a")
    assert processes_at(1000.0) == {1}
    start_a_process_in_each("b")
    assert processes_at(1000.0 + pause - 0.1) == {1}
    assert processes_at(1000.0 + pause) == {2}
