import asyncio
import contextlib
import signal

import pytest
from langchain_core.callbacks import BaseCallbackHandler
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.errors import EmptyInputError, GraphDrained
from langgraph.func import entrypoint, task
from langgraph.runtime import RunControl
from langgraph.types import Command

from restart_loss_sdk import Run
from restart_loss_sdk.langgraph import track
from tests.sdk.graphs import ASK, agent, chain, thread
from tests.sdk.processes import events_of, output_until_signal

LIFE = ("started", "resumed", "paused", "finished", "not_found")


@pytest.fixture(autouse=True)
def nothing_goes_wrong_quietly(caplog):
    yield
    assert not caplog.get_records("call")


async def drain(chunks):
    return [chunk async for chunk in chunks]


CALLS = {
    "stream": lambda graph: list(graph.stream(ASK, thread(), stream_mode="messages")),
    "batch": lambda graph: graph.batch([ASK], [thread()]),
    "astream_events": lambda graph: asyncio.run(drain(graph.astream_events(ASK, thread(), version="v2"))),
    "with_config": lambda graph: graph.with_config(thread()).invoke(ASK),
    "tracked twice": lambda graph: track(graph).invoke(ASK, thread()),
    "in a chain": lambda graph: (graph | str).invoke(ASK, thread()),
    "saved at exit": lambda graph: graph.invoke(ASK, thread(), durability="exit"),
}


@pytest.mark.parametrize("call", CALLS.values(), ids=CALLS)
def test_every_way_to_call_a_graph_is_one_run(printed, call):
    call(track(agent(InMemorySaver())))
    assert printed.events(*LIFE) == ["started", "finished"]
    assert [(line["step"], line.get("tokens")) for line in printed.lines("step")] == [
        (1, 100),
        (2, None),
        (3, None),
        (4, 30),
    ]
    assert sorted(line["tool"] for line in printed.lines("effect")) == ["lookup", "send_email"]
    assert printed.lines("checkpoint")[-1]["step"] == 4
    assert {line["run"] for line in printed.lines()} == {"t-1"}


def test_the_original_graph_and_other_callbacks_are_untouched(printed):
    class Counting(BaseCallbackHandler):
        tools = 0

        def on_tool_end(self, output, **kwargs):
            self.tools += output.name == "send_email"

    bound, given = Counting(), Counting()
    graph = agent(InMemorySaver()).with_config(callbacks=[bound])
    tracked = track(graph)
    graph.invoke(ASK, thread("plain"))
    tracked.update_state(thread("plain"), ASK)
    assert printed.lines() == []

    tracked.invoke(ASK, {**thread(), "callbacks": [given]})
    assert (bound.tools, given.tools, len(printed.lines("effect"))) == (2, 1, 2)
    assert tracked.checkpointer is graph.checkpointer
    assert isinstance(tracked, type(graph))


def test_the_options_reach_the_lines(printed):
    graph = track(
        agent(InMemorySaver()),
        workflow="mail",
        scope="persistent",
        expires_in=60,
        effects_reported=True,
        idempotency_key=lambda tool, arguments: f"order-{arguments['order']}" if tool == "send_email" else None,
    )
    graph.invoke(ASK, thread())
    assert printed.lines()[0] == {"restart_loss": "started", "run": "t-1", "workflow": "mail", "effects": "reported"}
    keys = {line["tool"]: line.get("idempotency_key") for line in printed.lines("effect")}
    assert keys == {"lookup": None, "send_email": "order-7"}
    assert all(line["scope"] == "persistent" and line["ttl"] for line in printed.lines("checkpoint"))


def test_a_failing_key_function_loses_the_key_and_not_the_effect(printed, caplog):
    track(agent(None), harmless_tools=["lookup"], idempotency_key=lambda tool, arguments: 1 / 0).invoke(ASK, thread())
    assert printed.lines("effect") == [{"restart_loss": "effect", "run": "t-1", "tool": "send_email"}]
    assert "could not get an idempotency key" in caplog.text
    caplog.clear()


def test_without_a_checkpointer_each_call_has_its_own_id_and_cannot_pause(printed):
    for approval in (False, True):
        track(agent(None, approval=approval)).invoke(ASK)
    assert printed.events(*LIFE, "checkpoint") == ["started", "finished"] * 2
    assert len({line["run"] for line in printed.lines()}) == 2


def test_a_checkpointer_lent_by_a_server_is_followed(printed):
    track(agent(None)).invoke(ASK, {"configurable": {"thread_id": "t-1", "__pregel_checkpointer": InMemorySaver()}})
    assert printed.lines("checkpoint")[-1]["step"] == 4


def test_a_breakpoint_pauses_and_a_new_message_starts_again(printed):
    graph = track(agent(InMemorySaver(), interrupt_before=["tools"]))
    for given in (ASK, None, ASK):
        graph.invoke(given, thread())
    assert printed.events(*LIFE) == ["started", "paused", "resumed", "finished", "started", "paused"]


@pytest.mark.parametrize(("stop_at", "events"), [("__interrupt__", ["paused"]), ("plan", [])])
def test_a_stream_closed_early_is_paused_only_at_an_interrupt(printed, stop_at, events):
    graph = track(agent(InMemorySaver(), approval=True))
    with contextlib.closing(graph.stream(ASK, thread("sync"))) as chunks:
        next(chunk for chunk in chunks if stop_at in chunk)

    async def main():
        async with contextlib.aclosing(graph.astream(ASK, thread("async"))) as chunks:
            await anext(chunk async for chunk in chunks if stop_at in chunk)

    asyncio.run(main())
    assert printed.events(*LIFE) == ["started", *events] * 2


def test_continuing_a_thread_that_is_gone_is_a_not_found(printed):
    with pytest.raises(EmptyInputError):
        track(agent(InMemorySaver())).invoke(None, thread("continued"))
    with contextlib.suppress(EmptyInputError):
        track(agent(InMemorySaver())).invoke(Command(resume=True), thread("approved"))
    assert [line["run"] for line in printed.lines("not_found")] == ["continued", "approved"]
    assert printed.lines("resumed") == []


def test_a_drained_graph_is_left_open(printed):
    control = RunControl()
    with pytest.raises(GraphDrained):
        track(agent(InMemorySaver(), sending=control.request_drain)).invoke(ASK, thread(), control=control)
    assert printed.events(*LIFE) == ["started"]
    assert printed.lines()[-1] == {"restart_loss": "checkpoint", "run": "t-1", "step": 3, "scope": "session"}


@pytest.mark.parametrize("wrap", [track, lambda graph: graph], ids=["tracked", "plain"])
def test_a_subgraph_is_part_of_the_run(printed, wrap):
    graph = track(chain(("inner", wrap(agent(None, approval=True)))).compile(InMemorySaver()))
    graph.invoke(ASK, thread(), durability="sync")
    assert printed.events(*LIFE) == ["started", "paused"]
    assert {line["step"] for line in printed.lines("checkpoint")} == {0}
    graph.invoke(Command(resume=True), thread())
    assert printed.events(*LIFE, "effect")[2:] == ["resumed", "effect", "effect", "finished"]


def test_runs_and_graphs_on_other_threads_nest(printed):
    child = track(agent(InMemorySaver()))

    def delegate(state):
        child.invoke(ASK, thread("child"))
        with Run("by hand"):
            pass

    with Run("request"):
        for _ in track(chain(("delegate", delegate)).compile(InMemorySaver())).stream(ASK, thread()):
            Run("consumer").start()

    parents = {line["run"]: line.get("parent") for line in printed.lines("started")}
    assert parents == {"request": None, "t-1": "request", "child": "t-1", "by hand": "t-1", "consumer": "request"}
    assert [line["run"] for line in printed.lines() if "tool" in line or "tokens" in line] == ["child"] * 4


def test_concurrent_threads_do_not_mix(printed):
    graph, names = track(agent(InMemorySaver())), [f"t-{number}" for number in range(5)]
    asyncio.run(graph.abatch([ASK] * 5, [thread(name) for name in names]))
    for name in names:
        own = [line for line in printed.lines() if line["run"] == name]
        assert (len(own), sum(line.get("tokens", 0) for line in own)) == (14, 130)
        assert (own[0]["restart_loss"], own[-1]["restart_loss"]) == ("started", "finished")
        assert "parent" not in own[0]


def test_the_functional_api(printed):
    @task
    def double(number):
        return number * 2

    @entrypoint(checkpointer=InMemorySaver())
    def workflow(number):
        return double(number).result()

    assert track(workflow).invoke(2, thread()) == 4
    assert printed.events(*LIFE) == ["started", "finished"]


@pytest.mark.parametrize("call", ["graph.invoke(ASK, thread())", "asyncio.run(serve())"])
def test_a_graph_cut_by_sigterm_is_never_finished(call):
    code = f"""
        import asyncio, signal, sys, time
        from langchain_core.runnables import RunnableLambda
        from langgraph.checkpoint.memory import InMemorySaver
        from restart_loss_sdk.langgraph import track
        from tests.sdk.graphs import ASK, chain, thread

        def block(state):
            print("ready", file=sys.stderr, flush=True)
            while True:
                time.sleep(0.01)

        async def wait(state):
            print("ready", file=sys.stderr, flush=True)
            await asyncio.Event().wait()

        async def serve():
            task = asyncio.create_task(graph.ainvoke(ASK, thread()))
            asyncio.get_running_loop().add_signal_handler(signal.SIGTERM, task.cancel)
            await task

        signal.signal(signal.SIGTERM, lambda *_: sys.exit(0))
        graph = track(chain(("work", RunnableLambda(block, wait))).compile(InMemorySaver()))
        {call}
    """
    assert [event for event in events_of(output_until_signal(code, signal.SIGTERM)) if event in LIFE] == ["started"]
