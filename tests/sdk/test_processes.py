"""What only a real process shows: signals, pipes, and an interpreter with nothing installed."""

import ast
import json
import os
import signal
import subprocess
import sys
from collections import Counter

import pytest

from tests.programs import ROOT
from tests.sdk.processes import application, events_of, lines_of, output_until_signal

PRELUDE = """
import asyncio, signal, sys, threading, time
from restart_loss_sdk import Run

signal.signal(signal.SIGINT, signal.default_int_handler)

def ready():
    print("ready", file=sys.stderr, flush=True)

def idle():
    ready()
    while True:
        time.sleep(0.01)

def blocking():
    with Run("job") as run:
        run.effect("send_email")
        idle()

async def waiting():
    async with Run("job") as run:
        run.effect("send_email")
        ready()
        while True:
            await asyncio.sleep(0.01)

async def server():
    stop = asyncio.Event()
    asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, stop.set)
    task = asyncio.create_task(waiting())
    await stop.wait()

def streaming():
    with Run("job") as run:
        run.effect("send_email")
        yield

def on_a_pool_that_closes():
    from concurrent.futures import ThreadPoolExecutor
    with Run("job") as run, ThreadPoolExecutor() as pool:
        run.effect("send_email")
        ready()
        threading.main_thread().join()
        pool.submit(print)

def exit_on_sigterm():
    signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
"""

SHUTDOWNS = {
    "SIGKILL": ("blocking()", signal.SIGKILL),
    "no handler": ("blocking()", signal.SIGTERM),
    "KeyboardInterrupt": ("blocking()", signal.SIGINT),
    "SystemExit": ("exit_on_sigterm(); blocking()", signal.SIGTERM),
    "asyncio's Ctrl-C": ("asyncio.run(waiting())", signal.SIGINT),
    "CancelledError": ("asyncio.run(server())", signal.SIGTERM),
    "GeneratorExit": ("exit_on_sigterm(); chunks = streaming(); next(chunks); idle()", signal.SIGTERM),
    "an error caused by the exit": (
        "exit_on_sigterm(); signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM]);"
        "threading.Thread(target=on_a_pool_that_closes).start(); signal.sigwait([signal.SIGTERM])",
        signal.SIGTERM,
    ),
}


@pytest.mark.parametrize(("code", "number"), SHUTDOWNS.values(), ids=SHUTDOWNS)
def test_a_run_cut_by_a_signal_is_announced_and_never_finished(code, number):
    assert events_of(output_until_signal(PRELUDE + code, number)) == ["started", "effect"]


def test_a_run_that_completes_in_the_grace_period_is_finished():
    code = """
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])
with Run("job"):
    ready()
    signal.sigwait([signal.SIGTERM])
"""
    assert events_of(output_until_signal(PRELUDE + code, signal.SIGTERM)) == ["started", "finished"]


def test_workers_and_threads_on_one_pipe_write_whole_lines_with_their_own_pid():
    code = """
        import os, threading
        from restart_loss_sdk import Run

        def work(number):
            with Run(f"{os.getpid()}-{number}") as run:
                for _ in range(100):
                    run.effect("t" * 256, idempotency_key="k" * 256)

        os.set_blocking(1, False)
        os.fork()
        os.fork()
        for number in range(4):
            threading.Thread(target=work, args=[number]).start()
    """
    with application(code) as process:
        lines = [json.loads(line) for line in lines_of(process.communicate()[0])]
    assert list(Counter(line["run"] for line in lines).values()) == [102] * 16
    assert all(line["run"].startswith(f"{line['pid']}-") for line in lines)


def test_an_event_is_alone_on_its_line_while_the_application_is_in_mid_line():
    with application("from restart_loss_sdk import not_found; print('Dear', end=''); not_found('job')") as process:
        own, *events = lines_of(process.communicate()[0])
    assert (own, events_of(events)) == ("Dear", ["not_found"])


@pytest.mark.parametrize("breakage", ["pass", "sys.stdout.close()", "sys.__stdout__ = None"])
def test_the_application_goes_on_without_standard_output(breakage):
    code = f"""
        import sys
        from restart_loss_sdk import Run
        {breakage}
        with Run("job") as run:
            run.step()
    """
    reader, writer = os.pipe()
    os.close(reader)
    with application(code, stdout=writer) as process:
        os.close(writer)
        assert process.communicate()[1].count("could not write an event line") == 1
    assert process.returncode == 0


def test_it_needs_no_other_package():
    code = "from restart_loss_sdk import Run\nwith Run('job'): pass"
    output = subprocess.check_output([sys.executable, "-S", "-E", "-c", code], cwd=ROOT / "sdk", text=True)
    assert events_of(lines_of(output)) == ["started", "finished"]


def test_its_syntax_is_that_of_the_oldest_python_it_supports():
    sources = list((ROOT / "sdk" / "restart_loss_sdk").rglob("*.py"))
    assert sources
    for source in sources:
        ast.parse(source.read_text(), feature_version=(3, 9))
