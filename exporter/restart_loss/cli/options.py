"""Flags that several commands take."""

from pathlib import Path
from typing import Annotated

from typer import Option

Config = Annotated[Path | None, Option("--config", metavar="FILE", help="A YAML file of settings.")]
AsJson = Annotated[bool, Option("--json", help="Print JSON.")]
Namespaces = Annotated[
    list[str] | None, Option("--namespace", "-n", metavar="NS", help="Watch this one; by default the context's.")
]
AllNamespaces = Annotated[bool, Option("--all-namespaces", "-A", help="Watch the whole cluster.")]
Ledger = Annotated[str | None, Option("--ledger", metavar="URL", help="[default: sqlite:///restart-loss.db]")]
MetricsAddress = Annotated[str | None, Option("--metrics-address", metavar="HOST:PORT", help="[default: :10097]")]
ApiAddress = Annotated[str | None, Option("--api-address", metavar="HOST:PORT", help="[default: 127.0.0.1:10098]")]
