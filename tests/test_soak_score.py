"""The soak's scoring finds each kind of wrong verdict."""

import pytest

from benchmarks.soak.journal import Journal
from benchmarks.soak.score import Said, death_faults, verdict_faults
from restart_loss.evidence import Death, Gap, Outage, Process, Verdict, Workload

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


def said(verdicts=RIGHT, deaths=(DEATH,), counted=None, ledger=(), paged=()):
    runs = [{"id": job, "death": "d1", "outcome": outcome} for job, outcome in verdicts]
    return Said(list(deaths), runs, len(set(verdicts)) if counted is None else counted, list(ledger), list(paged))


def withdrawn(job, outcome, at=35, **fields):
    return Verdict(WORKLOAD, at, job, "d1", 20, outcome, "crash", "", job, at, **fields)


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
        (said(paged=[{"id": "job_done", "death": "d1"}]), ["false"]),
        (said(paged=[{"id": "job_lost", "death": "d1"}]), []),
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
        (Gap(WORKLOAD, 59, 70, "c2", "gone"), "gap (gone)"),
        (Gap(WORKLOAD, 61, 70, "c2", "gone"), ""),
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
        ([DEATH | {"cause": "unknown"}], ["missed"]),
        ([DEATH | {"cause": "rollout"}], ["false"]),
        ([DEATH, DEATH | {"id": "d2", "at": 70}], ["false"]),
        ([DEATH, DEATH | {"id": "d2"}], ["doubled"]),
    ],
)
def test_deaths(journal, deaths, kinds):
    assert [fault.kind for fault in death_faults(journal, said(deaths=deaths))] == kinds


GAP = Gap(WORKLOAD, 12, 25, "c1", "gone")


@pytest.mark.parametrize(
    ("what", "allowed"),
    [
        (said(RIGHT[1:], ledger=[GAP]), True),
        (said(RIGHT[1:]), False),
        (said(deaths=[DEATH | {"cause": "unknown"}], ledger=[GAP]), True),
        (said(deaths=[DEATH | {"cause": "unknown"}]), False),
        (said(deaths=[DEATH | {"cause": "rollout"}], ledger=[GAP]), False),
        (said(counted=3, ledger=[GAP, withdrawn("job_done", "lost")]), False),
    ],
)
def test_a_gap_excuses_only_what_is_missing(journal, what, allowed):
    [fault] = [*verdict_faults(journal, what), *death_faults(journal, what)]
    assert fault.is_allowed == allowed


@pytest.mark.parametrize(
    ("answer", "result_lost", "kinds"),
    [("not found", True, []), ("not found", False, ["missed", "false"]), ("done", True, ["false"])],
)
def test_a_finished_job_can_lose_only_a_result_that_its_caller_never_got(journal, answer, result_lost, kinds):
    journal.jobs["job_done"].answer = answer
    what = said([*RIGHT, ("job_done", "lost")], ledger=[withdrawn("job_done", "lost", result_lost=result_lost)])
    assert [fault.kind for fault in verdict_faults(journal, what)] == kinds


@pytest.mark.parametrize(
    ("receipts", "answer", "truth"),
    [
        (["fetched a"], "held", {"a": "delayed"}),
        (["fetched a", "started a"], "", {"a": "lost"}),
        (["fetched a", "fetched b", "started b", "finished b"], "", {}),
        (["fetched a", "started a", "fetched b", "started b"], "", {"a": "redone", "b": "lost"}),
    ],
)
def test_the_truth_about_a_task(receipts, answer, truth):
    journal = Journal()
    for at, (event, process) in enumerate(map(str.split, receipts)):
        journal.note(event, "task", process, at=at)
    journal.jobs["task"].answer = answer
    assert {process: outcome for (_, process), outcome in journal.outcomes().items()} == truth


def test_a_death_whose_time_is_estimated_belongs_to_the_process_of_its_container(journal):
    process = Process(WORKLOAD, 0, "c1", POD, POD, "app", 0)
    death = Death(WORKLOAD, 70, "d1", "c1", POD, POD, "app", "crash", 70, 70, estimated=True)
    assert not list(death_faults(journal, said(deaths=[DEATH | {"at": 70}], ledger=[process, death])))


def test_a_task_is_delayed_only_until_it_comes_back(journal):
    for event, process in ("fetched", "first"), ("fetched", "second"), ("started", "second"), ("finished", "second"):
        journal.note(event, "task", f"{POD}/{process}", at=46)
    assert not list(verdict_faults(journal, said(counted=3, ledger=[withdrawn("task", "delayed")])))
    assert [fault.kind for fault in verdict_faults(journal, said([*RIGHT, ("task", "delayed")]))] == ["missed"]
    assert [fault.kind for fault in verdict_faults(journal, said([*RIGHT, ("job_done", "delayed")]))] == ["false"]
