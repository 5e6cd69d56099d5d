"""Rules on the version of NVIDIA's container toolkit."""

from collections.abc import Iterator

from provisioner import catalog
from provisioner.spec.diagnostics import Fix
from provisioner.toolchain.container_toolkit import needs_toolkit, wanted_toolkit
from provisioner.toolchain.rules.known_faults import part_fault
from provisioner.toolchain.rules.registry import Finding, Subject, rule, same_release_first


def _other_toolkits(subject: Subject) -> Iterator[Fix]:
    here = subject.picks.container_toolkit or wanted_toolkit(subject.pool)
    for version in same_release_first(catalog.load().container_toolkits.releases, here):
        yield {"docker": {"container_toolkit": version}}


@rule("container-toolkit-unknown", waivable=False)
def unknown(subject: Subject) -> Iterator[Finding]:
    if needs_toolkit(subject.pool, subject.target) and not subject.picks.container_toolkit:
        message = f"The catalog has no Container Toolkit {wanted_toolkit(subject.pool)}."
        hint = "For a release that the catalog lacks, write all three of its numbers."
        yield Finding("docker", message, _other_toolkits(subject), hint)


@rule("container-toolkit-unconfirmed", "warning")
def unconfirmed(subject: Subject) -> Iterator[Finding]:
    version = subject.picks.container_toolkit
    if version and version not in catalog.load().container_toolkits.releases:
        message = f"It is not confirmed that NVIDIA serves Container Toolkit {version}."
        yield Finding("docker", message, _other_toolkits(subject), "`fleet lock` looks it up.")


@rule("container-toolkit-known-fault")
def known_fault(subject: Subject) -> Iterator[Finding]:
    if subject.picks.container_toolkit:
        yield from part_fault(subject, "container_toolkit", "docker", _other_toolkits(subject))


@rule("container-toolkit-unused", "warning")
def unused(subject: Subject) -> Iterator[Finding]:
    if wanted_toolkit(subject.pool) and not subject.target.gpus:
        message = "container_toolkit has no effect, since the pool has no NVIDIA GPU."
        yield Finding("docker", message, [{"docker": {"container_toolkit": None}}])
