"""Runs an application that uses the SDK in a process of its own."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager
from itertools import takewhile
from textwrap import dedent

from tests.programs import ROOT


@contextmanager
def application(code, *arguments, **options):
    environment = {"PATH": os.environ["PATH"], "PYTHONPATH": os.pathsep.join([str(ROOT / "sdk"), str(ROOT)])}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, **options}
    command = [sys.executable, "-c", dedent(code), *arguments]
    with subprocess.Popen(command, env=environment, text=True, **options) as process:
        try:
            yield process
        finally:
            process.kill()


def output_until_signal(code, signal, *arguments):
    """The event lines of an application that gets the signal once it has written `ready` to standard error."""
    with application(code, *arguments) as process:
        before = "".join(takewhile(lambda line: line != "ready\n", process.stderr))
        assert not before, before
        process.send_signal(signal)
        return lines_of(process.communicate(timeout=60)[0])


def lines_of(output):
    return [line for line in output.splitlines() if line]


def events_of(lines):
    return [json.loads(line)["restart_loss"] for line in lines]
