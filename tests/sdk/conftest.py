import json
import os

import pytest

from restart_loss_sdk import _endings, _lines
from tests.sdk.processes import lines_of


class Printed:
    """The event lines on this process's standard output."""

    def __init__(self, capfd):
        self._capfd = capfd
        self._lines = []

    def lines(self, *events):
        for line in map(json.loads, lines_of(self._capfd.readouterr().out)):
            assert line.pop("pid") == os.getpid()
            self._lines.append(line)
        return [line for line in self._lines if not events or line["restart_loss"] in events]

    def events(self, *events):
        return [line["restart_loss"] for line in self.lines(*events)]

    def clear(self):
        self.lines()
        self._lines.clear()


@pytest.fixture
def printed(capfd, monkeypatch):
    monkeypatch.setattr(_lines, "_warned", set())
    with open(1, "w", closefd=False) as stream:
        monkeypatch.setattr("sys.__stdout__", stream)
        yield Printed(capfd)
    _endings.cancelled_runs.forget_all()
