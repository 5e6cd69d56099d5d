"""Turns pydantic's errors into problems at positions, in a user's words."""

from collections.abc import Iterator
from typing import Any, get_args, get_origin

from pydantic import BaseModel, ValidationError
from pydantic_core import ErrorDetails

from provisioner.spec.diagnostics import Position, Problem, closest, did_you_mean, quote
from provisioner.spec.document import Node
from provisioner.spec.models import Pool, Spec
from provisioner.spec.values import InvalidValueError

_EXPECTED = {
    "string_type": ("a single value", "Write one value; quote it if it starts with '[' or '{'."),
    "int_type": ("a whole number", "Write digits alone."),
    "int_parsing": ("a whole number", "Write digits alone, with no unit."),
    "float_parsing": ("a number", "Write digits alone, with no currency sign and no thousands separator."),
    "bool_type": ("true or false", "Write true or false."),
    "bool_parsing": ("true or false", "Write true or false."),
    "tuple_type": ("a list", "Start each item with '- ', or write [a, b]."),
    "dict_type": ("a map", "Write 'key: value' lines, indented under it, with a space after each colon."),
}
_EXPECTED["model_type"] = _EXPECTED["dict_type"]
_BOUNDS = {
    "greater_than_equal": "at least {ge}",
    "less_than_equal": "at most {le}",
    "too_short": "at least {min_length} entry",
    "too_long": "at most {max_length} entries",
}


def problems_from(failure: ValidationError, model: type[BaseModel], node: Node) -> list[Problem]:
    errors = failure.errors(include_url=False)
    # A misspelt required key is one mistake, and so is a list whose only item is wrong.
    misspelt = {
        (*error["loc"][:-1], closest(str(error["loc"][-1]), _keys_at(model, error["loc"][:-1])))
        for error in errors
        if error["type"] == "extra_forbidden"
    }
    parents = {error["loc"][:-1] for error in errors}
    return [
        _translate(error, model, node)
        for error in errors
        if not (error["type"] == "missing" and error["loc"] in misspelt)
        and not (error["type"] == "too_short" and error["loc"] in parents)
    ]


def _translate(error: ErrorDetails, model: type[BaseModel], node: Node) -> Problem:
    kind, context = error["type"], error.get("ctx", {})
    is_key = kind == "value_error" and error["loc"][-1:] == ("[key]",)
    path = error["loc"][:-1] if is_key else error["loc"]
    name = next((step for step in reversed(path) if isinstance(step, str)), "A pool")
    at = node.locate(path, key=is_key or kind == "extra_forbidden")

    if isinstance(cause := context.get("error"), InvalidValueError):
        return Problem("invalid-value", node.locate(path + cause.path, key=is_key), str(cause), cause.hint)
    if kind == "extra_forbidden":
        return unknown_key(model, path, at)
    if kind == "missing":
        about = _model_at(model, path[:-1]).model_fields[name].description
        return Problem(
            "missing-key", at, f"The key {name!r} is missing.", f"Add '{name}:'. {about or ''}".strip()
        )
    if kind in _BOUNDS:
        bound = _BOUNDS[kind].format(**context)
        return Problem("invalid-value", at, f"{name} takes {bound}.", f"Give it {bound}.")
    expected, hint = _EXPECTED.get(kind, ("another value", f"{error['msg']}."))
    return Problem("invalid-value", at, f"{name} must be {expected}, not {_describe(error['input'])}.", hint)


def unknown_key(model: type[BaseModel], path: tuple[str | int, ...], at: Position) -> Problem:
    return Problem("unknown-key", at, f"Unknown key {quote(str(path[-1]))}.", _unknown_key_hint(model, path))


def _describe(value: object) -> str:
    if isinstance(value, str):
        return quote(value)
    return "empty" if value is None else "a map" if isinstance(value, dict) else "a list"


def _unknown_key_hint(model: type[BaseModel], path: tuple[str | int, ...]) -> str:
    key, known = str(path[-1]), _keys_at(model, path[:-1])
    if (last := key.rpartition(" ")[2]) != key and last in known:
        return f"Put a comma before {last!r}, and quotes around a value that holds commas."
    if key.lower() in known:
        return f"Did you mean {key.lower()!r}? Keys are lower case."
    if key.title() in known:
        return f"Did you mean {key.title()!r}? A statement's keys are spelled as in IAM."
    if model is Spec and len(path) == 1 and key in Pool.model_fields:
        return f"{key!r} is a pool's field: move it under a pool, or under 'defaults'."
    if model is Pool and path == ("spare",):
        return "It is a part of size. Write, for example, size: {spare: 2}."
    if model is Pool and path == ("size", "warm"):
        return "'warm' is a pool's field: move it out of size."
    if model is Pool and len(path) == 1 and key in Spec.model_fields:
        return f"{key!r} belongs at the top level."
    return did_you_mean(key, known)


def _keys_at(model: type[BaseModel], path: tuple[str | int, ...]) -> list[str]:
    return list(_model_at(model, path).model_fields)


def _model_at(model: type[BaseModel], path: tuple[str | int, ...]) -> type[BaseModel]:
    steps = iter(path)
    for step in steps:
        if isinstance(step, str):
            annotation: Any = model.model_fields[step].annotation
            if get_origin(annotation) is dict:
                next(steps, None)
                annotation = get_args(annotation)[1]
            model = next(models_in(annotation), model)
    return model


def models_in(annotation: Any) -> Iterator[type[BaseModel]]:
    if inner := get_args(annotation):
        for each in inner:
            yield from models_in(each)
    elif isinstance(annotation, type) and issubclass(annotation, BaseModel):
        yield annotation
