"""`restart-loss sidecar`: starts the exporter inside an application's pod."""

from functools import partial
from typing import NoReturn

import typer

from restart_loss.cli.options import ApiAddress, Config, Ledger, MetricsAddress
from restart_loss.errors import UserError


def sidecar(
    config: Config = None, ledger: Ledger = None, metrics_address: MetricsAddress = None, api_address: ApiAddress = None
) -> None:
    """Start the exporter as a sidecar, which watches its own workload.

    This is the command of the container that `restart-loss inject` adds.
    """
    from restart_loss.config.load import load_settings
    from restart_loss.service.sidecar.main import run_sidecar

    load = partial(load_settings, config, ledger=ledger, metrics_address=metrics_address, api_address=api_address)
    run_sidecar(load, metrics_address)


def run_whatever_the_flags(arguments: list[str]) -> None:
    """A sidecar that exits over a wrong flag would keep its application's pod from becoming Ready."""
    app = typer.Typer(add_completion=False, pretty_exceptions_enable=False)
    app.command()(sidecar)
    try:
        app(arguments, prog_name="restart-loss sidecar", standalone_mode=False)
    except Exception as error:
        from restart_loss.service.sidecar.main import run_sidecar

        # An extra argument is not shown, as it may be a URL with a password.
        cause = getattr(error, "format_message", error.__repr__)().partition(" (")[0].rstrip(".")

        def refuse() -> NoReturn:
            raise UserError(f"bad arguments ({cause}): `restart-loss sidecar --help` lists the flags")

        run_sidecar(refuse, None)
