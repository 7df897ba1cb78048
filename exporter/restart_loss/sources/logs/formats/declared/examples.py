"""Runs a format's example lines, for the tests and for `doctor`."""

from collections.abc import Iterator

from restart_loss.evidence import Death, RunEvent, Workload
from restart_loss.sources.logs.formats.declared.line_format import LineFormat
from restart_loss.sources.logs.formats.declared.stream import DeclaredFormats
from restart_loss.sources.logs.parsing.evidence_sink import LOG, EvidenceSink, ProcessState, ReaderState
from restart_loss.sources.logs.parsing.text import COLOUR
from restart_loss.sources.pod_index import PodIndex

_START = 1_772_547_665.0


def failed_examples(line_format: LineFormat) -> Iterator[str]:
    """Reads the examples in order, as one log, and describes each that does not mean what it says."""
    shared = ReaderState(PodIndex(), lambda reason, count: None)
    process = ProcessState(Workload("", "", ""), "", "", "", "")
    stream = DeclaredFormats(EvidenceSink(shared, process, LOG), [line_format])
    for number, example in enumerate(line_format.definition.examples, 1):
        data = f"{example.line}\n".encode(errors="replace")
        stream.look_for_programs(data)
        if any(word in data for word in stream.wanted):
            stream.take(COLOUR.sub("", example.line).strip(), _START + number / 1000)
        meaning = ", ".join(
            f"{each.kind} {each.run}" if isinstance(each, RunEvent) else "worker_died"
            for each in shared.take()
            if isinstance(each, RunEvent | Death)
        )
        if meaning != example.means:
            yield f"example {number} means {meaning or 'nothing'!r}, not {example.means or 'nothing'!r}"
    if line_format.definition.examples and not process.framework:
        yield "no example recognises the program"
