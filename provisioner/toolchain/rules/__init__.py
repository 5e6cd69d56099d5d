"""One small function for each thing that can be wrong with a pool. Importing a module registers its rules."""

from provisioner.toolchain.rules import compilers, cuda

# isort: split
# Problems are listed in the order of these imports, and a wrong release explains a wrong architecture.
from provisioner.toolchain.rules import (
    architectures,
    container_toolkit,
    drivers,
    fields,
    instances,
    known_faults,
    libraries,
    undeclared_software,
)
from provisioner.toolchain.rules.registry import RULES, Finding, Rule, Subject
