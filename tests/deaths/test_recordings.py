"""Real clusters' recordings give exactly the deaths that were staged, however the streams are disturbed."""

import random

import pytest
from msgspec.structs import replace

from restart_loss.sources.kubernetes.state.pods import PodState
from tests.deaths.observing import NAMES, RECORDINGS, observe, recording, summary, truth
from tests.replaying import load, replay

each_recording = pytest.mark.parametrize("name", NAMES)


def delayed(records, delays):
    late = [replace(record, seen_at=record.seen_at + delays.get(record.resource, 0)) for record in records]
    return sorted(late, key=lambda record: record.seen_at)


@each_recording
def test_the_staged_deaths_are_found(name):
    observer = observe(recording(name))
    assert summary(observer.deaths) == truth(name)
    assert not observer.dropped


@each_recording
def test_replay_prints_them(name):
    printed = replay(load(RECORDINGS / f"{name}.jsonl.gz"))["deaths"]
    assert sorted((d["uid"], d["container"], d["cause"], d["forced"]) for d in printed) == truth(name)


@each_recording
def test_streams_may_lag_each_other_by_two_seconds(name):
    resources = sorted({record.resource for record in recording(name)})
    dice = random.Random(name)
    one_late = [{resource: 2} for resource in resources]
    one_early = [{other: 2 for other in resources if other != resource} for resource in resources]
    mixed = [{resource: dice.uniform(0, 2) for resource in resources} for _ in range(4)]
    for delays in one_late + one_early + mixed:
        assert summary(observe(delayed(recording(name), delays)).deaths) == truth(name), delays


@each_recording
@pytest.mark.parametrize("lag", [0, 2, 20])
def test_events_may_be_delivered_twice(name, lag):
    records = recording(name)
    again = [replace(record, seen_at=record.seen_at + lag) for record in records]
    assert summary(observe(sorted([*records, *again], key=lambda record: record.seen_at)).deaths) == truth(name)


@each_recording
def test_skipping_what_has_not_changed_gives_the_same_evidence(name, monkeypatch):
    records = [record for each in recording(name) for record in (each, replace(each, seen_at=each.seen_at + 0.001))]
    records.sort(key=lambda record: record.seen_at)
    skipping = observe(records)
    monkeypatch.setattr(PodState, "is_steady", False)
    whole = observe(records)
    assert skipping.emitted == whole.emitted
    assert skipping.reader._pod_tracker.pods == whole.reader._pod_tracker.pods
