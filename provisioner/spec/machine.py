"""The long forms of a pool's `image` and `disk`."""

import re
from collections.abc import Callable
from functools import cache
from typing import Annotated, Any, Self

from pydantic import AfterValidator, BaseModel, Field, TypeAdapter, WrapValidator, model_validator

from provisioner.spec import bearing as b
from provisioner.spec import values as v
from provisioner.spec.diagnostics import quote

SSM_PREFIX = "ssm:"

# What every gp3 volume has at no charge, and its limits.
BASE_IOPS, BASE_THROUGHPUT = 3000, 125
MAX_IOPS_A_GB = 500
_IOPS_FOR_A_MIB = 4

DiskSize = Annotated[int, Field(ge=1, le=65_536)]
_Owner = Annotated[
    str,
    v.matching(
        r"\d{12}|self|amazon|aws-marketplace",
        "an image's owner",
        "Write self, amazon, aws-marketplace or an account's 12 digits.",
        str.lower,
    ),
    v.TEXT_OR_NUMBER,
]
_NamePattern = Annotated[
    str,
    v.matching(
        r"[\w()\[\] ./'@*?-]{1,255}",
        "an image's name or a pattern for one",
        "Use letters, digits, spaces and ()[]./-'@_, with * and ? as wildcards.",
    ),
]


class ImageQuery(v.Model):
    # Anyone can publish an image under any name.
    owner: Annotated[_Owner, b.BY_PARENT] = Field(
        description="Whose image it is: self, amazon, aws-marketplace or an account's id."
    )
    name: Annotated[_NamePattern, b.BY_PARENT] = Field(
        description="Its name, with * and ? as wildcards. The newest match is used."
    )


def _id_or_parameter(text: str) -> str:
    name = text.strip()
    if name.lower().startswith("ami-"):
        return str(_adapter(v.ImageId).validate_python(name))
    if not re.fullmatch(rf"(?i:{SSM_PREFIX})((/[\w.-]+){{1,15}}|[\w.-]+)", name, re.ASCII):
        hint = "Write an id such as ami-0123456789abcdef0, ssm:/PATH, or {owner: self, name: PATTERN}."
        raise v.InvalidValueError(f"{quote(text)} is not an image.", hint)
    return SSM_PREFIX + name[len(SSM_PREFIX) :]


ImageName = Annotated[str, AfterValidator(_id_or_parameter)]


class Disk(v.Model):
    size: Annotated[DiskSize | None, b.NO_BEARING] = Field(
        None, description="In GB. Default: what fits the toolchain."
    )
    iops: Annotated[int, Field(ge=BASE_IOPS, le=80_000), b.NO_BEARING] = Field(
        BASE_IOPS, description="Operations a second."
    )
    throughput: Annotated[int, Field(ge=BASE_THROUGHPUT, le=2000), b.NO_BEARING] = Field(
        BASE_THROUGHPUT, description="MiB a second."
    )

    @model_validator(mode="after")
    def _has_the_iops_for_its_throughput(self) -> Self:
        if (needed := self.throughput * _IOPS_FOR_A_MIB) > self.iops:
            message = f"gp3 gives at most {self.iops // _IOPS_FOR_A_MIB} MiB a second with {self.iops} IOPS."
            raise v.InvalidValueError(message, f"Set iops to {needed} or more.", "throughput")
        return self


def validated_as(form_of: Callable[[object], Any]) -> WrapValidator:
    """Validates a field by the form that was typed, so that its errors speak of that form alone."""

    def validate(value: object, _: Callable[[object], object]) -> object:
        return None if value is None else _adapter(form_of(value)).validate_python(value)

    return WrapValidator(validate)


def map_or_value(model: type[BaseModel], short_form: Any) -> WrapValidator:
    return validated_as(lambda value: model if isinstance(value, dict | model) else short_form)


@cache
def _adapter(form: Any) -> TypeAdapter[Any]:
    return TypeAdapter(form)
