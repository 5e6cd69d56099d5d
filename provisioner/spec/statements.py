"""An IAM statement, held to the grammar of a role's policy so that a mistake shows before an apply."""

import re
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BeforeValidator, Field, model_validator

from provisioner.spec import bearing as b
from provisioner.spec import values as v
from provisioner.spec.diagnostics import closest, quote

_COMPARISONS = ("Equals", "NotEquals", "LessThan", "LessThanEquals", "GreaterThan", "GreaterThanEquals")
_MATCHES = ("Equals", "NotEquals", "Like", "NotLike")
_OPERATORS = (
    *(kind + test for kind in ("Numeric", "Date") for test in _COMPARISONS),
    *(kind + test for kind in ("String", "Arn") for test in _MATCHES),
    *("StringEqualsIgnoreCase", "StringNotEqualsIgnoreCase", "BinaryEquals"),
    *("Bool", "IpAddress", "NotIpAddress", "Null"),
)


def _policy_text(text: str) -> str:
    if found := re.search(r"[^\t\n\r\x20-\xff]", text):
        hint = "A policy holds only Latin-1 text. Match the character with a wildcard."
        raise v.InvalidValueError(f"IAM refuses the character {quote(found[0])}.", hint)
    return text


def _bare(operator: str) -> str:
    return re.sub(r"^For(AllValues|AnyValue):|(?<!Null)IfExists$", "", operator)


def _operator(text: str) -> str:
    if _bare(text) not in _OPERATORS:
        known = {name.lower(): name for name in _OPERATORS}
        meant = known.get(closest(_bare(text), known) or "")
        hint = f"Did you mean {meant!r}?" if meant else "Write one such as StringEquals, ArnLike or Bool."
        raise v.InvalidValueError(f"{quote(text)} is not a condition operator.", hint)
    return text


_Tests = dict[str, tuple[str, ...]]


def _with_iam_flags(condition: dict[str, _Tests]) -> dict[str, _Tests]:
    """Spells YAML's `True` and `yes` as IAM does, where the operator takes a flag. Other values stay as typed."""

    def spelled(operator: str, key: str, value: str) -> str:
        if _bare(operator) not in ("Bool", "Null") or value.startswith("${"):
            return value
        if value.lower() not in v.FLAGS:
            message = f"{operator} takes true or false, not {quote(value)}."
            raise v.InvalidValueError(message, "Write true or false.", operator, key)
        return "true" if v.FLAGS[value.lower()] else "false"

    return {
        operator: {
            key: tuple(spelled(operator, key, each) for each in values) for key, values in tests.items()
        }
        for operator, tests in condition.items()
    }


_LATIN_1 = AfterValidator(_policy_text)
_NOT_EMPTY = Field(min_length=1)
_Action = Annotated[
    str, v.matching(r"\*|[\w-]+:[\w*?]+", "an action", "Write one action an item, such as s3:GetObject.")
]
_Resource = Annotated[
    str,
    v.matching(r"\*|arn(:[^:]*){4}:.+", "a resource", "Write an ARN with all six parts, or '*'."),
    _LATIN_1,
]
_Actions = Annotated[tuple[_Action, ...], _NOT_EMPTY, v.ONE_OR_MORE]
_Resources = Annotated[tuple[_Resource, ...], _NOT_EMPTY, v.ONE_OR_MORE]
_Key = Annotated[
    str, v.matching(r"[^\s:]+:.+", "a condition key", "Write one such as aws:RequestedRegion."), _LATIN_1
]
_Scalar = str | float | bool
_Values = Annotated[
    tuple[Annotated[str, _LATIN_1], ...],
    _NOT_EMPTY,
    BeforeValidator(v.ONE_OR_MORE.func, json_schema_input_type=_Scalar | list[_Scalar]),
]
_Condition = Annotated[
    dict[Annotated[str, AfterValidator(_operator)], Annotated[dict[_Key, _Values], _NOT_EMPTY]],
    AfterValidator(_with_iam_flags),
]


class Statement(v.Model):
    Sid: Annotated[
        Annotated[str, v.matching(r"[A-Za-z0-9]+", "a Sid", "Use letters and digits alone.")] | None,
        b.BY_PARENT,
    ] = Field(None, description="A name for the statement.")
    Effect: Annotated[
        str, v.matching("Allow|Deny", "an effect", "Write Allow or Deny.", str.title), b.BY_PARENT
    ] = Field(description="Allow or Deny.")
    Action: Annotated[_Actions, b.BY_PARENT] = Field((), description="The actions, such as s3:GetObject.")
    NotAction: Annotated[_Actions, b.BY_PARENT] = Field(
        (), description="In place of Action: all actions but these."
    )
    Resource: Annotated[_Resources, b.BY_PARENT] = Field((), description="ARNs, or '*'.")
    NotResource: Annotated[_Resources, b.BY_PARENT] = Field(
        (), description="In place of Resource: all resources but these."
    )
    Condition: Annotated[_Condition, b.BY_PARENT] = Field(
        {}, description="Operator to condition key to values."
    )

    @model_validator(mode="before")
    @classmethod
    def _is_for_a_role(cls, data: Any) -> Any:
        for key, message, hint in (
            (
                "Principal",
                "A role's policy takes no Principal.",
                "Remove it: the principal is the pool's role.",
            ),
            ("Statement", "This is a whole policy.", "List the items of its Statement alone."),
        ):
            if isinstance(data, dict) and key in data:
                raise v.InvalidValueError(message, hint, key)
        return data

    @model_validator(mode="after")
    def _has_actions_and_resources(self) -> Self:
        for key in ("Action", "Resource"):
            if bool(getattr(self, key)) == bool(getattr(self, f"Not{key}")):
                message = f"A statement takes exactly one of {key} and Not{key}."
                raise v.InvalidValueError(message, f"Give it either {key} or Not{key}.")
        return self

    def document(self) -> dict[str, Any]:
        """The statement as IAM reads it. A list of one is written bare, which is shorter."""

        def short(value: Any) -> Any:
            if isinstance(value, dict):
                return {key: short(each) for key, each in sorted(value.items())}
            return value[0] if isinstance(value, list) and len(value) == 1 else value

        fields = self.model_dump(mode="json", exclude_defaults=True)
        return {key: short(value) for key, value in fields.items()}
