"""A process that uses the SDK is killed, another follows it, and `replay` judges what the two printed."""

import signal

import pytest

from tests.programs import ROOT
from tests.replaying import load, replay
from tests.sdk.processes import application, output_until_signal

PRELUDE = """
import sqlite3, sys, threading
from langgraph.checkpoint.memory import InMemorySaver
from langgraph.checkpoint.sqlite import SqliteSaver
from opentelemetry.sdk.trace import TracerProvider
from restart_loss_sdk import Run, not_found
from restart_loss_sdk.langgraph import track
from restart_loss_sdk.otel import RunSpanProcessor
from tests.sdk.graphs import ASK, agent, thread

def on_disk():
    return SqliteSaver(sqlite3.connect(sys.argv[1], check_same_thread=False))

def tracked(saver, **options):
    return track(agent(saver, **options), harmless_tools=["lookup"])
"""

BEFORE = """
def stop_in_the_tool(name, saver):
    reached = threading.Event()
    graph = tracked(saver, sending=lambda: reached.set() or threading.Event().wait())
    threading.Thread(target=lambda: graph.invoke(ASK, thread(name), durability="sync")).start()
    reached.wait()

with Run("done"):
    pass
for name in ("polled", "silent", "tree", "saved", "again"):
    run = Run(name, effects_reported=name != "silent").start()
    run.step(tokens=10)
    if name == "saved":
        run.checkpoint()
    run.step(tokens=20)
    run.effect("charge", idempotency_key=name)
Run("branch", parent="tree").start().effect("send_email")

stop_in_the_tool("graph in memory", InMemorySaver())
stop_in_the_tool("graph left", on_disk())
stop_in_the_tool("graph continued", on_disk())
tracked(on_disk(), approval=True).invoke(ASK, thread("paused on disk"))
tracked(InMemorySaver(), approval=True).invoke(ASK, thread("paused in memory"))

provider = TracerProvider()
provider.add_span_processor(RunSpanProcessor())
span = provider.get_tracer("test").start_as_current_span
with span("invoke_agent", attributes={"gen_ai.conversation.id": "traced"}), span("execute_tool refund"):
    print("ready", file=sys.stderr, flush=True)
    threading.Event().wait()
"""

AFTER = """
not_found("polled")
with Run("saved", resumed=True) as run:
    run.step(2)
with Run("again"):
    pass
tracked(on_disk()).invoke(None, thread("graph continued"))
try:
    tracked(InMemorySaver()).invoke(None, thread("paused in memory"))
except Exception:
    pass
"""


def around_a_rollout(before, after):
    """A recorded rollout, whose old and new pod print these lines instead of their own."""
    unused = [before, after]
    pods = set()
    for record in load(ROOT / "tests/recordings/incidents/four-outcomes.jsonl.gz"):
        if record["resource"] != "log":
            yield record
        elif record["uid"] not in pods:
            pods.add(record["uid"])
            second = record["line"].partition(".")[0]
            for number, line in enumerate(unused.pop(0)):
                yield {**record, "line": f"{second}.{500_000 + number}000Z {line}"}


@pytest.fixture(scope="module")
def verdicts(tmp_path_factory):
    database = tmp_path_factory.mktemp("sdk") / "checkpoints.db"
    before = output_until_signal(PRELUDE + BEFORE, signal.SIGKILL, database)
    with application(PRELUDE + AFTER, database) as process:
        after, errors = process.communicate()
    assert not errors
    return {run["id"]: run for run in replay(around_a_rollout(before, after.splitlines()))["runs"]}


def test_what_the_rollout_did_to_each_run(verdicts):
    summary = {name: (run["outcome"], run["certainty"], run["replay"], run["tools"]) for name, run in verdicts.items()}
    assert summary == {
        "polled": ("lost", "confirmed", "safe", ["charge"]),
        "silent": ("lost", "inferred", "unknown", ["charge"]),
        "tree": ("lost", "inferred", "unsafe", ["charge", "send_email"]),
        "saved": ("resumed", None, "safe", ["charge"]),
        "again": ("redone", None, "safe", ["charge"]),
        "graph in memory": ("lost", "inferred", "unsafe", ["send_email"]),
        "graph left": ("stranded", None, "unsafe", ["send_email"]),
        "graph continued": ("redone", None, "unsafe", ["send_email"]),
        "paused in memory": ("lost", "confirmed", "unknown", None),
        "traced": ("lost", "inferred", "unsafe", ["refund"]),
    }
    assert verdicts["tree"]["children"] == ["branch"]
    assert verdicts["graph continued"]["repeated_tools"] == ["send_email"]
    work = {name: (run["work_lost"]["steps"], run["work_lost"]["tokens"]) for name, run in verdicts.items()}
    assert (work["silent"], work["saved"], work["graph in memory"]) == ((2, 30), (1, 20), (2, 100))
