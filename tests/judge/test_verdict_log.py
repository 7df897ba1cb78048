"""What the exporter's own log says of verdicts."""

from restart_loss.service.verdict_log import VerdictLog
from tests.judge.scene import one_pod


def test_a_death_is_logged_once_however_many_runs_it_took(caplog):
    scene = one_pod()
    scene.engine.on_verdict.append(VerdictLog().add)
    for run in range(50):
        scene.sees(1, "a", f"secret-{run}", "started")
    scene.replaces(10, "a", "b").sees(20, "b", "secret-last", "started").replaces(1000, "b", "c", "crash")
    assert len(scene.verdicts(2000)) == 51
    assert [(one.message, one.fields["cause"]) for one in caplog.records] == [
        ("a run is lost", "rollout"),
        ("a run is lost", "crash"),
    ]
    assert "secret" not in str([vars(one) for one in caplog.records])
