"""The soak's scoring finds each kind of wrong verdict."""

import pytest

from benchmarks.soak.journal import Journal
from benchmarks.soak.score import Said, death_faults, verdict_faults
from restart_loss.evidence import Gap, Outage, Verdict, Workload

WORKLOAD = Workload("soak", "Deployment", "app")
POD = "app-1-a"
DEATH = {"id": "d1", "pod": POD, "began_at": 20.0, "at": 20.0, "cause": "crash"}
RIGHT = [("job_lost", "lost"), ("job_moved", "resumed")]


@pytest.fixture
def journal():
    journal, first, second = Journal(), f"{POD}/first", f"{POD}/second"
    journal.note("born", "-", first, at=0)
    for job in "job_lost", "job_moved", "job_done":
        journal.note("started", job, first, at=10)
    journal.note("finished", "job_done", first, at=19)
    life = journal.lives[first]
    life.cause, life.doomed_at, life.replaced_at = "crash", 20, 50
    journal.note("born", "-", second, at=45)
    journal.note("resumed", "job_moved", second, at=46)
    journal.note("finished", "job_moved", second, at=60)
    return journal


def said(verdicts=RIGHT, deaths=(DEATH,), counted=None, ledger=()):
    runs = [{"id": job, "death": "d1", "outcome": outcome} for job, outcome in verdicts]
    return Said(list(deaths), runs, len(set(verdicts)) if counted is None else counted, list(ledger))


def withdrawn(job, outcome, at=35):
    return Verdict(WORKLOAD, at, job, "d1", 20, outcome, "crash", "", job, at)


@pytest.mark.parametrize(
    ("what", "kinds"),
    [
        (said(), []),
        (said(RIGHT[1:]), ["missed"]),
        (said([*RIGHT, ("job_done", "lost")]), ["false"]),
        (said([RIGHT[0], ("job_moved", "lost")]), ["missed", "false"]),
        (said([*RIGHT, RIGHT[0]]), ["doubled"]),
        (said(counted=3), ["doubled"]),
        (said(counted=3, ledger=[withdrawn("job_done", "lost")]), ["false"]),
        (said(counted=3, ledger=[withdrawn("job_moved", "stranded")]), ["false"]),
    ],
)
def test_verdicts(journal, what, kinds):
    assert [(fault.kind, fault.within) for fault in verdict_faults(journal, what)] == [(kind, "") for kind in kinds]


@pytest.mark.parametrize(("at", "faults"), [(25, 1), (35, 0), (47, 1)])
def test_stranded_is_true_only_while_a_scale_to_zero_leaves_the_job(journal, at, faults):
    journal.lives[f"{POD}/first"].cause = "scale_down"
    what = said(counted=3, ledger=[withdrawn("job_moved", "stranded", at)])
    assert len(list(verdict_faults(journal, what))) == faults


@pytest.mark.parametrize(
    ("span", "within"),
    [
        (Gap(WORKLOAD, 12, 15, "c1", "gone"), "gap (gone)"),
        (Gap(WORKLOAD, 2, 5, "c1", "gone"), ""),
        (Gap(Workload("soak", "Deployment", "other"), 12, 15, "c2", "gone"), ""),
        (Outage(WORKLOAD, 18, 25, "exporter"), "outage"),
        (Outage(WORKLOAD, 12, 15, "exporter"), ""),
        (Outage(WORKLOAD, 30, 40, "exporter"), ""),
        (Outage(WORKLOAD, 18, 25, "ledger"), ""),
    ],
)
def test_only_a_blind_spot_of_that_time_and_workload_is_set_apart(journal, span, within):
    assert [fault.within for fault in verdict_faults(journal, said(RIGHT[1:], ledger=[span]))] == [within]


@pytest.mark.parametrize(
    ("deaths", "kinds"),
    [
        ([DEATH], []),
        ([], ["missed"]),
        ([DEATH | {"cause": "unknown"}], ["false"]),
        ([DEATH, DEATH | {"at": 70}], ["false"]),
        ([DEATH, DEATH | {"id": "d2"}], ["doubled"]),
    ],
)
def test_deaths(journal, deaths, kinds):
    assert [fault.kind for fault in death_faults(journal, said(deaths=deaths))] == kinds
