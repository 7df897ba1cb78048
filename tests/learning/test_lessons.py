"""A lesson outlives its exporter, can be corrected, and keeps users' data where it belongs."""

import json

import pytest

from restart_loss import stored_evidence
from restart_loss.config import Settings
from restart_loss.evidence import Lesson
from restart_loss.outputs.serializers import everything_json
from restart_loss.pipeline.replay import replay
from restart_loss.recording import decode_lines
from restart_loss.records import ImportedEvidence
from tests.captures.wrapping import stamp
from tests.learning.service import Result, Service, ask, poll, work
from tests.learning.test_job_lines import WORDED

START, END, ROUTE = "Processing job ID", "Job ID done", "/api/status/ID"


def handed_over(service, carry_on):
    """A second exporter gets the first one's stored evidence, and only the records that come after."""
    first = service.result().pipeline
    evidence = [item for state in first.engine.workload_states() for item in state.index.everything()]
    stored = ImportedEvidence(service.now, stored_evidence.decode(stored_evidence.encode(evidence)))
    service.records = [record for record in service.records if record["resource"] == "pods"][-1:]
    service.records[0] = service.records[0] | {"seen_at": service.now}
    answer = carry_on(service)
    later = decode_lines(map(json.dumps, service.records), "records", pytest.fail)
    return Result(replay([stored, *later], Settings())), answer


def test_the_next_exporter_knows_the_lines_without_seeing_an_end():
    service = Service()
    work(service, START, [END], 3)
    result, running = handed_over(service, lambda later: (work(later, START, [], 2), later.crash())[0])
    assert result.lost == set(running)


def test_the_next_exporter_knows_the_route_without_seeing_a_success():
    service = Service()
    running = poll(service, "/api/reports", ROUTE, 2)
    result, _ = handed_over(service, lambda later: ask(later.crash(), ROUTE, running, 404))
    assert result.lost == set(running)


def test_the_jobs_of_several_exporters_add_up():
    service = Service()
    work(service, START, [END], 1)
    assert service.result().lesson("lines").state == "unsure"
    result, _ = handed_over(service, lambda later: work(later.wait(5), START, [END], 1))
    assert (result.lesson("lines").state, result.lesson("lines").fitting) == ("sure", 2)


def loses_a_job(service, start=START, end=END):
    work(service, start, [end], 4)
    return set(work(service, start, [], 1)), service.wait(5).crash()


@pytest.mark.parametrize(
    ("annotations", "learn", "learns"),
    [({"learn": "false"}, True, False), ({}, False, False), ({"learn": "true"}, False, True)],
)
def test_learning_can_be_turned_off_for_one_workload_or_for_all(annotations, learn, learns):
    running, service = loses_a_job(Service(**annotations))
    result = service.result(logs={"learn": learn})
    assert (result.lost, bool(result.lessons)) == (running if learns else set(), learns)


def shown(result):
    (lesson,) = everything_json(result.pipeline.engine)["workloads"][0]["lessons"]
    return lesson


def annotations(written):
    return {key.removeprefix("restart-loss/"): value for key, value in written.items()}


def test_the_annotation_that_is_shown_switches_a_lesson_off():
    service = Service()
    work(service, START, [END], 4)
    work(service, START, [], 1)
    service.annotate(**annotations(shown(service.result())["switch_off"])).wait(1).log("tick")
    result = service.crash().result()
    assert (result.is_quiet, shown(result)["state"], bool(result.blind)) == (True, "off", True)


@pytest.mark.parametrize(("start", "end"), WORDED)
def test_the_annotation_that_is_shown_pins_the_lines(start, end):
    pin = shown(loses_a_job(Service(), start, end)[1].result())["pin"]
    running, service = loses_a_job(Service(learn="false", **annotations(pin)), start, end)
    assert service.result().lost == running


def test_a_pin_holds_no_customers_name_and_takes_no_callers_text():
    start, end = "INFO app: Processing job ID for alice@example.com in Oslo", "INFO app: Job ID done"
    pin = shown(loses_a_job(Service(), start, end)[1].result())["pin"]
    service = Service(learn="false", **annotations(pin))
    work(service, 'WARN app: Unknown customer "Processing job ID"', [], 1)
    work(service, "WARN app: Unknown customer Processing job ID", [], 1)
    running, service = loses_a_job(service, "INFO app: Processing job ID for bob@example.com in Rome", end)
    assert service.result().lost == running


def test_a_workload_with_learning_off_is_told_so():
    assert "switched off" in loses_a_job(Service(learn="false"))[1].result().blind["fix"]


def test_the_annotation_that_is_shown_pins_the_route():
    def refused(service):
        running = poll(service, "/t/7/generate", "/t/7/poll?key=ID", 3)
        ask(service, "/t/7/poll?key=ID", [service.new_id()], 400)
        return set(running), ask(service.crash(), "/t/7/poll?key=ID", running, 400).result()

    pin = shown(refused(Service())[1])["pin"]
    assert pin == {"restart-loss/routes": "/t/{x}/poll?key={id};missing=400;accepted_by=/t/{x}/generate"}
    running, result = refused(Service(learn="false", **annotations(pin)))
    assert result.lost == running


def test_with_a_hash_key_no_id_is_kept():
    service = Service()
    ids = work(service, START, [END], 4) + poll(service, "/api/reports", ROUTE, 3)
    result = service.result(id_hash_key="0123456789abcdef")
    (state,) = result.pipeline.engine.workload_states()
    stored = stored_evidence.encode(state.index.everything()).decode()
    assert {lesson.kind for lesson in state.index.facts(Lesson)} == {"lines", "route"}
    assert not [run for run in ids if run[:8] in stored]


@pytest.mark.parametrize("size", [3, 40, 10_000])
def test_where_batches_end_changes_no_verdict(size):
    service = Service()
    polled = poll(service, "/api/reports", ROUTE, 3)
    running, service = loses_a_job(service)
    records = list(decode_lines(map(json.dumps, ask(service, ROUTE, polled, 404).records), "records", pytest.fail))
    batched = []
    for record in records:
        last = batched[-1] if batched else None
        if hasattr(record, "data") and hasattr(last, "data") and last.data.count(b"\n") < size:
            fields = {name: getattr(record, name) for name in record.__struct_fields__}
            batched[-1] = type(record)(**fields | {"data": last.data + record.data})
        else:
            batched.append(record)
    assert Result(replay(batched, Settings())).lost == running | set(polled)


def log_of(*lines, times=1):
    service = Service()
    for _ in range(times):
        service.log(*(line.replace("ID", service.new_id()) for line in lines), after=0.5)
    return service.result().blind


@pytest.mark.parametrize(
    ("lines", "times", "reason", "advice"),
    [
        (["* Running on http://127.0.0.1:8080"], 1, "no_evidence", "turn on its access log"),
        (["Processing job ID"], 6, "no_evidence", "Log every end"),
        (["Starting export", "Export finished"], 3, "no_evidence", "Add the job's id"),
        (["│   FastMCP 2.10.1   │"], 1, "json_rpc", "INFO logging"),
        (["POST /generate 200 1ms", *["POST /status 200 1ms"] * 3], 2, "json_rpc", "middleware"),
        (["LOG:  database system is ready to accept connections"], 1, "no_work", "Nothing needs doing"),
        (["GET /articles/ID 200 1ms"], 200, "no_work", "nothing like a job"),
        (["GET /articles/ID 200 1ms", "POST /convert 202 1ms"], 200, "no_evidence", "No job's id has been seen"),
    ],
)
def test_the_advice_fits_what_the_log_holds(lines, times, reason, advice):
    blind = log_of(*lines, times=times)
    assert blind["reason"] == reason
    assert advice in blind["fix"]


def test_the_newer_revision_decides_though_an_old_pods_log_is_opened_later():
    """As in a new pod's sidecar, to which the old pod has nothing to say until it shuts down."""
    old, new = Service(), Service()
    new.records, new.now = [], new.now + 60
    new.annotate()
    work(new, START, [END], 4)
    switch_off = annotations(shown(new.result())["switch_off"])
    old.wait(70).log("Shutting down")
    new.wait(10).annotate(**switch_off).wait(1).log("tick")
    assert shown(as_two_revisions(old, new))["state"] == "off"


def test_a_pinned_lesson_is_not_learned_again_by_the_next_revision():
    old, new = Service(), Service()
    work(old, START, [END], 4)
    pin = annotations(shown(old.result())["pin"])
    work(old.annotate(**pin).wait(1), START, [END], 2)
    new.records, new.now = [], new.now + 60
    new.annotate(**pin).answer("GET /readyz", 200).wait(15).answer("GET /readyz", 200)
    assert [lesson.state for lesson in as_two_revisions(old, new).lessons] == ["dropped"]


def as_two_revisions(old, new):
    for name, service, started in (("old", old, old.records[0]["seen_at"]), ("new", new, new.records[0]["seen_at"])):
        for record in service.records:
            if record["resource"] == "log":
                record |= {"pod": name, "uid": name, "container_id": name}
                continue
            owner = {"apiVersion": "apps/v1", "kind": "StatefulSet", "name": "server", "uid": "s", "controller": True}
            labels = {"controller-revision-hash": name}
            record["object"]["metadata"] |= {"name": name, "uid": name, "labels": labels, "ownerReferences": [owner]}
            (status,) = record["object"]["status"]["containerStatuses"]
            status |= {"containerID": name, "state": {"running": {"startedAt": stamp(started, "seconds")}}}
    new.records = sorted(old.records + new.records, key=lambda record: record["seen_at"])
    return new.result()


def test_a_lesson_that_more_jobs_cannot_make_sure_says_so():
    for first, says_so in (("Task ID is submitted", True), ("Task ID is started", False)):
        work(service := Service(), first, ["Task ID is completed"], 60)
        assert ("More jobs will not make it sure" in shown(service.result())["summary"]) == says_so
