"""The tutorial's commands, as they are printed."""

import re

import pytest

from tests.cluster.manual import SECONDS, Reader, commands

PAGE = "docs/tutorial.md"


@pytest.mark.timeout(SECONDS + 60)
def test_the_tutorial_goes_from_a_page_to_the_fix(namespace, tmp_path):
    namespace.provide_volumes("restart-loss-ledger", "extractor-checkpoints")
    reader = Reader(namespace, tmp_path, "default")

    reader.run(commands(PAGE))

    reader.check_output(PAGE)
    assert re.search(r'"status":"(running|done)"}', reader.printed.rpartition(": safe")[2]), reader.printed
