"""Says what is wrong with a value, without pydantic's words for Python's types."""

from pydantic_core import ErrorDetails

_BY_TYPE = {
    **dict.fromkeys(("bool_parsing", "bool_type"), "write true or false"),
    **dict.fromkeys(("int_parsing", "int_type", "int_from_float"), "write a whole number"),
    **dict.fromkeys(("float_parsing", "float_type", "finite_number"), "write a number"),
    **dict.fromkeys(("model_type", "dict_type"), "write `name: value` lines under it"),
    "string_type": "write one value, not a list or a section",
    "tuple_type": "write a list",
    "literal_error": "write {expected}",
    "greater_than": "it must be more than {gt:,.10g}",
    "greater_than_equal": "it must be at least {ge:,.10g}",
    "less_than_equal": "it must be at most {le:,.10g}",
    "too_long": "list at most {max_length:,}",
    "string_too_long": "write at most {max_length:,} characters",
    "missing": "it is missing",
    "extra_forbidden": "there is no such key",
}


def in_plain_words(problem: ErrorDetails) -> str:
    if text := _BY_TYPE.get(problem["type"]):
        return text.format_map(problem.get("ctx", {}))
    text = problem["msg"].removeprefix("Value error, ")
    return text[0].lower() + text[1:]
