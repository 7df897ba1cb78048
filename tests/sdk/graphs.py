"""A small agent with a scripted model: it thinks, waits for approval if asked to, sends an email and thinks again."""

from langchain_core.language_models.fake_chat_models import GenericFakeChatModel
from langchain_core.messages import AIMessage
from langchain_core.tools import tool
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode
from langgraph.types import interrupt

ASK = {"messages": [("user", "Tell the customer.")]}


def thread(name="t-1"):
    return {"configurable": {"thread_id": name}}


def chain(*nodes):
    builder = StateGraph(MessagesState).add_sequence(nodes)
    return builder.add_edge(START, nodes[0][0])


def model(tokens, *tools):
    calls = [{"name": name, "args": {"order": 7}, "id": name} for name in tools]
    usage = {"input_tokens": tokens - 1, "output_tokens": 1, "total_tokens": tokens}

    def think(state, config):
        scripted = GenericFakeChatModel(
            messages=iter([AIMessage("", tool_calls=calls, usage_metadata=usage)]), disable_streaming=True
        )
        return {"messages": [scripted.invoke(state["messages"], config)]}

    return think


def agent(checkpointer, *, sending=lambda: None, approval=False, **options):
    @tool
    def send_email(order: int) -> str:
        """Has a side effect."""
        sending()
        return "sent"

    @tool
    def lookup(order: int) -> str:
        """Has none."""
        return "found"

    def approve(state):
        if approval:
            interrupt("Send it?")

    nodes = [
        ("plan", model(100, "lookup", "send_email")),
        ("approve", approve),
        ("tools", ToolNode([lookup, send_email], handle_tool_errors=False)),
        ("answer", model(30)),
    ]
    return chain(*nodes).compile(checkpointer, name="support", **options)
