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
    api_address: Annotated[str | None, typer.Option(metavar="HOST:PORT", help="Ask the exporter there.")] = None,
    as_json: AsJson = False,
) -> None:
    """Check permissions, the ledger, stores and each workload's evidence. Exits with 1 on a fault."""
    from restart_loss.config.load import load_settings
    from restart_loss.install.doctor.checkup import checkup

    logging.disable(logging.WARNING)  # The findings say the same.
    scope = {"namespaces": namespace or None, "all_namespaces": all_namespaces or None}
    load = partial(load_settings, config, ledger=ledger, api_address=api_address, **scope)
    findings = []
    for finding in checkup(load, scope_is_given=any(scope.values()) and not api_address):
        findings.append(finding)
        if not as_json:
            about = f"{finding.check} {finding.subject}".rstrip()
            status = "FAULT" if finding.status == "fault" else finding.status
            print(plain(f"{status:8} {about}: {finding.text}"), flush=True)
    counts = Counter(finding.status for finding in findings)
    if as_json:
        print(json.dumps({"findings": [finding._asdict() for finding in findings]}, indent=2))
    else:
        print(f"Faults: {counts['fault']}. Warnings: {counts['warning']}.")
    raise typer.Exit(1 if counts["fault"] else 0)
