"""The short cut for repeated polls keeps what merging them would."""

from hypothesis import given, settings
from hypothesis import strategies as st

from restart_loss.evidence import NO_DETAILS, RunDetails, RunEvent
from restart_loss.judge.evidence_index import EvidenceIndex
from tests.judge.scene import AGENT

times = st.lists(st.integers(1, 30).map(float), min_size=1, max_size=3, unique=True).map(sorted)
answers = st.tuples(times, st.sampled_from("aab"), st.sampled_from([NO_DETAILS, NO_DETAILS, RunDetails(lesson="x")]))


def poll(times, process="a", about=NO_DETAILS):
    until, previous = times[-1] if len(times) > 1 else None, times[1] if len(times) > 2 else None
    return RunEvent(AGENT, times[0], "j1", "alive", "access", process, until, about=about, previous=previous)


@settings(max_examples=300, derandomize=True, deadline=None, database=None)
@given(st.lists(answers, max_size=6))
def test_the_short_cut_changes_nothing(answers):
    short, long = EvidenceIndex(), EvidenceIndex()
    for answer in answers:
        long.add_run_event(poll(*answer))
        if not short.extend_last_answer(poll(*answer)):
            short.add_run_event(poll(*answer))
    assert short.runs == long.runs


def test_a_later_poll_takes_the_short_cut():
    index = EvidenceIndex()
    index.add_run_event(poll([1.0, 2.0]))
    assert index.extend_last_answer(poll([3.0]))
    assert index.runs == {"j1": (poll([1.0, 2.0, 3.0]),)}
