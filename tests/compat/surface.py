"""Describes the product's public surface as data, and finds what one description lost of another."""

import dataclasses
import enum
import inspect
import types
import typing
from pathlib import Path

from typer.main import get_command

_POSITIONAL = ("POSITIONAL_ONLY", "POSITIONAL_OR_KEYWORD")


def lost(old, new, path=""):
    """Each path of `old` that `new` lacks, or where it holds something else. `new` may hold more."""
    if isinstance(old, dict) and isinstance(new, dict):
        return [
            problem
            for key, value in old.items()
            for problem in (
                lost(value, new[key], f"{path}/{key}") if key in new else [f"{path}/{key} is gone"]
            )
        ]
    if path.endswith("/requires"):
        return [f"{path} now has {name}" for name in new if name not in old]
    if isinstance(old, list) and isinstance(new, list) and len(old) == len(new):
        return [
            each for at, pair in enumerate(zip(old, new, strict=True)) for each in lost(*pair, f"{path}/{at}")
        ]
    return [] if old == new else [f"{path} was {old!r} and is {new!r}"]


def commands():
    from provisioner.cli.main import app

    def walk(command, words):
        arguments = [p for p in command.params if p.param_type_name == "argument"]
        options = [p for p in command.params if p.param_type_name == "option"]
        described = {
            **{f"argument {index}": _parameter(p) for index, p in enumerate(arguments)},
            **{flag: _parameter(p) for p in options for flag in [*p.opts, *p.secondary_opts]},
        }
        required = sorted(name for name, p in described.items() if p.pop("required"))
        yield " ".join(words), {"takes": described, "requires": required}
        for name, child in getattr(command, "commands", {}).items():
            yield from walk(child, [*words, name])

    return dict(walk(get_command(app), ["fleet"]))


def _parameter(parameter):
    kind = parameter.type_descriptor.annotation
    return {
        "required": parameter.required,
        "is_flag": getattr(parameter, "is_flag", False),
        "values": parameter.nargs,
        "choices": dict.fromkeys(map(str, kind)) if isinstance(kind, enum.EnumType) else {},
        **({"variable": parameter.envvar} if parameter.envvar else {}),
    }


def spec_fields():
    """Every field by its path, with what it defaults to, and the fields that each map requires."""
    from provisioner.spec.lock import Lock
    from provisioner.spec.models import Pool, Spec

    def walk(schema, shape):
        shape = schema["$defs"][shape["$ref"].rpartition("/")[2]] if "$ref" in shape else shape
        found = {"default": shape["default"]} if "default" in shape else {}
        found |= {f"value {value}": None for value in shape.get("enum", ())}
        if "properties" in shape:
            found["requires"] = sorted(shape.get("required", ()))
            found |= {f"field {name}": walk(schema, field) for name, field in shape["properties"].items()}
        for inner in (*shape.get("anyOf", ()), shape.get("items"), shape.get("additionalProperties")):
            found = walk(schema, inner) | found if isinstance(inner, dict) else found
        return found

    return {model.__name__: walk(schema := model.model_json_schema(), schema) for model in (Spec, Pool, Lock)}


def python_api():
    """Each function with its parameters and the attributes of its result, and each error with its own."""
    import provisioner

    found = {}
    for name in provisioner.__all__:
        value = getattr(provisioner, name)
        if inspect.isfunction(value):
            found[name] = _signature(value) | {"gives": _shape(typing.get_type_hints(value)["return"])}
        elif issubclass(value, Exception):
            error = value("") if value is provisioner.FleetError else value(Path(), [])
            found[name] = {"is a FleetError": isinstance(error, provisioner.FleetError)}
            found[name] |= {f".{attribute}": {} for attribute in vars(error)}
        else:
            found[name] = {}
    return found


def _shape(kind, within=()):
    """A type as a caller meets it. The names of fleet's own classes are left out, since no caller needs them."""
    origin, arguments = typing.get_origin(kind), typing.get_args(kind)
    if origin in (typing.Union, types.UnionType):
        return {key: inner for each in arguments for key, inner in _shape(each, within).items()}
    if origin is typing.Literal:
        return _shape(type(arguments[0]))
    if origin:
        is_map = issubclass(origin, typing.Mapping)
        return {"{}" if is_map else "[]": _shape(arguments[-1 if is_map else 0], within)}
    if dataclasses.is_dataclass(kind) and kind not in within:
        computed = inspect.getmembers(kind, lambda member: isinstance(member, property))
        hints = typing.get_type_hints(kind) | {
            name: typing.get_type_hints(member.fget)["return"] for name, member in computed
        }
        return {f".{name}": _shape(hint, (*within, kind)) for name, hint in hints.items() if name[0] != "_"}
    plain = (
        each
        for each in (bool, int, float, str, types.NoneType)
        if inspect.isclass(kind) and issubclass(kind, each)
    )
    return {next(plain, object).__name__: {}}


def _signature(function):
    """A call that worked before works while positions, names and plain defaults stay, and nothing more is required."""
    parameters = inspect.signature(function).parameters.values()
    return {
        "takes": {
            p.name: {
                **({"position": index} if p.kind.name in _POSITIONAL else {}),
                **({"default": p.default} if type(p.default) in (bool, int, float, str, type(None)) else {}),
            }
            for index, p in enumerate(parameters)
        },
        "requires": [
            p.name for p in parameters if p.default is p.empty and not p.kind.name.startswith("VAR")
        ],
    }


def json_keys(value):
    """A JSON value's keys at every depth. A list stands for all of its items' keys."""
    if isinstance(value, list):
        return {"[]": {key: inner for item in value for key, inner in json_keys(item).items()}}
    return {key: json_keys(inner) for key, inner in value.items()} if isinstance(value, dict) else {}
