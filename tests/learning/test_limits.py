"""Learning stays within its budget whatever arrives, still learns in a busy log, and takes any bytes."""

import random
import string

import pytest

from restart_loss.evidence import MAX_ID_LENGTH, Lesson, RunEvent, Workload
from restart_loss.sources.logs.learning import budget, learner, line_shapes, study
from restart_loss.sources.logs.learning.observations import Observations
from restart_loss.sources.logs.parsing.prefilter import Words
from restart_loss.stored_evidence import decode, encode
from tests.learning.test_job_lines import ECHOES, NOT_JOBS, WORDED
from tests.learning.test_routes import fastify, phoenix, rails
from tests.logs.fuzzing import mutated
from tests.logs.reading import START, Reading, pod, stamped, uvicorn


def noise(chance, count):
    """Lines and paths that are all different."""

    def word():
        return "".join(chance.choices(string.ascii_lowercase + "0123", k=8))

    for _ in range(count // 2):
        yield f"{word()} {word()} started {word()}_id={word()} job={word()}"
        yield uvicorn(f"{chance.choice(['GET', 'POST'])} /{word()}/status/{word()}", 200)


@pytest.fixture
def shapes_worked_out(monkeypatch):
    calls, shape_of = [], line_shapes.shape_of
    monkeypatch.setattr(line_shapes, "shape_of", lambda text: calls.append(text) or shape_of(text))
    return calls


def test_one_workloads_flood_costs_its_budget_and_no_more(shapes_worked_out):
    reading, chance = Reading(), random.Random(1)
    for _ in range(10):
        reading.log(*noise(chance, 2000))
    allowed = budget.WORKLOAD_BURST + 20 * budget.WORKLOAD_RATE
    assert 500 < len(shapes_worked_out) < 1.2 * allowed / budget.NEW_SHAPE


def test_all_workloads_together_stay_within_the_total(shapes_worked_out, monkeypatch):
    monkeypatch.setattr(budget, "TOTAL_BURST", 30_000)
    monkeypatch.setattr(learner, "MAX_OBSERVATIONS", 1000)
    names = [f"app{number}" for number in range(12)]
    reading, chance = Reading(*(pod(name, Workload("docs", "Deployment", name)) for name in names)), random.Random(1)
    for name in names:
        reading.log(*noise(chance, 1000), uid=name)
    assert len(shapes_worked_out) < 1.2 * (30_000 + 12 * budget.TOTAL_RATE) / budget.NEW_SHAPE
    assert sum(len(each.seen) for each in reading.wait(70).reader._learner._studies.values()) <= 1000


def test_the_lessons_of_a_workload_are_limited():
    reading = Reading()
    for first in string.ascii_lowercase + "ABCD":
        for number in range(3):
            reading.log(uvicorn(f"POST /{first}x{'y' * (first < 'a')}", 202))
            reading.log(*[uvicorn(f"GET /{first}x/status/a{number}b{number}c3d4", 200)] * 2).wait(11)
    assert 10 < len({lesson.id for lesson in reading.all(Lesson) if lesson.kind == "route"}) <= study.MAX_LESSONS


def test_long_jobs_are_learned_in_a_log_that_is_too_busy_to_read(monkeypatch):
    monkeypatch.setattr(budget, "WORKLOAD_BURST", 2000)
    monkeypatch.setattr(budget, "WORKLOAD_RATE", 100)
    reading, chance = Reading(), random.Random(1)
    for number in range(1000, 1060):
        ends = [f"Job a{number - 5}f done"] * (number >= 1005)
        cache = (f"cache miss for {''.join(chance.choices(string.ascii_letters, k=6))}" for _ in range(200))
        reading.log(f"Processing job a{number}f", *ends, *cache).wait(2)
    assert reading.all(Lesson)[-1].state == "sure"
    events = set(reading.events())
    left_open = {run for event in events if f"finished {(run := event.split()[1])}" not in events}
    assert left_open == {f"a{number}f" for number in range(1055, 1060)}


@pytest.mark.parametrize("seed", range(3))
def test_mutated_lines_give_sound_evidence(seed):
    chance, reading = random.Random(seed), Reading()
    requests = [("POST", "/api/reports", 202), ("GET", "/api/status/ID?key=ID", 200), ("GET", "/api/status/ID", 500)]
    groups = [
        *WORDED,
        *NOT_JOBS,
        ECHOES,
        *([line for each in requests for line in of(7, *each)] for of in (fastify, rails, phoenix)),
    ]
    for _ in range(600):
        run, lines = f"{chance.getrandbits(48):x}", chance.choice(groups)
        whole = [line.replace("ID", run).replace("TEXT", f"Job {run} done").encode() for line in lines]
        reading.log(*(mutated(chance, line, whole[0]) if chance.random() < 0.5 else line for line in whole)).wait(1)
    events = reading.all(RunEvent)
    assert any(event.about.lesson for event in events)
    assert all(event.run.isprintable() and len(event.run) <= MAX_ID_LENGTH for event in events)
    assert decode(encode(reading.all(Lesson))) == reading.all(Lesson)


@pytest.mark.parametrize("request_line", ["GET /exports/21", "GET /status?key=21"])
def test_a_short_id_is_followed_in_urls_and_not_in_timestamps(request_line):
    seen = Observations()
    seen.followed = {"21"}
    others = [uvicorn("GET /exports/210", 200), uvicorn("GET /healthz", 200)]
    data = b"".join(stamped(START, line) for line in [uvicorn(request_line, 200), *others])
    assert Words(*seen.followed_words()).lines_in(data) == {0}
