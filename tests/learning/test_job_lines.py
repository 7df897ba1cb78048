"""Job lines are learned from the log alone, and nothing that only looks like them pages."""

from itertools import count

import pytest

from tests.learning.service import Service, work

WORDED = [
    ("Processing job ID", "Job ID done"),
    (
        "2026-03-03 14:21:05,120 INFO [Thread-3] worker: Starting task ID for NAME",
        "INFO Task ID for NAME completed in 1.2s",
    ),
    (
        '{"level":"info","jobId":"ID","user":"NAME","msg":"job started"}',
        '{"level":"info","jobId":"ID","msg":"job finished"}',
    ),
    (
        '{"event":"export.started","export":{"id":"ID"}}',
        '{"event":"export.completed","export":{"id":"ID"},"rows":NUMBER}',
    ),
    ('level=info msg="picked up" export=ID size=NUMBER', "level=info msg=uploaded export=ID size=NUMBER"),
    ("[sync] id=ID owner=NAME status=RUNNING", "[sync] id=ID owner=NAME status=SUCCEEDED"),
    ("[ID] Transcoding NAME.mov", "[ID] Finished"),
    ("Job send_NAME[ID] started", "Job send_NAME[ID] succeeded in 0.3s"),
    ("14:21:05.120 [pool-1-thread-2] INFO  c.acme.Runner - Running job 'ID'", "c.acme.Runner - Job 'ID' finished"),
    ("INFO {'job_id': 'ID', 'event': 'job_started'}", "INFO {'job_id': 'ID', 'event': 'job_done'}"),
    ("INFO job_id: ID status: running", "INFO job_id: ID status: done"),
    ("Received invoice ID from NAME", "Invoice ID processed"),
    (
        "I, [2026-03-03T14:21:05 #7]  INFO -- : [Job:ID] Performing",
        "I, [2026-03-03T14:21:05 #7]  INFO -- : [Job:ID] Performed",
    ),
    ("Iniciando tarea ID de NAME", "Tarea ID de NAME finalizada"),
    ("开始处理任务ID", "任务ID处理完成"),
    ("\x1b[32minfo\x1b[0m rendering \x1b[36mjob_id\x1b[0m=ID", "\x1b[32minfo\x1b[0m rendered \x1b[36mjob_id\x1b[0m=ID"),
]


@pytest.mark.parametrize(("start", "end"), WORDED)
@pytest.mark.parametrize("numbers", [False, True])
def test_known_words_decide_after_a_few_jobs(start, end, numbers):
    if numbers and start.startswith(("[ID]", "Job send")):
        ids = (f"a{number}f3c" for number in count(40))  # A bare number in brackets is a process id.
    else:
        ids = map(str, count(140)) if numbers else None
    service = Service()
    work(service, start, [end], 4, ids=ids)
    running = work(service, start, [], 2, ids=ids)
    result = service.wait(8).crash().result()
    assert (result.outcomes, result.suspected, result.blind) == (dict.fromkeys(running, "lost"), 0, None)


@pytest.mark.parametrize(("jobs", "named", "suspected"), [(3, 0, 0), (12, 0, 2), (60, 2, 0)])
def test_enough_pairs_decide_with_no_known_word(jobs, named, suspected):
    service, start = Service(), "Laskutusajo ID aloitettu asiakkaalle NAME"
    work(service, start, ["Laskutusajo ID valmis asiakkaalle NAME"], jobs)
    work(service, start, [], 2)
    result = service.crash().result()
    assert (len(result.lost), result.suspected, result.blind is None) == (named, suspected, bool(named))


def test_steps_several_endings_and_retries_are_told_apart():
    service, start = Service(), 'msg="picked up" export=ID'
    step, done = 'msg="query finished" export=ID', "msg=uploaded export=ID"
    work(service, start, [step, done], 6)
    work(service, start, [step, 'msg="giving up" export=ID'], 2)
    work(service, start, ['msg="attempt failed, will retry" export=ID', start, step, done], 2)
    work(service, start, ['msg="nothing new, skipped" export=ID'], 1)
    running = work(service, start, [step], 2, seconds=0.1)
    assert service.crash().result().outcomes == dict.fromkeys(running, "lost")


def test_a_line_long_after_the_end_does_not_keep_a_job_open():
    service = Service()
    work(service, "Starting job ID", ["Job ID done", "Result of job ID was fetched"], 5)
    work(service, "Starting job ID", ["Job ID done"], 2)
    assert service.crash().result().is_quiet


def test_jobs_that_began_before_the_lesson_count():
    service = Service()
    running = work(service, "Processing job ID", [], 2)
    work(service, "Processing job ID", ["Job ID done"], 2)
    assert service.crash().result().lost == set(running)


def test_the_successor_can_complete_the_lesson():
    service = Service()
    running = work(service, "Processing job ID", [], 2)
    work(service.crash(), "Processing job ID", ["Job ID done"], 2)
    assert service.result().lost == set(running)


def worker(jobs=5, **annotations):
    service = Service(**annotations)
    work(service, "Processing job ID", ["Job ID done"], jobs)
    return service, *work(service, "Processing job ID", [], 1)


@pytest.mark.parametrize(
    ("line", "outcome"),
    [("Processing job ID", "redone"), ("Resuming job ID", "resumed"), ("Marking orphaned job ID as failed", "lost")],
)
def test_what_the_successor_says_of_a_job_decides(line, outcome):
    service, run = worker()
    assert service.crash().wait(40).log(line.replace("ID", run)).result().outcomes == {run: outcome}


def test_no_such_job_confirms_a_loss():
    service, run = worker()
    service.crash().log(f"No such job {run}")
    assert [(v.run, v.certainty) for v in service.result().pipeline.engine.verdicts()] == [(run, "confirmed")]


@pytest.mark.parametrize(
    ("line", "outcomes", "suspected"),
    [
        ("Flushed job ID during shutdown", [], 0),
        ("Requeued job ID", ["delayed"], 0),
        ("Still waiting for job ID", ["lost"], 0),
        ("Job ID parked", [], 1),
        ("Unknown customer Job ID done", [], 1),
    ],
)
def test_a_line_that_is_only_printed_at_a_shutdown(line, outcomes, suspected):
    service, run = worker()
    result = service.log(line.replace("ID", run)).crash().result()
    assert (list(result.outcomes.values()), result.suspected) == (outcomes, suspected)


def test_a_counter_that_starts_again_is_not_a_retry():
    service = Service()
    work(service, "Processing job ID", ["Job ID done"], 3, ids=map(str, count(1)))
    service.log("Processing job 4").crash()
    work(service, "Processing job ID", ["Job ID done"], 5, ids=map(str, count(1)))
    assert service.result().outcomes == {"4": "lost"}


@pytest.mark.parametrize(
    ("then", "outcomes", "suspected"), [("nothing", [], 1), ("later jobs", ["lost"], 0), ("it", [], 0)]
)
def test_a_job_that_was_only_queued_is_lost_once_later_ones_have_run(then, outcomes, suspected):
    service, rest = Service(), ["Starting job ID", "Job ID done"]
    work(service, "Queued job ID", rest, 5)
    (run,) = work(service, "Queued job ID", [], 1)
    service.crash().log(*(line.replace("ID", run) for line in rest if then == "it"))
    work(service, "Queued job ID", rest, then == "later jobs")
    result = service.result()
    assert (list(result.outcomes.values()), result.suspected) == (outcomes, suspected)


NOT_JOBS = [
    ("connection ID opened", "connection ID closed"),
    ("client ID connected", "client ID disconnected"),
    ("Verbindung ID aufgebaut", "Verbindung ID beendet"),
    ('{"event":"request started","request_id":"ID"}', '{"event":"request finished","request_id":"ID"}'),
    ('msg="started call" id=ID', 'msg="finished call" id=ID'),
    ("session ID started", "session ID ended"),
    ("acquired ID", "released ID"),
    ("NAME joined match ID", "NAME left match ID"),
    ("sandbox ID started", "sandbox ID stopped"),
    ("BEGIN transaction ID", "COMMIT transaction ID"),
    ('[ID] Started GET "/users/NUMBER" for 10.0.0.1', "[ID] Completed 200 OK in 900ms"),
    ("span ID started", "span ID finished"),
    ("Starting reconcile reconcileID=ID", "Finished reconcile reconcileID=ID"),
]


@pytest.mark.parametrize(("start", "end"), NOT_JOBS)
def test_what_is_opened_and_closed_but_is_no_job(start, end):
    service = Service()
    work(service, start, [end], 60)
    work(service, start, [], 3)
    assert service.crash().result().is_quiet


@pytest.mark.parametrize("seed", range(4))
@pytest.mark.parametrize("names", ["node-{}", "{}", "rack{}.example"])
def test_values_that_recur_by_chance_are_no_jobs(seed, names):
    service = Service()
    service.chance.seed(seed)
    states = ["running", "configured out", "not responding", "link restored", "temperature normal", "boot finished"]
    for _ in range(500):
        service.log(f"{names.format(service.chance.randrange(100, 300))} {service.chance.choice(states)}", after=0.3)
    assert service.crash().result().is_quiet


def test_quick_pairs_with_no_word_for_a_job_are_requests():
    service = Service()
    work(service, "handling lookup ID", ["handled lookup ID"], 60, seconds=0.02)
    work(service, "handling lookup ID", [], 3)
    assert service.crash().result().is_quiet


@pytest.mark.parametrize("silent_one_in", [2, 5, 12])
def test_a_worker_that_does_not_log_every_end_never_pages(silent_one_in):
    service = Service()
    for number in range(1, 61):
        work(service, "Starting job ID", ["Finished job ID"] * bool(number % silent_one_in), 1)
    result = service.wait(20).crash().result()
    assert not result.lost
    assert result.suspected <= (silent_one_in > 5)


def test_a_long_job_among_short_ones_is_suspected():
    service, _ = worker(jobs=1)
    work(service, "Processing job ID", ["Job ID done"], 40)
    running = work(service, "Processing job ID", [], 1)
    result = service.crash().result()
    assert (result.lost, result.suspected) == (set(running), 1)


def test_a_lesson_is_dropped_when_ends_are_no_longer_logged():
    service = Service()
    work(service, "Processing job ID", ["Job ID done"], 5)
    service.crash()
    for _ in range(40):
        work(service.wait(2), "Processing job ID", [], 1)
    result = service.crash().result()
    assert (result.is_quiet, [lesson.state for lesson in result.lessons]) == (True, ["dropped"])
    assert result.blind


def test_a_new_ending_is_learned():
    service = Service()
    work(service, "Processing job ID", ["Job ID done"], 5)
    work(service.crash(), "Processing job ID", ["Wrapped up job ID"], 5)
    running = work(service, "Processing job ID", [], 1)
    result = service.crash().result()
    assert (result.lost, result.suspected) == (set(running), 0)


ECHOES = [
    '10.0.0.1 - - [03/Mar/2026:14:21:05 +0000] "GET / HTTP/1.1" 200 2 "-" "TEXT"',
    '{"level":"info","msg":"comment saved","text":"TEXT"}',
    '{"level":"info","msg":"saved","body":{"message":"TEXT"}}',
    'level=info msg="search" q="TEXT"',
    "INFO search for: TEXT",
    "INFO message from alice: TEXT",
    "INFO user 7 said TEXT",
    "WARN unknown command 'TEXT'",
    "WARN invalid input: TEXT",
    "INFO app: Created todo TEXT",
]


@pytest.mark.parametrize("echo", ECHOES)
def test_a_callers_text_teaches_nothing(echo):
    service, start = Service(), echo.replace("TEXT", "Processing job ID")
    work(service, start, [echo.replace("TEXT", "Job ID done")], 60)
    work(service, start, [], 3)
    assert service.crash().result().is_quiet


@pytest.mark.parametrize("echo", [*ECHOES, "INFO renamed the board Processing job ID"])
def test_a_callers_text_starts_no_job(echo):
    service, run = worker()
    work(service, echo.replace("TEXT", "Processing job ID"), [], 3)
    assert service.crash().result().lost == {run}


@pytest.mark.parametrize(("running", "suspected"), [(0, 0), (3, 3)])
def test_starts_that_outnumber_ends_give_a_count(running, suspected):
    service = Service()
    work(service, "Starting export", ["Export finished in 1.2 s"], 4)
    work(service, "Starting export", [], running)
    result = service.crash().result()
    assert (result.outcomes, result.suspected) == ({}, suspected)
    assert result.blind


def test_starts_whose_ends_are_often_missing_give_no_count():
    service = Service()
    for number in range(80):
        work(service, "Starting export", ["Export finished"] * (number % 2), 1)
    assert service.crash().result().is_quiet


@pytest.mark.parametrize("numbers", [False, True])
@pytest.mark.parametrize("prefix", ["[INFO] [entry_service:Render:1] Task(render)", "INFO | main:run:42 - Run"])
def test_a_workers_or_a_lines_number_is_no_run_though_it_has_the_same_name(prefix, numbers):
    service, ids = Service(), (str(number) for number in count(100)) if numbers else None
    work(service, f"{prefix} ID is started", [f"{prefix} ID is completed"], 10, ids=ids)
    running = work(service, f"{prefix} ID is started", [], 2, ids=ids)
    result = service.crash().result()
    lesson = result.lesson("lines")
    assert (result.lost, result.suspected, lesson.runs, lesson.fitting) == (set(running), 0, 12, 10)
