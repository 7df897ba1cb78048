"""`report` needs little memory for many runs, and prints them as it does a few."""

import json
import random
import sys
import tracemalloc
from operator import itemgetter

import pytest

from restart_loss.cli.client import Client
from restart_loss.cli.report import Form, report
from restart_loss.outputs import packed_list
from restart_loss.outputs.packed_list import packed_in_order

PAGE = 100


@pytest.mark.parametrize("length", [0, 1, 7, 8, 100])
def test_a_packed_list_sorts_as_sorted_does(length, monkeypatch):
    monkeypatch.setattr(packed_list, "SORTED_AT_ONCE", 7)
    chance = random.Random(length)
    items = [[chance.randrange(9), place, "line\nend \ud800 é"] for place in range(length)]
    packed = packed_in_order(items, itemgetter(0))
    assert list(packed) == list(packed) == sorted(items, key=itemgetter(0))


@pytest.mark.parametrize("scene", ["deploy", "suspected", "hostile"])
def test_json_is_laid_out_as_by_the_library(scene, request):
    output = request.getfixturevalue(scene).command("report", "--json").output
    assert output == json.dumps(json.loads(output), indent=2) + "\n"


def test_a_death_on_two_pages_is_shown_once(deploy, monkeypatch):
    expected, every = deploy.command("report", "--format", "markdown").output, Client.every

    def deaths_twice(client, name, **parameters):
        return iter(list(every(client, name, **parameters)) * (2 if name == "deaths" else 1))

    monkeypatch.setattr(Client, "every", deaths_twice)
    assert deploy.command("report", "--format", "markdown").output == expected


@pytest.mark.parametrize("form", list(Form))
def test_more_runs_take_little_more_memory(form, deploy, monkeypatch, tmp_path):
    answers = {path: deploy.http.get(f"/api/v1/{path}").json() for path in ("runs", "deaths", "workloads")}
    monkeypatch.setattr(packed_list, "SORTED_AT_ONCE", 5 * PAGE)

    def peak_for(runs):
        def get(_, path, field, cursor=None, **parameters):
            if path != "runs":
                return dict(answers[path])
            first = cursor or 0
            page = [answers[path]["runs"][0] | {"id": f"many_{runs - n:05}"} for n in range(first, first + PAGE)]
            return json.loads(json.dumps({"runs": page, "next": first + PAGE if first + PAGE < runs else None}))

        with monkeypatch.context() as patch, (tmp_path / "report").open("w") as file:
            patch.setattr(Client, "get", get)
            patch.setattr(sys, "stdout", file)
            tracemalloc.start()
            try:
                report(form=form)
                return tracemalloc.get_traced_memory()[1]
            finally:
                tracemalloc.stop()

    few, many = peak_for(500), peak_for(2000)
    assert (many - few) / 1500 < 500  # Bytes. A decoded run takes about 3,000.
    printed = (tmp_path / "report").read_text().split("many_")[1:]
    assert [int(text[:5]) for text in printed] == list(range(1, 2001))
