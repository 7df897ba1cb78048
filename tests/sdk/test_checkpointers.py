"""The LangGraph integration on each real checkpointer, called with and without asyncio."""

import asyncio
import os
from contextlib import ExitStack, contextmanager
from uuid import uuid4

import pytest
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.types import Command

from restart_loss_sdk.langgraph import track
from tests.sdk.graphs import ASK, agent, thread
from tests.servers import HOST, postgres

LIFETIME = 3600


@pytest.fixture(scope="module")
def postgres_url():
    with postgres() as server:
        yield server.new_database()


@pytest.fixture(scope="module")
def dynamodb_url():
    with pytest.MonkeyPatch.context() as patch:
        for name in [name for name in os.environ if name.startswith("AWS_")]:
            patch.delenv(name)
        for name, value in {
            "AWS_ACCESS_KEY_ID": "testing",
            "AWS_SECRET_ACCESS_KEY": "testing",
            "AWS_DEFAULT_REGION": "us-east-1",
            "AWS_EC2_METADATA_DISABLED": "true",
            "AWS_CONFIG_FILE": os.devnull,
            "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
            "NO_PROXY": HOST,
            "no_proxy": HOST,
        }.items():
            patch.setenv(name, value)

        import boto3
        from moto.server import ThreadedMotoServer

        server = ThreadedMotoServer(ip_address=HOST, port=0, verbose=False)
        server.start()
        try:
            url = f"http://{HOST}:{server.get_host_and_port()[1]}"
            boto3.Session().client("dynamodb", endpoint_url=url).create_table(
                TableName="checkpoints",
                KeySchema=[{"AttributeName": "PK", "KeyType": "HASH"}, {"AttributeName": "SK", "KeyType": "RANGE"}],
                AttributeDefinitions=[{"AttributeName": name, "AttributeType": "S"} for name in ("PK", "SK")],
                BillingMode="PAY_PER_REQUEST",
            )
            yield url
        finally:
            server.stop()


class Setup:
    def __init__(self, store, saver, runner):
        self.store, self.saver, self._runner = store, saver, runner
        self.id = str(uuid4())
        self.config = thread(self.id)

    def invoke(self, graph, given, **options):
        if self._runner:
            return self._runner.run(graph.ainvoke(given, self.config, **options))
        return graph.invoke(given, self.config, **options)

    def latest(self):
        if self._runner:
            return self._runner.run(self.saver.aget_tuple(self.config))
        return self.saver.get_tuple(self.config)


@contextmanager
def postgres_saver(url, runner):
    from langgraph.checkpoint.postgres import PostgresSaver
    from langgraph.checkpoint.postgres.aio import AsyncPostgresSaver

    with PostgresSaver.from_conn_string(url) as saver:
        saver.setup()
        if not runner:
            yield saver
            return
    opened = AsyncPostgresSaver.from_conn_string(url)
    yield runner.run(opened.__aenter__())
    runner.run(opened.__aexit__(None, None, None))


@pytest.fixture(
    params=[f"{store} {mode}" for store in ("memory", "postgres", "dynamodb") for mode in ("sync", "async")]
)
def setup(request):
    store, mode = request.param.split()
    with ExitStack() as stack:
        runner = stack.enter_context(asyncio.Runner()) if mode == "async" else None
        if store == "memory":
            saver = InMemorySaver()
        elif store == "postgres":
            saver = stack.enter_context(postgres_saver(request.getfixturevalue("postgres_url"), runner))
        else:
            url = request.getfixturevalue("dynamodb_url")
            from langgraph_checkpoint_aws import DynamoDBSaver

            saver = DynamoDBSaver("checkpoints", endpoint_url=url, ttl_seconds=LIFETIME)
        yield Setup(store, saver, runner)


def test_a_whole_run(setup, printed):
    last_before_the_tool = []
    graph = agent(setup.saver, sending=lambda: last_before_the_tool.append(printed.lines()[-1]))
    result = setup.invoke(track(graph, harmless_tools=["lookup"]), ASK, durability="sync")

    assert len(result["messages"]) == 5
    assert last_before_the_tool == [{"restart_loss": "effect", "run": setup.id, "tool": "send_email"}]
    assert printed.lines()[0] == {"restart_loss": "started", "run": setup.id, "workflow": "support"}
    assert [(line["restart_loss"], line.get("step"), line.get("tokens")) for line in printed.lines()[1:]] == [
        *[("checkpoint", 0, None)] * 2,
        *[("step", 1, 100), ("checkpoint", 1, None), ("step", 2, None), ("checkpoint", 2, None)],
        *[("effect", None, None), ("step", 3, None), ("checkpoint", 3, None)],
        *[("step", 4, 30), ("checkpoint", 4, None), ("finished", None, None)],
    ]
    assert setup.latest().metadata["step"] == 4

    checkpoints = printed.lines("checkpoint")
    assert {line["scope"] for line in checkpoints} == {"session" if setup.store == "memory" else "persistent"}
    if setup.store == "dynamodb":
        items = setup.saver.client.scan(TableName="checkpoints")["Items"]
        stored = max(int(item["ttl"]["N"]) for item in items if setup.id in item["PK"]["S"])
        assert checkpoints[-1]["ttl"] == pytest.approx(stored, abs=LIFETIME / 60)
    else:
        assert not any("ttl" in line for line in checkpoints)


def test_an_interrupt_pauses_and_a_command_resumes(setup, printed):
    setup.invoke(track(agent(setup.saver, approval=True)), ASK)
    assert printed.events("started", "effect", "paused", "finished") == ["started", "paused"]
    assert printed.events()[-1] == "paused"

    printed.clear()
    setup.invoke(track(agent(setup.saver, approval=True)), Command(resume=True))
    assert printed.events()[0] == "resumed"
    assert printed.events("started", "effect", "paused", "finished") == ["effect", "effect", "finished"]
    assert [line["step"] for line in printed.lines("step")] == [2, 3, 4]


def test_a_checkpoint_that_was_not_saved_is_not_announced(setup, printed, monkeypatch):
    put, aput = setup.saver.put, setup.saver.aput

    def refuse(metadata):
        if metadata["step"] >= 2:
            raise ConnectionError

    def failing(config, checkpoint, metadata, versions):
        refuse(metadata)
        return put(config, checkpoint, metadata, versions)

    async def afailing(config, checkpoint, metadata, versions):
        refuse(metadata)
        return await aput(config, checkpoint, metadata, versions)

    monkeypatch.setattr(setup.saver, "put", failing)
    monkeypatch.setattr(setup.saver, "aput", afailing)
    with pytest.raises(ConnectionError):
        setup.invoke(track(agent(setup.saver)), ASK)
    assert printed.lines("checkpoint")[-1]["step"] == setup.latest().metadata["step"] == 1
    assert printed.lines()[-1] == {"restart_loss": "finished", "run": setup.id, "error": "ConnectionError"}
