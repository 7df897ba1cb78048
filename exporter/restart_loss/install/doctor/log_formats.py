"""Checks users' log formats, and shows how often each format and pattern has matched."""

from collections.abc import Iterable, Iterator

from restart_loss.config.logs import LogSettings
from restart_loss.errors import UserError
from restart_loss.install.doctor.check_result import CheckResult
from restart_loss.outputs.models import LogMatches
from restart_loss.sources.logs.formats.declared.catalogue import users_format
from restart_loss.sources.logs.formats.declared.collector_filter import clause
from restart_loss.sources.logs.formats.declared.examples import failed_examples

_IF_NEVER = {
    "format": "check that the log has one of the lines marked `recognises`",
    "pattern": "compare it with the log's new lines, since earlier ones are not read again. Timestamps from the "
    "kubelet and colours are removed before matching",
}


def check_format_files(settings: LogSettings) -> Iterator[CheckResult]:
    for number, entry in enumerate(settings.formats, 1):
        try:
            line_format = users_format(entry)
        except UserError as error:
            subject = entry if isinstance(entry, str) else f"number {number}"
            yield CheckResult("fault", "format", subject, f"it is ignored: {error}")
            continue
        problems = list(failed_examples(line_format))
        yield from (CheckResult("fault", "format", line_format.name, problem) for problem in problems)
        if not problems:
            advice = f"it is valid. If logs come from the collector, add to its filter: {clause(line_format)}"
            yield CheckResult("ok", "format", line_format.name, advice)


def check_matches(matches: Iterable[LogMatches]) -> Iterator[CheckResult]:
    """A shipped format is listed only once it has matched, since most are for programs that are not here."""
    for each in matches:
        kind, name, lines = each["kind"], each["name"], each["lines"]
        if lines:
            yield CheckResult("ok", kind, name, f"it has matched {lines:,} line{'s' if lines > 1 else ''}")
        else:
            yield CheckResult("warning", kind, name, f"it has never matched. If it should have, {_IF_NEVER[kind]}")
