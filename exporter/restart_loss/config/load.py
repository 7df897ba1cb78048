"""Merges the settings from the file, the environment and the flags, and reports a mistake in one line."""

import os
import re
from collections.abc import Iterator, Mapping
from difflib import get_close_matches
from pathlib import Path
from typing import Any, get_origin

from pydantic import BaseModel, ValidationError
from pydantic.fields import FieldInfo
from pydantic_settings import BaseSettings, EnvSettingsSource, SettingsConfigDict, SettingsError

from restart_loss.config import Settings
from restart_loss.config.file import read_settings_file
from restart_loss.config.placeholders import expanded, literal
from restart_loss.config.problems import in_plain_words
from restart_loss.config.shorthand import Layer, section_of
from restart_loss.errors import UserError

PREFIX = "RESTART_LOSS_"
CONFIG_VARIABLE = PREFIX + "CONFIG"
SDK_VARIABLE = PREFIX + "SHUTDOWN_SECONDS"  # An application may share its variables with the sidecar.
# Kubernetes sets these in every pod for a Service whose name begins with restart-loss.
_SERVICE_LINK = re.compile(r"_SERVICE_(HOST|PORT)|_PORT($|_\d+_)")


class _Environment(Settings, BaseSettings):
    model_config = SettingsConfigDict(env_prefix=PREFIX, env_nested_delimiter="__", env_ignore_empty=True)


class _Variables(EnvSettingsSource):
    def decode_complex_value(self, field_name: str, field: FieldInfo, value: Any) -> Any:
        """A list may also be written with commas, or as its one JSON object."""
        if get_origin(field.annotation) is tuple and not value.lstrip().startswith("["):
            if value.lstrip().startswith("{"):
                return [super().decode_complex_value(field_name, field, value)]
            return [item.strip() for item in value.split(",") if item.strip()]
        return super().decode_complex_value(field_name, field, value)


def load_settings(config: Path | None = None, **flags: Any) -> Settings:
    """A flag that is None was not given."""
    if config is None and os.environ.get(CONFIG_VARIABLE):
        config = Path(os.environ[CONFIG_VARIABLE])
    from_file = read_settings_file(config) if config else {}
    layers = [
        (str(config), Layer(str(config), expanded).in_full(Settings, from_file)),
        ("the environment", Layer("the environment", literal).in_full(Settings, _from_environment(from_file))),
        ("the flags", {name: value for name, value in flags.items() if value is not None}),
    ]
    values: dict[str, Any] = {}
    for _, layer in layers:
        # Naming namespaces overrides an `all_namespaces` from a layer of lower precedence.
        narrowed = {"all_namespaces": False} if layer.get("namespaces") else {}
        values = _overlaid(values | narrowed, layer)
    if isinstance(values.get("log_level"), str):
        level = values["log_level"].lower()
        values["log_level"] = "warning" if level == "warn" else level
    try:
        return Settings.model_validate(values)
    except ValidationError as error:
        problem = error.errors(include_input=False)[0]
        where = problem["loc"]
        origin = next((name for name, layer in reversed(layers) if _holds(layer, where)), "the settings")
        name = ".".join(map(str, where))
        if problem["type"] == "extra_forbidden":
            raise UserError(
                f"unknown setting {name!r} in {origin}: {_suggestion(name, list(setting_names()))}"
            ) from None
        if problem["type"] == "missing":
            raise UserError(f"the setting {name} is missing: set it too") from None
        raise UserError(f"bad setting {name} in {origin}: {in_plain_words(problem)}") from None


def setting_names(model: type[BaseModel] = Settings) -> Iterator[str]:
    """The name of every setting. Nested ones are dotted, as in `logs.routes`."""
    for name, field in model.model_fields.items():
        yield name
        if section := section_of(field.annotation):
            yield from (f"{name}.{below}" for below in setting_names(section))


def _from_environment(from_file: dict[str, Any]) -> dict[str, Any]:
    referred_to = re.findall(rf"{PREFIX}\w+", f"{from_file} {os.environ.get(PREFIX + 'STORES')}")
    known = [CONFIG_VARIABLE, *(PREFIX + name.upper().replace(".", "__") for name in setting_names())]
    for name in os.environ:
        if (
            name.startswith(PREFIX)
            and name not in {*known, *referred_to, SDK_VARIABLE}
            and not _SERVICE_LINK.search(name)
        ):
            raise UserError(f"unknown setting {name} in the environment: {_suggestion(name, known)}")
    try:
        return _Variables(_Environment)()
    except SettingsError as error:
        field = str(error).partition('"')[2].partition('"')[0]
        raise UserError(f"bad setting {PREFIX}{field.upper()} in the environment: write it as JSON") from None


def _suggestion(name: str, known: list[str]) -> str:
    close = get_close_matches(re.sub(r"\.\d+", "", name), known, n=1)
    return f"did you mean {close[0]}?" if close else "remove it, or look its name up in docs/settings.md"


def _overlaid(base: Mapping[str, Any], override: Mapping[str, Any]) -> dict[str, Any]:
    result = dict(base)
    for key, value in override.items():
        both_sections = isinstance(value, dict) and isinstance(result.get(key), dict)
        result[key] = _overlaid(result[key], value) if both_sections else value
    return result


def _holds(layer: Any, path: tuple[int | str, ...]) -> bool:
    if not path or not isinstance(layer, dict):
        return True
    return path[0] in layer and _holds(layer[path[0]], path[1:])
