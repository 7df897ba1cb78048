"""`restart-loss demo`: serves the page and the metrics of a recording, with no cluster."""

import sys
from pathlib import Path
from typing import Annotated

from typer import Argument, Option

from restart_loss.cli.options import ApiAddress, Config


def demo(
    file: Annotated[
        Path | None, Argument(metavar="FILE", help="A recording from `run --record`; by default a bundled one.")
    ] = None,
    metrics_address: Annotated[
        str | None, Option(metavar="HOST:PORT", help="Where to serve /metrics. [default: 127.0.0.1:10097]")
    ] = None,
    api_address: ApiAddress = None,
    config: Config = None,
) -> None:
    """Show a lost job, with no cluster needed.

    It judges a recording, and then serves the incident page, the API and the metrics until you press Ctrl-C.
    """
    from restart_loss.config.load import load_settings
    from restart_loss.outputs.formatting import plain
    from restart_loss.recording import read_recording
    from restart_loss.service.demo import as_recent, run_demo

    def warn(text: str) -> None:
        print(f"restart-loss: {plain(text)}", file=sys.stderr)

    settings = load_settings(config, metrics_address=metrics_address or "127.0.0.1:10097", api_address=api_address)
    if file:
        run_demo(read_recording(file, warn), f"The recording {plain(file)}:", settings, sys.stdout)
    else:
        records = as_recent(list(read_recording(Path(__file__).with_name("demo.jsonl.gz"), warn)))
        title = "A real recording of the example service, rolled while it was working on a job:"
        run_demo(records, title, settings, sys.stdout)
