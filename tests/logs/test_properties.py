"""Properties that the log reader keeps for any input."""

import json
from urllib.parse import quote

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from restart_loss.evidence import RunEvent
from restart_loss.sources.logs.parsing import prefilter
from tests.captures.wrapping import NAMES, capture
from tests.logs.fuzzing import fuzz
from tests.logs.reading import START, Reading, events_of, stamped, uvicorn

quick = settings(max_examples=100, derandomize=True, deadline=None, database=None)
KEYS = ["restart_loss", "run", "step", "ttl", "pid", "msg", "req", "res", "headers", "method", "url", "status", "level"]
KEYS += ["upstream_host", "OriginStatus", "start_time", "run_id", "run_ids", "job_id", "extra"]
WORDS = ["started", "checkpoint", "GET", "/jobs/1", "job not found", "Starting background run langgraph_", 404]
values = st.recursive(
    st.sampled_from(WORDS) | st.none() | st.booleans() | st.integers() | st.floats() | st.text(max_size=5),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(KEYS), inner, max_size=4),
    max_leaves=4,
)


def merged(evidence):
    facts = {}
    for fact in evidence:
        key = type(fact), fact.key
        facts[key] = facts.get(key, fact).merge(fact)
    return facts


def test_mutated_lines_break_nothing():
    assert fuzz(300) > 500


@quick
@given(st.dictionaries(st.sampled_from(KEYS), values, max_size=6))
def test_any_json_leaves_the_next_line_readable(fields):
    line = json.dumps({"method": "GET", "url": "/jobs/1", "status": 404} | fields)
    assert events_of(line, uvicorn("GET /jobs/2", 200))[-1] == "alive 2"


@quick
@given(
    st.from_regex(r"[0-9][a-z0-9é_ /-]{0,20}", fullmatch=True),
    st.text(max_size=20),
    st.binary(max_size=20),
    st.booleans(),
)
def test_dress_changes_nothing(run, query, agent, colour):
    request = f"GET /jobs/{quote(run, safe='')}?{quote(query)} HTTP/1.1"
    request = f"\x1b[33m{request}\x1b[0m" if colour else request
    line = f'::1 - - [03/Mar/2026:14:21:05 +0000] "{request}" 404 2 "-" "'.encode() + agent.replace(b"\n", b"") + b'"\r'
    assert [(seen.kind, seen.run) for seen in Reading().log(line).all(RunEvent)] == [("not_found", run)]


@pytest.mark.parametrize("busy_bytes", [0, 2**60])
@pytest.mark.parametrize("name", NAMES)
def test_where_batches_end_changes_nothing(name, busy_bytes, monkeypatch):
    monkeypatch.setattr(prefilter, "BUSY_BYTES", busy_bytes)
    prefilter.search_for.cache_clear()
    for life in capture(name)["lives"]:
        lines = [stamped(START + index // 3 / 1000, line) for index, line in enumerate(life["log"].splitlines())]
        whole, single = Reading(learn=False).raw(b"".join(lines)), Reading(learn=False)
        for line in lines:
            single.raw(line)
        assert merged(whole.wait(70).evidence) == merged(single.wait(70).evidence)


@quick
@given(st.lists(st.text("ab)", min_size=1, max_size=4), max_size=5), st.text("ab)\n", max_size=40), st.booleans())
def test_a_search_finds_just_the_lines_that_hold_a_word(words, text, is_busy):
    words, data = [word.encode() for word in [*words, ")\n"]], f"{text}\n".encode()
    search = prefilter.Words(words)
    search.lines_in(bytes(is_busy * 2 * prefilter.BUSY_BYTES))
    found = [data[start : data.index(b"\n", start) + 1] for start in sorted(search.lines_in(data))]
    assert found == [line for line in data.splitlines(keepends=True) if any(word in line for word in words)]
    assert search.first_in(data) == {word: data.find(word) for word in words if word in data}


@pytest.mark.parametrize("busy_bytes", [0, 2**60])
def test_a_segment_of_a_path_is_found_only_whole(busy_bytes, monkeypatch):
    monkeypatch.setattr(prefilter, "BUSY_BYTES", busy_bytes)
    data = b"/s/job_1\n/job-1 /job\n/jobs/1\n/jobsite\n"
    assert prefilter.Words([], [b"/job", b"/jobs"]).lines_in(data) == {9, 21}


@pytest.mark.parametrize(
    "start", ["", "{", '{"restart_loss":', '1 - - [d] "GET /jobs/1 HTTP/1.1" 404 2 "-" "-" 1 1 [a] ']
)
def test_repetitive_lines_are_got_through(start):
    """A pattern that backtracks over a megabyte would not end within the suite's time limit."""
    pieces = [" ", "a", "a=", '"', "[", "a, ", "/jobs", "\x1b[", "Worker ", "Session ", "GET /", "job a", '\\"']
    lines = [
        f"{start}{piece * (2**20 // len(piece) - 200)} Worker (pid: ession langgraph_ not found" for piece in pieces
    ]
    assert events_of(*lines, uvicorn("GET /jobs/2", 200), max_line_bytes=2**20)[-1] == "alive 2"
