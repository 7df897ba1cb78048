"""A LangGraph agent with a scripted model and the PostgreSQL checkpointer. It knows nothing of restart-loss."""

import os

import serving
from langchain_core.messages import AIMessage, ToolMessage
from langgraph.checkpoint.postgres import PostgresSaver
from langgraph.graph import START, MessagesState, StateGraph
from langgraph.prebuilt import ToolNode, tools_condition


def model(state):
    done = sum(isinstance(message, ToolMessage) for message in state["messages"])
    calls = [{"name": tool, "args": {}, "id": f"call-{done}"} for tool in serving.TOOLS[done : done + 1]]
    return {"messages": [AIMessage("" if calls else "All done.", tool_calls=calls)]}


def invoke(thread, given):
    graph.invoke(given, {"configurable": {"thread_id": thread}, "metadata": serving.POD}, durability="sync")


builder = StateGraph(MessagesState)
builder.add_node(model).add_node("tools", ToolNode([getattr(serving, tool) for tool in serving.TOOLS]))
builder.add_edge(START, "model").add_conditional_edges("model", tools_condition).add_edge("tools", "model")

with PostgresSaver.from_conn_string(os.environ["DATABASE_URL"]) as saver:
    graph = builder.compile(saver)
    serving.serve(lambda run: invoke(run, {"messages": [("user", "Handle order 42.")]}), lambda run: invoke(run, None))
