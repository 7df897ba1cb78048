"""The marker of event lines, `restart_loss`, and how a line that is cut keeps a sign of it."""

import re

# What buffers are searched for. The other spellings are rare.
WORD = "estart_loss"
NEEDLE = WORD.encode()
RARE_NEEDLES = (b"ESTART_LOSS", b"estartLoss", b"estart_Loss")

# A whole word, so no metric's name, no `restart_loss_sdk` and no part of a module's name or a file's path.
_WORD = r"(?i:restart_?loss)(?![\w/-]|\.\w)"
MARKER = re.compile(rf"(?:(?<!\w)|(?<=\\[nt])|(?<=%[0-9A-F]{{2}})|(?<=\\x2[27])|(?<=\\u002[27])){_WORD}")

# A line that held the marker and was cut ends with this. If the marker was in the part that is gone, it follows: as
# a key, in the quotes that it had, or else behind a backslash, since it may have been inside a quoted text.
CUT = "\x18[cut]"
BARE_KEY = " restart_loss="
NO_KEY = "\\restart_loss;"
CONTEXT_BYTES = 32  # Enough to hold the marker and what decides whether it is a key.

_IN_BYTES = re.compile(rf"(?<![a-zA-Z_]){_WORD}(?=[\s\S]{{2}}|\n)".encode())
_KEY = re.compile(rf"""(?<!\\)(?:(["']){_WORD}\1|[ :.{{]{_WORD}) ?[:=]""".encode())
_BEGINNINGS = "|".join("restart_loss"[:length] for length in range(1, 12))
_UNFINISHED = re.compile(
    rf"""(?i)(?:(?<=\{{)["']|\\?["'](?=rest)|(?<!\w)(?=restart_))(?:{_BEGINNINGS})\r?\n\Z""".encode()
)


def is_in(data: bytes, start: int = 0, end: int | None = None) -> bool:
    """Whether it may be there, in any spelling."""
    return any(data.find(needle, start, end) >= 0 for needle in (NEEDLE, *RARE_NEEDLES))


def sign_of_marker(data: bytes, start: int, end: int) -> bytes:
    """What is left of `data[start:end]` when it is dropped. Dropping the result again gives the same."""
    if not is_in(data, start, end):
        return b""
    if key := _KEY.search(data, start, end):
        return CUT.encode() + (b"%srestart_loss%s=" % (key[1], key[1]) if key[1] else BARE_KEY.encode())
    return (CUT + NO_KEY).encode() if _IN_BYTES.search(data, start, end) else b""


def cut_line(data: bytes, start: int, newline: int, limit: int) -> bytes:
    """The first `limit` bytes of the line at `start`. If it held the marker, they end with a note of the cut."""
    end = start + limit
    # From just before the cut, so that a marker that the cut runs through counts as dropped.
    if sign := sign_of_marker(data, max(start, end - len("restart_loss") - 2), newline + 1):
        return data[start:end] + sign
    return data[start:end] + (CUT.encode() if sign_of_marker(data, start, end) else b"")


def completed(data: bytes) -> bytes:
    """Completes a marker in which the last line breaks off, as when a process is killed while it writes."""
    found = _UNFINISHED.search(data, max(len(data) - CONTEXT_BYTES, 0))
    return data[: found.start()] + f"{CUT}{BARE_KEY}\n".encode() if found else data
