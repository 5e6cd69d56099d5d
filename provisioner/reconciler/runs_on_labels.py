"""RunsOn's labels, in which a job describes a machine: `runs-on=RUN_ID/family=g6/cpu=8`, or a list of such parts. Pure.

A description chooses among the pools. It never shapes a machine, so a job gets none that a review has not seen.
"""

import re
from collections.abc import Callable, Iterable, Iterator, Mapping
from fnmatch import fnmatchcase

from provisioner.contract.offers import MachineType, Offer

Parts = Mapping[str, str]  # a part that is only a word has an empty value

MARK = "runs-on"
_BUILT_IN_RUNNER = re.compile(r"(?P<cpu>[0-9]{1,3})cpu-(?P<system>linux|windows)(-(?P<arch>x64|arm64))?")
_STOCK_IMAGE = re.compile(r"(?P<family>ubuntu|windows)(?P<year>\d\d)-(?P<edition>[a-z]+)-(?P<arch>x64|arm64)")
_ARCHITECTURES = {"x64": "x86_64", "arm64": "arm64"}
_DEFAULT_VCPUS = "2"
_NUMBER = r"[0-9]{1,6}(?:\.[0-9]{1,6})?"
_GB_A_UNIT = {"": 1, "g": 1, "gb": 1, "gib": 1, "tb": 1024, "tib": 1024}
# The keys that name a pool, and those that say what its machines are.
_NAMING, _SIZING = ("runner", "pool"), ("family", "cpu", "ram")


def parse(labels: Iterable[str]) -> dict[str, str] | None:
    """The parts of a job's labels, without the run's id. None unless they are RunsOn's."""
    pairs = (part.partition("=") for label in sorted(labels) for part in re.split("[/,]", label.lower()))
    parts = {key.strip(): value.strip() for key, _, value in pairs if key.strip()}
    if parts.pop(MARK, None) is None:
        return None
    parts.pop("run-id", None)
    return parts


def built_in_runner(name: str) -> dict[str, str] | None:
    """The `cpu`, `system` and `arch` of a runner that RunsOn has without a runner file, such as 4cpu-linux-x64."""
    match = _BUILT_IN_RUNNER.fullmatch(name)
    return match.groupdict("x64") if match else None


def unmet(parts: Parts, offer: Offer, known_words: frozenset[str]) -> list[str]:
    """The parts that a pool does not meet. Words that no pool of the fleet has as a label mean nothing."""
    asked = {key: value for key, value in parts.items() if value and f"{key}={value}" not in offer.labels}
    failed = [f"{key}={value}" for key, value in asked.items() if not _meets(key, value, parts, offer)]
    failed += (key for key, value in parts.items() if not value and key in known_words - {*offer.labels})
    # A pool that is named, or has the very parts as labels, is what its owner says that they mean.
    is_vouched_for = is_named(parts, offer) or any(
        f"{key}={parts.get(key)}" in offer.labels for key in _SIZING
    )
    return failed if is_vouched_for else [*failed, *_unmet_defaults(parts, offer)]


def is_named(parts: Parts, offer: Offer) -> bool:
    """Whether `runner` or `pool` is the pool's name or one of its labels."""
    return any(
        _names(parts[key], offer) or f"{key}={parts[key]}" in offer.labels for key in _NAMING if key in parts
    )


def names_of(offer: Offer) -> frozenset[str]:
    """All by which `runner` or `pool` can ask for it."""
    return frozenset({*map(_plain, offer.own_labels), *offer.labels})


def needed_names(parts: Parts) -> set[str]:
    """A pool that meets the parts has one of these among `names_of` it. Empty if the job names no pool."""
    return {
        name
        for key in _NAMING
        if (value := parts.get(key)) and not (key == "runner" and built_in_runner(value))
        for name in (_plain(value), f"{key}={value}")
    }


def closeness(parts: Parts, offer: Offer) -> tuple[int, bool, int]:
    """Ranks the pools that meet all parts: the one that was written for them is the greatest."""
    written = {label for label in offer.labels if "=" in label}
    asked = {f"{key}={value}" for key, value in parts.items()}
    is_the_runner = any(_plain(parts[key]) == _plain(offer.name) for key in _NAMING if key in parts)
    described = {label for label in written & asked if label.partition("=")[0] not in _NAMING}
    return len(described), is_the_runner, -len(written - asked)


def is_of_family(name: str, pattern: str) -> bool:
    """A pattern is a type (c7i.large), has wildcards (c7*.large) or is a prefix (c7)."""
    if is_type(pattern):
        return name == pattern
    # As in EC2's AllowedInstanceTypes, only * is special.
    return fnmatchcase(
        name, (pattern if "*" in pattern else f"{pattern}*").replace("[", "[[]").replace("?", "[?]")
    )


def is_type(pattern: str) -> bool:
    return "." in pattern.rstrip(".") and "*" not in pattern


def _unmet_defaults(parts: Parts, offer: Offer) -> Iterator[str]:
    """What a description means by its silence: Linux, no GPU, and RunsOn's smallest usual size."""
    runner = built_in_runner(parts.get("runner", "")) or {}
    if not runner and any(parts.get(key) for key in _NAMING):
        return
    image, family = parts.get("image") or parts.get("ami"), parts.get("family")
    if not image and offer.os.startswith("windows") != (runner.get("system") == "windows"):
        yield runner.get("system", "linux")
    if not (image or family) and offer.arch != _ARCHITECTURES[runner.get("arch", "x64")]:
        yield runner.get("arch", "x64")
    stock = _STOCK_IMAGE.fullmatch(image or "")
    may_want_gpu = bool(image) and (not stock or stock["edition"] == "gpu")
    if offer.has_gpu and not (family or may_want_gpu):
        yield "no GPU"
    is_sized = may_want_gpu or any(parts.get(key) for key in _SIZING)
    vcpus = runner.get("cpu") or (None if is_sized else _DEFAULT_VCPUS)
    if vcpus and not parts.get("cpu") and not _meets("cpu", vcpus, parts, offer):
        yield f"cpu={vcpus}"


def _meets(key: str, value: str, parts: Parts, offer: Offer) -> bool:
    """Every type of the pool has to, since a worker can be any of them. Other keys do not choose a machine."""
    patterns = _values(parts.get("family", ""))
    match key:
        case "runner" | "pool":
            return _names(value, offer) or (key == "runner" and built_in_runner(value) is not None)
        case "family":
            return _all_types(offer, lambda each: any(is_of_family(each.name, p) for p in patterns))
        case "cpu":
            return _all_types(offer, lambda each: each.name in patterns or _is_within(each.vcpus, value))
        case "ram":
            return _all_types(offer, lambda each: each.name in patterns or _is_within(each.memory_gib, value))
        case "image":
            return _has_stock_image(value, offer) or value == offer.image
        case "ami":
            return value == offer.image
        case "volume" | "hdd":
            return offer.disk_gb >= _size_gb(value)
        case "spot":
            return not (offer.uses_spot and value in ("false", "never"))
        case "region":
            return value == offer.region
    return True


def _all_types(offer: Offer, test: Callable[[MachineType], bool]) -> bool:
    return bool(offer.types) and all(map(test, offer.types))


def _names(name: str, offer: Offer) -> bool:
    return _plain(name) in map(_plain, offer.own_labels)


def _plain(name: str) -> str:
    """A runner's name can have characters that a pool's cannot."""
    return re.sub(r"[^a-z0-9]+", "-", name.lower()).strip("-")


def _values(text: str) -> list[str]:
    return [each.strip() for each in text.split("+") if each.strip()]


def _is_within(size: float, asked: str) -> bool:
    """RunsOn takes anything from the lowest value to the highest."""
    values = _values(asked)
    if not (values and all(re.fullmatch(_NUMBER, each) for each in values)):
        return False
    return min(map(float, values)) <= size <= max(map(float, values))


def _size_gb(volume: str) -> float:
    """Of a value such as 80gb:gp3:125mibps, whose parts come in any order."""
    found = (re.fullmatch(rf"({_NUMBER}) ?([a-z]*)", part.strip()) for part in volume.split(":"))
    return max((float(each[1]) * _GB_A_UNIT.get(each[2], 0) for each in found if each), default=0)


def _has_stock_image(name: str, offer: Offer) -> bool:
    if not (stock := _STOCK_IMAGE.fullmatch(name)):
        return False
    os = f"ubuntu-{stock['year']}.04" if stock["family"] == "ubuntu" else f"windows-20{stock['year']}"
    has_edition = stock["edition"] != "gpu" or offer.has_gpu or offer.has_cuda
    return offer.os == os and offer.arch == _ARCHITECTURES[stock["arch"]] and has_edition
