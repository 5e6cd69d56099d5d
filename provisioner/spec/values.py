"""The scalar types of a spec. Each checks the typed text and says how to fix it."""

import ipaddress
import re
from collections.abc import Callable, Hashable
from functools import cache
from typing import Annotated, Any, TypeVar
from urllib.parse import urlsplit
from zoneinfo import available_timezones

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, WithJsonSchema

from provisioner import catalog
from provisioner.spec import bearing as b
from provisioner.spec.diagnostics import did_you_mean, quote

OPERATING_SYSTEMS = tuple(catalog.systems())
CACHES = ("ccache", "sccache", "clcache", "none")
CUDA_SOURCES = ("nvidia", "conda")

# YAML's words for a flag. A spec's scalars stay text until a field reads them.
FLAGS = dict.fromkeys(("true", "yes", "on"), True) | dict.fromkeys(("false", "no", "off"), False)

TEXT_OR_NUMBER = WithJsonSchema({"type": ["string", "number"]})
VERSION_OR_FLAG = WithJsonSchema({"type": ["string", "number", "boolean", "null"]})


class Model(BaseModel):
    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)


def all_defaults(model: type[Model]) -> Callable[[], Any]:
    """The `default_factory` of a block that is left out. Calling the class would first build its validator."""
    return cache(lambda: model.model_construct())


class InvalidValueError(ValueError):
    """A value that the spec does not allow. `path` leads from the checked value to the part that is wrong."""

    def __init__(self, message: str, hint: str, *path: str | int) -> None:
        super().__init__(message)
        self.hint = hint
        self.path = path


def matching(pattern: str, what: str, hint: str, tidy: Callable[[str], str] = str) -> AfterValidator:
    def check(text: str) -> str:
        value = tidy(text.strip())
        if not re.fullmatch(pattern, value, re.ASCII):
            raise InvalidValueError(f"{quote(text)} is not {what}.", hint)
        return value

    return AfterValidator(check)


def one_of(choices: tuple[str, ...], what: str) -> tuple[AfterValidator, WithJsonSchema]:
    """Takes the choices in any letter case. The schema's enum gives editors their completions."""

    def check(text: str) -> str:
        if (value := text.strip().lower()) not in choices:
            raise InvalidValueError(f"{quote(text)} is not {what}.", did_you_mean(text, choices))
        return value

    spelled = ("".join(f"[{c}{c.upper()}]" if c.isalpha() else f"[{c}]" for c in word) for word in choices)
    return AfterValidator(check), WithJsonSchema(
        {"anyOf": [{"enum": list(choices)}, {"type": "string", "pattern": f"^({'|'.join(spelled)})$"}]}
    )


def _listed(value: object) -> object:
    return [value] if isinstance(value, str) else value


def _without_repeats(items: tuple[Hashable, ...]) -> tuple[Hashable, ...]:
    return tuple(dict.fromkeys(items))


# A list field also takes its one item bare.
ONE_OR_MORE = BeforeValidator(_listed, json_schema_input_type=str | float | list[str | float])
DISTINCT = AfterValidator(_without_repeats)
_Item = TypeVar("_Item")
# A list with a limit spells this out, to put the limit first: it then counts the items as they were typed.
Distinct = Annotated[tuple[_Item, ...], ONE_OR_MORE, DISTINCT]

_NAME_HINT = "Use up to 128 ASCII letters, digits, '.', '-' and '_', starting with a letter or digit."
Name = Annotated[
    str,
    matching(r"[A-Za-z0-9][\w.-]{0,127}", "a valid name", _NAME_HINT),
    TEXT_OR_NUMBER,
]
Region = Annotated[
    str,
    matching(
        r"[a-z]{2,4}(-[a-z]{2,4})?-(central|(north|south)?(east|west)|north|south)-\d",
        "an AWS region",
        "Write a region's code, such as us-east-1 or eu-central-1.",
        str.lower,
    ),
]
Account = Annotated[
    str,
    matching(r"\d{12}", "an AWS account", "Write all 12 digits.", lambda text: text.replace("-", "")),
    TEXT_OR_NUMBER,
]
Bucket = Annotated[
    str,
    matching(
        r"[a-z0-9][a-z0-9.-]{1,61}[a-z0-9]",
        "an S3 bucket's name",
        "Write the name alone: 3 to 63 lower-case letters, digits, '.' and '-'.",
    ),
]
StateKey = Annotated[
    str,
    matching(
        r"(?=.{1,900}$)[\w.=@:+-]+(/[\w.=@:+-]+)*", "a state key", "Write a path such as ci/fleet.tfstate."
    ),
]
Address = Annotated[
    str,
    matching(
        r"https?://[\w.-]+(:\d{1,5})?(/[\w.~/-]*)?",
        "a base URL",
        "Write one with no password and no query, such as https://example.com/path.",
        lambda text: text.rstrip("/"),
    ),
]


def is_local(address: str) -> bool:
    """Whether the address is of the machine that calls it."""
    try:
        host = urlsplit(address).hostname or ""
    except ValueError:
        return False
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost" or host.endswith(".localhost")


def is_unencrypted(address: str) -> bool:
    """Whether what is sent to `address` leaves the machine as plain HTTP."""
    return address.strip().lower().startswith("http://") and not is_local(address.strip())


def _aws_id(prefix: str, what: str) -> AfterValidator:
    pattern = rf"{prefix}-([0-9a-f]{{8}}|[0-9a-f]{{17}})"
    return matching(pattern, what, f"Write an id such as {prefix}-0123456789abcdef0.", str.lower)


VpcId = Annotated[str, _aws_id("vpc", "a VPC id")]
SubnetId = Annotated[str, _aws_id("subnet", "a subnet id")]
SecurityGroupId = Annotated[str, _aws_id("sg", "a security group id")]
ImageId = Annotated[str, _aws_id("ami", "an image id")]

OperatingSystem = Annotated[str, *one_of(OPERATING_SYSTEMS, "a supported OS")]
Cache = Annotated[str, *one_of(CACHES, "a compiler cache")]
CudaSource = Annotated[str, *one_of(CUDA_SOURCES, "a source of CUDA")]
InstanceType = Annotated[
    str,
    matching(
        r"[a-z][a-z0-9-]{0,20}\.[a-z0-9-]{1,20}",
        "an instance type",
        "Write a type such as g6.xlarge, or a list such as [g6.xlarge, g5.xlarge].",
        str.lower,
    ),
]


def _version(pattern: str, what: str, examples: str) -> tuple[AfterValidator, WithJsonSchema]:
    validator = matching(pattern, what, f"Write {examples}.", lambda text: text.lower().removeprefix("v"))
    return validator, TEXT_OR_NUMBER


CudaVersion = Annotated[str, *_version(r"\d{1,2}(\.\d{1,3}){0,2}", "a CUDA version", "12.8 or 12.8.1")]
DriverBranch = Annotated[
    str,
    matching(
        r"\d{3}", "a driver branch", "Write the branch alone, such as 580.", lambda text: text.lstrip("rR")
    ),
    TEXT_OR_NUMBER,
]
GccMajor = Annotated[str, *_version(r"[1-9]\d?", "a GCC major version", "13, for example")]
MsvcVersion = Annotated[
    str,
    *_version(r"20\d\d|\d\d\.\d\d", "an MSVC toolset or a Visual Studio year", "14.39 or 2022, for example"),
]
PythonVersion = Annotated[str, *_version(r"\d(\.\d{1,2}){0,2}", "a Python version", "3.12, for example")]


NEWEST = "true"


def _library_switch(value: object) -> object:
    if isinstance(value, str) and value.lower() in FLAGS:
        return NEWEST if FLAGS[value.lower()] else None
    return value


def _without_revision(text: str) -> str:
    """Normalise v2.27.5-1 and 10.14.1.48.post1, as a tag, an OS package or a wheel spells a release."""
    return re.sub(r"(?<=\d)(-\d|\.post\d)$", "", text.lower().removeprefix("v"))


_LIBRARY_HINT = "Write 9, 9.10, 9.10.2.21, true, or {version, url, sha256}."
LibraryVersion = Annotated[
    Annotated[str, matching(r"true|\d{1,2}(\.\d{1,4}){0,3}", "a version", _LIBRARY_HINT, _without_revision)]
    | None,
    BeforeValidator(_library_switch),
    VERSION_OR_FLAG,
]


def _file_address(text: str) -> str:
    address = text.strip()
    # The message leaves the text out, since it would show the secret.
    if re.match(r"[^/]*//[^/]*@", address) or "?" in address:
        hint = "Every job can read this address. Use one that needs no login, such as a copy on your mirror."
        raise InvalidValueError("This address holds a password or a query, which may be a token.", hint)
    if not re.fullmatch(r"https?://[\w.-]+(:\d{1,5})?(/[\w.~%+=-]+)+", address, re.ASCII):
        hint = "Write the whole address, from https:// to the file's name."
        raise InvalidValueError(f"{quote(text)} is not a file's address.", hint)
    return address


class OwnBuild(Model):
    """A build that the catalog lacks, named by its address and checksum."""

    version: Annotated[
        str,
        *_version(r"\d{1,3}(\.\d{1,4}){1,3}", "a full version", "it as the file's name has it"),
        b.NO_BEARING,
    ] = Field(description="The full version, which the self-test checks.")
    url: Annotated[str, AfterValidator(_file_address), b.runs_code()] = Field(
        description="Where workers download it."
    )
    sha256: Annotated[
        str,
        matching(
            r"[0-9a-f]{64}",
            "a SHA-256 checksum",
            "Write the 64 hexadecimal digits that sha256sum or Get-FileHash prints.",
            lambda text: text.lower().removeprefix("sha256:"),
        ),
        TEXT_OR_NUMBER,
        b.runs_code(),
    ] = Field(description="The file's SHA-256. A worker refuses any other file.")


CHANNEL_NAME = r"\w[\w.-]*(/\w[\w.-]*)*"
CondaPackage = Annotated[
    str,
    matching(
        rf"({CHANNEL_NAME}::)?"
        r"\w[\w.+-]*( ?[=<>!~]{1,2} ?[\d*][\w.*+!,|=<>~]*| \d[\w.*]*)?",
        "a conda package",
        "Write one package an item, such as cmake, mkl=2024.2, 'numpy>=2' or pytorch::magma-cuda126.",
        str.lower,
    ),
]
OsPackage = Annotated[
    str,
    matching(
        r"[A-Za-z0-9]([\w+.-]*[A-Za-z0-9+])?(=[\w.+:~^*-]+)?",
        "an OS package",
        "Write one package an item, as NAME or NAME=VERSION.",
    ),
]
Label = Annotated[
    str, matching(r"[A-Za-z0-9][\w.+=-]*", "a CI label", "Use letters, digits and . _ + = -"), TEXT_OR_NUMBER
]
VariableName = Annotated[
    str,
    matching(
        r"[A-Za-z_]\w{0,254}", "a variable's name", "Use letters, digits and '_', not starting with a digit."
    ),
]


def _without_nul(text: str) -> str:
    if "\0" in text:
        raise InvalidValueError("The text holds a NUL character.", "Delete it.")
    return text


FreeText = Annotated[
    str, AfterValidator(_without_nul), WithJsonSchema({"type": ["string", "number", "boolean"]})
]


def _relative_path(text: str) -> str:
    path = text.strip().replace("\\", "/")
    if not path.isprintable() or not path or re.match(r"/|~|[A-Za-z]:", path):
        hint = "Name a script by its path from the spec's folder, such as scripts/setup.sh."
        raise InvalidValueError(f"{quote(text)} is not a relative path.", hint)
    return path


ScriptPath = Annotated[str, AfterValidator(_relative_path)]


@cache
def _zones_by_lower_case() -> dict[str, str]:
    return {zone.lower(): zone for zone in available_timezones() - {"localtime", "Factory"}}


def _timezone(text: str) -> str:
    if zone := _zones_by_lower_case().get(text.strip().lower()):
        return zone
    raise InvalidValueError(
        f"{quote(text)} is not a time zone.", "Write an IANA name, such as Europe/Berlin."
    )


Timezone = Annotated[str, AfterValidator(_timezone)]
