"""The manual's commands print what it shows. console.py says how to write them."""

import pytest

from tests.docs.console import matches, run_examples
from tests.docs.pages import PAGES, name_of

EVERY_FEATURE = """
<!-- file: note.txt -->
```text
saved
```

```console
$ cat note.txt - <<'EOF'
$ not a command
EOF
saved
...
$ export WORD=kept
$ echo $WORD |
  tr a-z \\
  A-Z; exit 3
KEPT
$ echo $?
3
```

<!-- demo: tests/recordings/incidents/job-vanishes-on-scale-down.jsonl.gz -->

1. In a list:

   ```console
   $ restart-loss report --format csv
   ...
   ...job_abc123...
   $ curl -s -o /dev/null -w '%{http_code} %{url}' localhost:10097/metrics
   200 ...127.0.0.1:10097/metrics
   ```
"""


@pytest.mark.parametrize("page", [page for page in PAGES if "```console" in page.read_text()], ids=name_of)
def test_commands_print_what_the_page_shows(page, tmp_path):
    run_examples(page.read_text(), tmp_path)


def test_every_feature_of_the_runner(tmp_path):
    run_examples(EVERY_FEATURE, tmp_path)


@pytest.mark.parametrize("block", ["$ echo a\nb", "$ echo a", "$ false", "$ ls missing\n...", "echo a"])
def test_a_wrong_example_fails(block, tmp_path):
    with pytest.raises(AssertionError):
        run_examples(f"```console\n{block}\n```\n", tmp_path)


def test_dots_stand_for_lines_or_for_text_within_one():
    assert matches("a\n...\nd", "a\nb\nc\nd")
    assert matches("a\n...\nd", "a\nd")
    assert matches("at ... UTC", "at 14:21 UTC")
    assert not matches("a...d", "a\nd")
    assert not matches("a\n...\nd", "a\nd\ne")
