"""`restart-loss run`: starts the standalone exporter."""

from pathlib import Path
from typing import Annotated

from typer import Option

from restart_loss.cli.options import AllNamespaces, ApiAddress, Config, Ledger, MetricsAddress, Namespaces


def run(
    namespace: Namespaces = None,
    all_namespaces: AllNamespaces = False,
    config: Config = None,
    ledger: Ledger = None,
    metrics_address: MetricsAddress = None,
    api_address: ApiAddress = None,
    record: Annotated[
        Path | None,
        Option(metavar="FILE", help="Also append all input, with every log line, to this file for `replay`."),
    ] = None,
    protect: Annotated[
        bool,
        Option(
            "--protect", help="Mark busy pods so that autoscalers remove them last. A workload opts in by annotation."
        ),
    ] = False,
) -> None:
    """Start the standalone exporter, which watches whole namespaces.

    It judges each restart, and serves the metrics, the API and the incident page.
    """
    from restart_loss.config.load import load_settings
    from restart_loss.service.standalone import run_standalone

    run_standalone(
        load_settings(
            config,
            namespaces=namespace or None,
            all_namespaces=all_namespaces or None,
            ledger=ledger,
            metrics_address=metrics_address,
            api_address=api_address,
            record=record,
            protect=protect or None,
        )
    )
