"""Turns the short ways to write settings, such as `logs.routes: /a/{id}`, into the sections and lists of the model."""

from collections.abc import Callable
from typing import Any, get_args, get_origin

from pydantic import BaseModel

from restart_loss.errors import UserError


def section_of(annotation: Any) -> type[BaseModel] | None:
    """The section that a setting holds, alone or in a list."""
    inner = (annotation, *get_args(annotation))
    return next((each for each in inner if isinstance(each, type) and issubclass(each, BaseModel)), None)


class Layer:
    """One origin of settings. `read_text` is applied to each of its values, and may raise ValueError."""

    def __init__(self, origin: str, read_text: Callable[[str], str]) -> None:
        self._origin = origin
        self._read_text = read_text

    def in_full(self, model: type[BaseModel], values: dict[str, Any], prefix: str = "") -> dict[str, Any]:
        fields = model.model_fields
        return {
            key: self._value(fields[key].annotation, value, prefix + key) if key in fields else value
            for key, value in self._nested(model, values, prefix).items()
        }

    def _nested(self, model: type[BaseModel], values: dict[str, Any], prefix: str) -> dict[str, Any]:
        sections = {name for name, field in model.model_fields.items() if section_of(field.annotation)}
        dotted = [key for key in values if "." in key and key.partition(".")[0] in sections]
        nested = {key: value for key, value in values.items() if key not in dotted}
        for key in dotted:
            name, _, rest = key.partition(".")
            section = nested.get(name, {})
            if not isinstance(section, dict) or rest in section:
                raise UserError(f"bad setting {prefix}{key[:100]} in {self._origin}: it is also given under {name}")
            nested[name] = section | {rest: values[key]}
        return nested

    def _value(self, annotation: Any, value: Any, name: str) -> Any:
        if get_origin(annotation) is tuple:
            item_type = get_args(annotation)[0]
            if item_type is str and isinstance(value, str):
                return [item.strip() for item in self._value(str, value, name).split(",") if item.strip()]
            items = value if isinstance(value, list) else [value] if value else []
            return [self._value(item_type, item, f"{name}.{index}") for index, item in enumerate(items)]
        if isinstance(value, dict):
            # Patterns and formats are no sections, so a `${` in their text stays.
            return self.in_full(section, value, f"{name}.") if (section := section_of(annotation)) else value
        try:
            return self._read_text(value) if isinstance(value, str) else value
        except ValueError as error:
            raise UserError(f"bad setting {name} in {self._origin}: {error}") from None
