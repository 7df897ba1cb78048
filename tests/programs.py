"""Finds the programs that some tests need. Without one they skip, except in CI, where they fail."""

import os
import shutil
import time
from pathlib import Path

import pytest

ROOT = Path(__file__).parent.parent
OUTSIDE_PATH = ["/usr/sbin", *map(str, sorted(Path("/usr/lib/postgresql").glob("*/bin"), reverse=True))]


def require(*names):
    """The path of the first of these programs that is installed."""
    for name in names:
        if found := shutil.which(name) or shutil.which(name, path=os.pathsep.join(OUTSIDE_PATH)):
            return found
    (pytest.fail if os.environ.get("CI") else pytest.skip)(f"{names[0]} is not installed")
    return None


def wait_for(condition, what, timeout=60, every=0.1):
    """Polls until the condition gives something true, and returns that."""
    deadline = time.monotonic() + timeout
    while not (result := condition()):
        assert time.monotonic() < deadline, f"timed out waiting for {what}"
        time.sleep(every)
    return result
