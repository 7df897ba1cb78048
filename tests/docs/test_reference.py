"""The reference pages agree with the code. tests/monitoring/test_generated.py checks the one on metrics."""

import re
from functools import reduce

import pytest
from pydantic import SecretStr
from typer.main import get_command

from restart_loss.cli import app
from restart_loss.config import Settings
from restart_loss.config.load import setting_names
from restart_loss.install.doctor.annotation_rules import NAMES
from restart_loss.outputs.api.app import api_app
from tests.api.serving import read_model_of
from tests.judge.scene import Scene
from tests.programs import ROOT

SETTINGS, COMMANDS, API = ((ROOT / f"docs/{name}.md").read_text() for name in ("settings", "commands", "api"))


def section(page, heading):
    return page.partition(f"\n## {heading}\n")[2].partition("\n## ")[0]


def default_of(name):
    value = reduce(lambda within, part: getattr(within, part, None), name.split("."), Settings())
    value = value.get_secret_value() if isinstance(value, SecretStr) else value
    return "" if value in (None, ()) else str(value).lower()


def test_every_setting_is_listed_with_its_default():
    """A default that is told in words, such as "Learned", is none in the code."""
    listed = dict(re.findall(r"^\| `([\w.]+)` \|(?: `(.*?)`)?", SETTINGS, re.MULTILINE))
    names = {name for name in setting_names() if not name.startswith("stores.")}
    sections = {name.partition(".")[0] for name in names if "." in name}
    assert listed == {name: default_of(name) for name in names - sections}


def test_every_annotation_is_listed():
    assert set(re.findall(r"^\| `restart-loss/(.*?)`", SETTINGS, re.MULTILINE)) == set(NAMES)


@pytest.mark.parametrize("command", get_command(app).commands.values(), ids=lambda command: command.name)
def test_every_flag_is_listed_and_has_help(command):
    flags = {flag for parameter in command.params for flag in parameter.opts if flag.startswith("--")}
    assert set(re.findall(r"`(--[a-z-]+)", section(COMMANDS, f"`{command.name}`"))) == flags
    assert all(parameter.help for parameter in command.params)


def test_every_route_is_listed():
    paths = api_app(Settings(), read_model_of(Scene())).openapi()["paths"]
    listed = re.findall(r"^\| `(.*?)`", section(API, "Routes"), re.MULTILINE)
    assert {f"/api/v1/{route}" for route in listed} == set(paths)
