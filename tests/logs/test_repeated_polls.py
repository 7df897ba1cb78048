"""The short cuts for a busy stream must give the evidence that a quiet one would."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_loss.evidence import RunEvent
from restart_loss.sources.logs.http import repeated_polls
from restart_loss.sources.logs.http.repeated_polls import RepeatedPolls
from restart_loss.sources.logs.parsing.prefilter import BUSY_BYTES
from tests.logs.reading import APP_IP, START, Reading, pod, uvicorn

RUN = "3f2a9c1e5b7d4e08"
PREFIXES = [
    "INFO:     10.42.2.9:40112 - ",
    "10.0.0.1 - - [03/Mar/2026:14:21:05 +0000] ",
    "[2026-03-03T14:21:04.359Z] ",
    "DEBUG urllib3 http://other:80 ",
    "asked for /search ",
    "x" * 301,
]
REQUESTS = [f"GET /jobs/{RUN}", f"GET /jobs/{RUN}/result", f"DELETE /jobs/{RUN}", "GET /jobs/7", "GET /tasks/7"]
ENDINGS = ["", ' 22 "-" "curl/8"', ' 22 "-" "curl/8" upstream=', f' - 0 22 4 3 "-" "curl" "id" "host" "{APP_IP}:80"']
access_lines = st.builds(
    '{}"{} HTTP/1.1" {}{}'.format, *map(st.sampled_from, (PREFIXES, REQUESTS, [200, 200, 404], ENDINGS))
)


def events_from(lines):
    reading = Reading(pod(helpers=["proxy"]))
    for line, container in lines:
        reading.log(line, container=container)
    return reading.all(RunEvent)


@settings(derandomize=True, deadline=None, max_examples=150)
@given(st.lists(st.tuples(access_lines, st.sampled_from(["app", "app", "proxy"])), max_size=8))
def test_a_poll_that_is_known_means_what_it_would_if_it_were_parsed(lines):
    polls = [(f'{PREFIXES[0]}"{line.partition(chr(34))[2]}', "app") for line, _ in lines]
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(RepeatedPolls, "remember", lambda *_: None)
        parsed = events_from(polls + lines)
    assert events_from(polls + lines) == parsed


def test_only_a_new_poll_is_parsed_and_few_are_kept(monkeypatch):
    parsed, remember = [], RepeatedPolls.remember
    monkeypatch.setattr(RepeatedPolls, "remember", lambda *args: (parsed.append(args[3].run[0]), remember(*args)))
    monkeypatch.setattr(repeated_polls, "MAX_POLLS", 2)
    Reading().log(*(uvicorn(f"GET /jobs/{first}{RUN}", 200) for first in "aabbabca"))
    assert parsed == list("abca")


def backlog():
    return [uvicorn(f"GET /jobs/{RUN}", 200)] * (BUSY_BYTES // 64)


def test_a_backlogs_polls_become_one_event_at_the_next_tick():
    reading = Reading().log(*backlog()).log(*backlog())
    assert reading.reader.waiting
    (seen,) = (each for each in reading.wait(0.2).evidence if isinstance(each, RunEvent))
    assert (seen.at, seen.until) == (START, pytest.approx(START + 2.047, abs=1e-5))


def test_the_end_of_a_log_gives_up_what_was_held_back():
    reading = Reading().log(*backlog()).raw(b"")
    assert [each.run for each in reading.evidence if isinstance(each, RunEvent)] == [RUN]
