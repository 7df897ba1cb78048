"""The `restart-loss` command. Each subcommand imports what it needs only when it runs."""

import sys
from importlib.metadata import version
from typing import Annotated

import typer

from restart_loss.cli import audit, demo, doctor, explain, gate, inject, replay, report, run, sidecar, store
from restart_loss.errors import UserError
from restart_loss.outputs.terminal import plain

app = typer.Typer(add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None)
for command in (
    demo.demo,
    run.run,
    sidecar.sidecar,
    inject.inject,
    doctor.doctor,
    audit.audit,
    report.report,
    explain.explain,
    gate.gate,
    replay.replay,
    store.store,
):
    app.command(short_help=(command.__doc__ or "").partition("\n")[0])(command)  # The default is cut to one line.


def _print_version(asked: bool) -> None:
    if asked:
        print(f"restart-loss {version('restart-loss')}")
        raise typer.Exit


@app.callback()
def _about(
    _: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Says which runs a Kubernetes restart destroyed, why, and whether they are safe to run again.

    A run is a job, a task or a session. To see an example with no cluster, start with `restart-loss demo`.
    """


def main() -> None:
    try:
        app(prog_name="restart-loss")
    except UserError as error:
        print(f"restart-loss: {plain(error)}", file=sys.stderr)
        sys.exit(2)
