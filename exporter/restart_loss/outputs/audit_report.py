"""The audit as terminal text, as Markdown and as CSV."""

from collections import Counter
from collections.abc import Iterator

from restart_loss.outputs.csv_report import as_csv
from restart_loss.outputs.formatting import count, plain, run_time
from restart_loss.outputs.markdown import as_code, with_code
from restart_loss.outputs.models import Audit, AuditedWorkload
from restart_loss.outputs.terminal import columns, place_of

# New columns go at the end, since scripts may read by position.
_COLUMNS = (
    *("namespace", "workload", "workload_kind", "risk", "reasons", "fix", "command", "safe_against"),
    *("grace_seconds", "needed_grace_seconds", "run_seconds", "runs_exposed", "not_checked"),
)


def audit_table(audit: Audit) -> str:
    heads = "RISK", "WORKLOAD", "RUNS TAKE", "GRACE", "RUNS EXPOSED NOW"
    lines = [*columns([heads, *map(_row, audit["workloads"])]), ""] if audit["workloads"] else []
    for one in audit["workloads"]:
        lines += [f"{place_of(one)}: {one['risk']}", *(f"  {reason}" for reason in one["reasons"])]
        lines += [f"  Fix: {one['fix']}"] if one["fix"] else []
        lines += [f"    {one['command']}", ""] if one["command"] else [""]
    return "\n".join(map(plain, [*lines, _totals(audit), *_caveats(audit)]))


def audit_markdown(audit: Audit) -> str:
    lines = ["# What a restart would lose", "", _totals(audit), ""]
    for one in audit["workloads"]:
        lines += [f"## {as_code(place_of(one))}: {as_code(one['risk'])}", ""]
        lines += [*(f"- {with_code(reason)}" for reason in one["reasons"]), ""]
        lines += [f"**Fix:** {with_code(one['fix'])}", ""] if one["fix"] else []
        lines += [f"    {plain(one['command'])}", ""] if one["command"] else []
    if caveats := list(_caveats(audit)):
        lines += ["## What could not be seen", "", *(f"- {with_code(line)}" for line in caveats), ""]
    return "\n".join(lines)


def audit_csv(audit: Audit) -> str:
    rows = (
        {name: " | ".join(cell) if isinstance(cell, list) else cell for name, cell in one.items()}
        for one in audit["workloads"]
    )
    return as_csv(_COLUMNS, rows)


def _row(one: AuditedWorkload) -> tuple[str, ...]:
    run, grace, exposed = one["run_seconds"], one["grace_seconds"], one["runs_exposed"]
    return (
        one["risk"],
        place_of(one),
        "-" if run is None else run_time(run),
        "-" if grace is None else f"{grace} s",
        "-" if exposed is None else str(exposed),
    )


def _totals(audit: Audit) -> str:
    risks = Counter(one["risk"] for one in audit["workloads"])
    counts = ", ".join(f"{number} {risk}" for risk, number in risks.items())
    return count(len(audit["workloads"]), "workload") + (f": {counts}." if counts else ".")


def _caveats(audit: Audit) -> Iterator[str]:
    if not audit["watching"]:
        yield "The exporter is not watching yet, so this may be incomplete."
    elif not audit["workloads"]:
        yield "No such workload is watched here: check the name and the namespace."
    yield from audit["problems"]
    yield from dict.fromkeys(line for one in audit["workloads"] for line in one["not_checked"])
