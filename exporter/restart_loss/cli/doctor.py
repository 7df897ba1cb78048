"""`restart-loss doctor`: runs the installation checks and prints their results."""

import json
import logging
from collections import Counter
from functools import partial
from typing import Annotated

import typer

from restart_loss.cli.options import AllNamespaces, AsJson, Config, Ledger, Namespaces
from restart_loss.outputs.terminal import plain


def doctor(
    namespace: Namespaces = None,
    all_namespaces: AllNamespaces = False,
    config: Config = None,
    ledger: Ledger = None,
    api_address: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="Ask the exporter at this address what it sees.")
    ] = None,
    as_json: AsJson = False,
) -> None:
    """Check the installation, and say what can be seen of each workload.

    It prints one line for each check, with the fix for each fault. It changes nothing, and exits with 1 on a fault.
    """
    from restart_loss.config.load import load_settings
    from restart_loss.install.doctor.all_checks import run_checks

    logging.disable(logging.WARNING)  # The check results report the same problems.
    scope = {"namespaces": namespace or None, "all_namespaces": all_namespaces or None}
    load = partial(load_settings, config, ledger=ledger, api_address=api_address, **scope)
    results = []
    for result in run_checks(load, scope_is_given=any(scope.values()) and not api_address):
        results.append(result)
        if not as_json:
            about = f"{result.check} {result.subject}".rstrip()
            status = "FAULT" if result.status == "fault" else result.status
            print(plain(f"{status:8} {about}: {result.text}"), flush=True)
            for line in result.details:
                print(f"{'':8} {plain(line)}", flush=True)
    counts = Counter(result.status for result in results)
    if as_json:
        print(json.dumps({"findings": [result._asdict() for result in results]}, indent=2))
    else:
        print(f"Faults: {counts['fault']}. Warnings: {counts['warning']}.")
    raise typer.Exit(1 if counts["fault"] else 0)
