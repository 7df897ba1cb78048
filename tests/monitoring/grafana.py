"""Reads the dashboards' JSON, and fills in a query's variables as Grafana does."""

import json
import re

from tests.programs import ROOT

BOARDS = {
    path.stem.removeprefix("restart-loss-"): json.loads(path.read_text())
    for path in sorted((ROOT / "dashboards").glob("*.json"))
}
BUILT_IN = {"__interval": "1m", "__rate_interval": "1m", "__range": "10800s"}


def panels(board):
    return [panel for panel in board["panels"] if panel["type"] != "row"]


def variables(board):
    return {variable["name"]: variable for variable in board["templating"]["list"]}


def annotations(board):
    return board["annotations"].get("list", [])


def label_values(variable):
    """The selector and the label of a variable's query."""
    return re.fullmatch(r"label_values\((.+), (\w+)\)", variable["query"]).groups()


def filled(board, query, **chosen):
    """A variable that is not chosen stands at All."""
    values = BUILT_IN | {name: variable.get("allValue") for name, variable in variables(board).items()} | chosen
    return re.sub(r"\$(\w+)", lambda found: values[found[1]], query)


def query_of(board, title, ref="A", **chosen):
    (panel,) = (panel for panel in panels(BOARDS[board]) if panel["title"] == title)
    (target,) = (target for target in panel["targets"] if target["refId"] == ref)
    return filled(BOARDS[board], target["expr"], **chosen)


def every_query(board):
    """Each with the name of where it is used."""
    yield from ((panel["title"], target["expr"]) for panel in panels(board) for target in panel["targets"])
    yield from ((annotation["name"], annotation["expr"]) for annotation in annotations(board))
