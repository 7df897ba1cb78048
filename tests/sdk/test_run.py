import asyncio
import contextlib
import io
import json
import time

import pytest

from restart_loss_sdk import Run, not_found
from tests.programs import wait_for


def test_a_run_prints_the_lines_of_the_contract(printed):
    with Run("job", workflow="extract", input="s3://in/7", replay_of="old", effects_reported=True) as run:
        run.step(tokens=1200)
        run.step()
        run.checkpoint()
        run.effect("send_email", idempotency_key="order-7")
        run.step(6)
        run.checkpoint(4, scope="session")
    not_found("gone")

    about = {"workflow": "extract", "input": "s3://in/7", "replay_of": "old", "effects": "reported"}
    assert printed.lines() == [
        {"restart_loss": "started", "run": "job", **about},
        {"restart_loss": "step", "run": "job", "step": 1, "tokens": 1200},
        {"restart_loss": "step", "run": "job", "step": 2},
        {"restart_loss": "checkpoint", "run": "job", "step": 2, "scope": "persistent"},
        {"restart_loss": "effect", "run": "job", "tool": "send_email", "idempotency_key": "order-7"},
        {"restart_loss": "step", "run": "job", "step": 6},
        {"restart_loss": "checkpoint", "run": "job", "step": 4, "scope": "session"},
        {"restart_loss": "finished", "run": "job"},
        {"restart_loss": "not_found", "run": "gone"},
    ]


@pytest.mark.parametrize("promise", [{}, {"effects_reported": "false"}])
def test_only_the_user_promises_to_report_effects(printed, promise):
    Run("job", **promise).start()
    assert printed.lines() == [{"restart_loss": "started", "run": "job"}]


def test_a_lifetime_becomes_a_time_of_expiry(printed):
    before = int(time.time())
    Run("job").checkpoint(expires_in=3600)
    assert before + 3600 <= printed.lines()[0]["ttl"] <= time.time() + 3600


def test_an_error_ends_the_run_and_reaches_the_application_without_its_message_being_printed(printed):
    with pytest.raises(ValueError, match="secret"), Run("job"):
        raise ValueError("secret")
    assert printed.lines()[-1] == {"restart_loss": "finished", "run": "job", "error": "ValueError"}


def test_a_paused_run_outlives_its_block_and_goes_on_in_another(printed):
    with Run("job") as run:
        run.pause()
    with Run("job", resumed=True) as run:
        run.step()
        run.pause()
        run.step(5)
        run.step()
    assert printed.events() == ["started", "paused", "resumed", "step", "paused", "resumed", "step", "step", "finished"]
    assert [line.get("step") for line in printed.lines("step")] == [None, 5, 6]


def test_a_queued_run_starts_once_and_finishes_once(printed):
    run = Run("job").start()
    with run:
        run.finish()
    assert printed.events() == ["started", "finished"]


def test_a_run_left_open_is_not_finished(printed):
    with Run("job") as run:
        run.leave_open()
    assert printed.events() == ["started"]


def test_concurrent_trees_keep_their_own_parents(printed):
    async def child(name):
        async with Run(name):
            await asyncio.sleep(0)

    async def tree(name):
        async with Run(name):
            await asyncio.gather(child(f"{name}.1"), child(f"{name}.2"))
            late = asyncio.create_task(child(f"{name}.late"))
        await late

    async def main():
        await asyncio.gather(tree("a"), tree("b"))

    asyncio.run(main())
    parents = {line["run"]: line["parent"] for line in printed.lines("started") if "parent" in line}
    assert parents == {"a.1": "a", "a.2": "a", "b.1": "b", "b.2": "b"}
    assert len(printed.lines("finished")) == 8


def cancel(work):
    async def main():
        task = asyncio.create_task(work())
        await asyncio.sleep(0)
        task.cancel()
        await asyncio.gather(task, return_exceptions=True)

    asyncio.run(main())


async def waits(name="job"):
    async with Run(name):
        await asyncio.Event().wait()


async def swallows():
    async with Run("job"):
        with contextlib.suppress(asyncio.CancelledError):
            await asyncio.Event().wait()


async def fails_in_its_cleanup():
    async with Run("job"):
        try:
            await asyncio.Event().wait()
        finally:
            raise ConnectionError


@pytest.mark.parametrize("work", [waits, swallows, fails_in_its_cleanup])
def test_a_cancellation_is_not_an_end(printed, work):
    cancel(work)
    assert printed.events() == ["started"]


@pytest.mark.parametrize(
    "error", [KeyboardInterrupt(), SystemExit(0), GeneratorExit(), BaseExceptionGroup("", [OSError(), SystemExit()])]
)
def test_a_shutdown_is_not_an_end(printed, error):
    with pytest.raises(type(error)), Run("job"):
        raise error
    assert printed.events() == ["started"]


def test_a_cancelled_run_ends_once_the_process_has_outlived_it(printed, monkeypatch):
    monkeypatch.setenv("RESTART_LOSS_SHUTDOWN_SECONDS", "0.5")

    async def retried():
        try:
            await waits("retried")
        finally:
            Run("retried").start()

    with pytest.raises(SystemExit), Run("exiting"):
        raise SystemExit
    cancel(retried)
    cancel(waits)
    assert wait_for(lambda: printed.lines("finished"), "the end") == [
        {"restart_loss": "finished", "run": "job", "error": "cancelled"}
    ]


def test_a_timeout_inside_the_block_is_an_ordinary_error(printed):
    async def main():
        async with Run("job"), asyncio.timeout(0):
            await asyncio.Event().wait()

    with pytest.raises(TimeoutError):
        asyncio.run(main())
    assert printed.lines()[-1]["error"] == "TimeoutError"


def test_a_run_that_begins_during_a_shutdown_can_end(printed):
    try:
        raise SystemExit
    except SystemExit:
        with contextlib.suppress(OSError), Run("cleanup"):
            raise OSError from None
    assert printed.events() == ["started", "finished"]


class Unprintable:
    def __str__(self):
        raise RuntimeError


def test_a_bad_value_costs_only_its_field(printed, caplog):
    with Run(7, workflow=Unprintable()) as run:
        run.step("many", tokens=float("nan"))
        run.checkpoint(-1, scope="sesion", expires_in=float("inf"))
        run.effect(None, idempotency_key=Unprintable())
    assert printed.lines() == [
        {"restart_loss": "started", "run": "7"},
        {"restart_loss": "step", "run": "7", "step": 1},
        {"restart_loss": "checkpoint", "run": "7", "scope": "session"},
        {"restart_loss": "effect", "run": "7", "tool": "unknown"},
        {"restart_loss": "finished", "run": "7"},
    ]
    assert "could not use a number" in caplog.text


def test_runs_without_an_id_print_nothing_and_warn_once(printed, caplog):
    for missing in (None, ""):
        with Run(missing) as run:
            run.step()
    assert printed.lines() == []
    assert caplog.text.count("id is empty") == 1


@pytest.mark.parametrize("letter", ["a", "\U0001f600", "\n", "\udc80"])
@pytest.mark.parametrize("length", [63, 256, 766, 100_000])
def test_any_text_gives_one_short_line_and_a_distinct_id(printed, letter, length):
    for last in "xy":
        long = letter * (length - 1) + last
        Run(long, workflow=long, parent=long, replay_of=long, input=long, effects_reported=True).start()
    first, second = printed.lines()
    assert first["run"] == first["parent"] != second["run"]
    assert len(first["run"].encode().decode()) <= 256
    assert len(json.dumps({**first, "pid": 2**22})) + 2 < 4096


def test_lines_reach_the_log_while_stdout_is_redirected(printed):
    with contextlib.redirect_stdout(io.StringIO()) as redirected:
        not_found("job")
    assert (printed.events(), redirected.getvalue()) == (["not_found"], "")
