"""A burst or a backlog of running jobs does not undo a lesson, and jobs whose end is not logged do not page."""

import heapq
from math import inf
from unittest import mock

import pytest

from restart_loss.engine import evaluation
from restart_loss.outputs.views.lessons import _summary
from restart_loss.sources.logs.learning import budget, lesson_reader
from tests.learning.service import Service, work

START, END = "Job ID started type=export", "Job ID finished"


class Worker(Service):
    """Starts two short jobs a second, which overlap."""

    def __init__(self, start=START, end=END):
        super().__init__()
        self.start, self.end, self._due = start, end, []

    @property
    def running(self):
        return {run for _, run in self._due}

    def run_for(self, seconds, *, unended_every=0):
        """Returns the jobs that it starts beside the short ones, and does not end."""
        unended = set()
        for number in range(1, 2 * seconds + 1):
            self.wait(0.5).log(self.start.replace("ID", run := self.new_id()))
            heapq.heappush(self._due, (self.now + self.chance.uniform(1, 2), run))
            if unended_every and number % unended_every == 0:
                unended |= self.burst(1)
            while self._due[0][0] < self.now:
                self.log(self.end.replace("ID", heapq.heappop(self._due)[1]))
        return unended

    def burst(self, count, start=None):
        runs = [self.new_id() for _ in range(count)]
        self.log(*((start or self.start).replace("ID", run) for run in runs), after=0.001)
        return set(runs)

    def die(self):
        running, self._due = self.running, []
        self.crash()
        return running


def proven(*lines, seconds=15):
    worker = Worker(*lines)
    worker.run_for(seconds)
    return worker


def test_a_lost_burst_is_not_judged_again_at_every_line_of_the_next_pod(monkeypatch):
    def judged(rate):
        monkeypatch.setattr(evaluation, "RUNS_EVALUATED_PER_SECOND_AT_REST", rate)
        worker = proven()
        lost = worker.burst(200) | worker.die()
        worker.run_for(120)
        with mock.patch.object(evaluation, "judge_tree", wraps=evaluation.judge_tree) as judge_tree:
            assert worker.result().lost == lost
        return judge_tree.call_count

    assert 3 * judged(evaluation.RUNS_EVALUATED_PER_SECOND_AT_REST) < judged(inf)


@pytest.mark.parametrize(("size", "seconds"), [(6, 20), (40, 20), (200, 0), (200, 20), (200, 90)])
def test_a_burst_of_long_jobs_is_lost(size, seconds):
    worker = proven()
    burst = worker.burst(size)
    worker.run_for(seconds)
    lost = burst | worker.die()
    result = worker.result()
    assert (result.lost, result.suspected, result.blind) == (lost, 0, None)


@pytest.mark.parametrize(
    ("lines", "seconds"),
    [((START, END), 6), (("Laskutusajo ID aloitettu", "Laskutusajo ID valmis"), 35), (("Rendering ID", "ID done"), 15)],
)
def test_a_burst_does_not_undo_a_young_lesson_or_one_with_few_known_words(lines, seconds):
    worker = proven(*lines, seconds=seconds)
    burst = worker.burst(200)
    worker.run_for(15)
    lost = burst | worker.die()
    assert worker.result().lost == lost


def test_a_burst_past_every_limit_is_lost(monkeypatch):
    monkeypatch.setattr(lesson_reader, "MAX_OPEN", 50)
    monkeypatch.setattr(budget, "WORKLOAD_BURST", 500)
    worker, burst = proven(), set()
    for _ in range(8):
        burst |= worker.burst(100)
        worker.run_for(1)
    worker.run_for(20)
    lost = burst | worker.die()
    worker.run_for(10)
    assert worker.result().lost == lost


@pytest.mark.parametrize("remembered", [2000, 50])
def test_the_ends_of_a_burst_are_not_taken_for_a_sampled_log(remembered, monkeypatch):
    monkeypatch.setattr(lesson_reader, "MAX_OPEN", remembered)
    worker = proven()
    burst = worker.burst(200)
    worker.run_for(90)
    worker.log(*(END.replace("ID", run) for run in sorted(burst)[:100]))
    worker.run_for(3)
    lost = {*sorted(burst)[100:], *worker.die()}
    assert worker.result().lost == lost


def test_a_burst_under_an_unsure_lesson_is_suspected_in_full():
    worker = proven("Laskutusajo ID aloitettu", "Laskutusajo ID valmis")
    burst = worker.burst(200)
    worker.run_for(8)
    lost = burst | worker.die()
    result = worker.result()
    assert (result.lost, result.suspected) == (set(), len(lost))


@pytest.mark.parametrize("successor_works_for", [0, 90])
def test_a_backlog_that_grows_slowly_is_suspected_in_full(successor_works_for):
    """A new kind of job that logs no end would look just the same."""
    worker = proven()
    lost = worker.run_for(60, unended_every=1) | worker.die()
    worker.run_for(successor_works_for)
    result = worker.result()
    assert (result.lost, result.suspected) == (set(), len(lost))


def test_jobs_that_all_begin_to_hang_are_suspected_in_full():
    worker = proven()
    for _ in range(200):
        worker.wait(0.5).burst(1)
    count = 200 + len(worker.die())
    result = worker.result()
    assert (result.lost, result.suspected) == (set(), count)


def of_a_kind_that_never_ended(worker):
    worker.burst(200, "Job ID started type=notify")
    worker.run_for(90)


def of_such_a_kind_just_now(worker):
    worker.burst(200, "Job ID started type=notify")


def that_comes_round_again(worker):
    for _ in range(2):
        worker.burst(100)
        worker.run_for(20)


def of_long_ago(worker):
    worker.burst(200)
    worker.run_for(10)
    worker.wait(700)


def in_a_sampled_log(worker):
    worker.burst(200)
    worker.log(*(END.replace("ID", worker.new_id()) for _ in range(5)))
    worker.run_for(20)


@pytest.mark.parametrize(
    "burst",
    [of_a_kind_that_never_ended, of_such_a_kind_just_now, that_comes_round_again, of_long_ago, in_a_sampled_log],
)
def test_a_burst_that_may_have_ended_unlogged_only_warns(burst):
    burst(worker := proven())
    worker.die()
    result = worker.result()
    assert not result.lost
    assert 200 <= result.suspected <= 205


def test_a_few_young_jobs_of_a_new_kind_are_lost():
    worker = proven()
    lost = worker.burst(3, "Job ID started type=import") | worker.die()
    assert worker.result().lost == lost


def test_a_worker_that_runs_one_job_at_a_time_may_have_skipped_a_burst():
    worker = Worker()
    work(worker, START, [END], 25)
    worker.burst(40)
    work(worker, START, [END], 10)
    result = worker.crash().result()
    assert (result.lost, result.suspected) == (set(), 40)


@pytest.mark.parametrize("unended", [1, 9])
def test_a_worker_that_never_logged_most_ends_is_quiet_and_blind(unended):
    worker = Worker()
    for _ in range(30):
        worker.burst(2 * unended)
        worker.run_for(1)
    worker.die()
    result = worker.result()
    assert result.is_quiet
    assert result.blind


def test_a_busy_worker_earns_no_record_before_its_first_unended_job_is_late():
    worker = Worker()
    work(worker, START, [END], 1, seconds=4)
    for _ in range(100):
        worker.burst(1)
        work(worker, START, [END], 1, seconds=0.15)
    result = worker.crash().result()
    assert (result.is_quiet, [lesson.state for lesson in result.lessons]) == (True, ["dropped"])


def test_a_revision_that_logs_no_end_does_not_inherit_the_record():
    worker = proven()
    lost = worker.die()
    for _ in range(4):
        worker.wait(20).burst(200)
    result = worker.crash().result()
    assert result.lost <= lost
    assert result.blind


@pytest.mark.parametrize("line", ["All jobs finished", "Job ID parked"])
def test_runs_that_the_reader_forgot_do_not_page_after_a_line_that_may_end_them(line, monkeypatch):
    monkeypatch.setattr(lesson_reader, "MAX_OPEN", 20)
    worker = proven()
    runs = sorted(worker.burst(60) | worker.running)
    worker.log(*dict.fromkeys(line.replace("ID", run) for run in runs))
    assert not worker.crash().result().lost


def test_a_death_while_the_lesson_was_dropped_is_suspected_once_it_is_learned_again():
    worker = proven(seconds=3)
    worker.run_for(30, unended_every=1)
    worker.die()
    worker.run_for(100)
    result = worker.result()
    assert (result.lost, result.blind) == (set(), None)
    assert result.suspected > 3


def test_the_summary_of_a_lesson_explains_a_backlog():
    worker = proven()
    worker.wait(70).burst(200)
    lesson = worker.wait(70).log(START.replace("ID", worker.new_id())).result().lesson("lines")
    assert _summary(lesson).endswith("Earlier runs have ended. Of the 150 that were last studied, 150 had not.")
