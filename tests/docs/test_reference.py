"""The reference pages name what the code has."""

import re

from restart_loss.config.load import setting_names
from tests.programs import ROOT


def test_every_setting_is_listed():
    listed = set(re.findall(r"^\| `([\w.]+)` \|", (ROOT / "docs/settings.md").read_text(), re.MULTILINE))
    names = {name for name in setting_names() if not name.startswith("stores.")}
    sections = {name.partition(".")[0] for name in names if "." in name}
    assert listed == names - sections
