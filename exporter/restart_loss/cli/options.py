"""Flags that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

Config = Annotated[
    Path | None, Option("--config", metavar="FILE", help="A YAML file of settings (see docs/settings.md).")
]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Namespaces = Annotated[
    list[str] | None,
    Option(
        "--namespace", "-n", metavar="NS", help="A namespace to watch; may be repeated. By default the current one."
    ),
]
AllNamespaces = Annotated[bool, Option("--all-namespaces", "-A", help="Watch every namespace.")]
Ledger = Annotated[
    str | None,
    Option(
        "--ledger",
        metavar="URL",
        help="The SQLite or PostgreSQL database that keeps verdicts. [default: sqlite:///restart-loss.db]",
    ),
]
MetricsAddress = Annotated[
    str | None, Option("--metrics-address", metavar="HOST:PORT", help="Where to serve /metrics. [default: :10097]")
]
ApiAddress = Annotated[
    str | None,
    Option(
        "--api-address",
        metavar="HOST:PORT",
        help="Where to serve the API and the incident page. [default: 127.0.0.1:10098]",
    ),
]
