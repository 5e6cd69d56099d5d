"""Facts about nvcc's targets, from data/architectures.toml."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cache

from provisioner.catalog.loader import read_toml


@dataclass(frozen=True)
class ArchitectureFacts:
    embedded: Sequence[str]
    families: Sequence[Sequence[str]]
    first_series: Mapping[str, str]  # by target, such as 9.0a
    pytorch_lacks: Sequence[str]
    pytorch_without_gpu: Sequence[str]
    pytorch_names: Mapping[str, Sequence[str]]  # by the generation's name, in lower case


@cache
def architecture_facts() -> ArchitectureFacts:
    file = read_toml("architectures")
    pytorch = {f"pytorch_{key}": value for key, value in file["pytorch"].items()}
    return ArchitectureFacts(file["embedded"], file["families"], file["first_series"], **pytorch)
