"""Why a line that holds the marker `restart_loss` was not read as an event, and what to do about it."""

from typing import Literal

UnreadReason = Literal[
    "broken",
    "cut",
    "unknown_event",
    "no_id",
    "long_id",
    "bad_id",
    "bad_timestamp",
    "long_prefix",
    "callers_text",
    "source_code",
    "mention",
]

# The program did not print these as events, so no evidence is missing.
NOT_EVENTS: frozenset[UnreadReason] = frozenset({"callers_text", "source_code", "mention"})

EXPLANATIONS: dict[str, str] = {
    "broken": "its fields break off or are mixed with other output. Print each event as one line of JSON.",
    "cut": "it was cut short. Print less on the line, or raise `logs.max_line_bytes`.",
    "unknown_event": "it names no known event. Use one from docs/event-lines.md, such as `started` or `finished`.",
    "no_id": "its run id is missing or empty. Put the id in the field `run`.",
    "long_id": "its run id has more than 256 characters. Print a shorter one.",
    "bad_id": "its run id has a character that cannot be printed. Encode the id.",
    "bad_timestamp": "it came with no valid timestamp. Check the container runtime or the collector.",
    "long_prefix": "more than 300 characters of other text come before the event. Print it on a line of its own.",
    "callers_text": (
        "it looks like text from a caller, because it is inside a path, a header, a body or a quoted value. "
        "If the event is your own, print it on a line of its own."
    ),
    "source_code": "it looks like source code in a traceback. If the event is your own, print it on a line of its own.",
    "mention": "it mentions `restart_loss`, but not as a field. If it is meant as an event, see docs/event-lines.md.",
}
