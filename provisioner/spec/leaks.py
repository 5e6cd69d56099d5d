"""Settings that would leak a secret, or let a stranger's code in. Each is an error that `allow` can waive."""

import re
from collections.abc import Iterator, Mapping

from provisioner.errors import FleetError
from provisioner.spec.diagnostics import Position, Problem, quote
from provisioner.spec.document import Node
from provisioner.spec.models import Pool, Spec
from provisioner.spec.pasted import holds_credential, is_secret_variable
from provisioner.spec.values import is_unencrypted
from provisioner.spec.waivers import ENV_SECRET, PLAIN_HTTP

_USE_HTTPS = "Use an https:// address."
# The variables in which pip, uv, conda, npm, Go and Rust look for where to install from.
_CODE_SOURCE = (
    r"(?i)(INDEX(_URL)?|FIND_LINKS|CHANNELS|CHANNEL_ALIAS|CONFIG_REGISTRY|GOPROXY|RUSTUP_DIST_SERVER)$"
)


def fleet_leaks(spec: Spec, root: Node) -> Iterator[Problem]:
    if spec.ci:
        for field, url, secret in spec.ci_block.endpoints():
            if is_unencrypted(url):
                yield Problem(
                    PLAIN_HTTP, root.locate(("ci", spec.ci.system, field)), _travels(secret, url), _USE_HTTPS
                )
        yield from spec.ci_block.leaks(root)
    if spec.mirror:
        yield from _source_leaks(spec.mirror, root.locate(("mirror",)))
    yield from _secrets_in_tags(spec.tags, root)


def pool_leaks(pool: Pool, node: Node) -> Iterator[Problem]:
    yield from _secrets_in_tags(pool.tags, node)
    for address, path in (
        *((channel, ("conda", "channels")) for channel in (pool.conda.channels if pool.conda else ())),
        (pool.registry_mirror, ("docker", "registry_mirror")),
    ):
        if address:
            yield from _source_leaks(address, node.locate(path))
    for name, value in pool.env.items():
        # The messages never quote the value.
        if is_secret_variable(name, value):
            message = (
                f"{name} looks like it holds a secret, and every job and every reader of the spec can see it."
            )
            hint = "Revoke it. Keep the new one in your CI system, or grant it under permissions.secrets."
            yield Problem(ENV_SECRET, node.locate(("env", name)), message, hint, fix={"env": {name: None}})
        elif re.search(_CODE_SOURCE, name) and any(map(is_unencrypted, re.split(r"[\s,|=]+", value))):
            yield _plain_code(f"the address in {name}", node.locate(("env", name)))


def secret_values(root: Node) -> Iterator[Node]:
    """The variables and tags that no message or excerpt may show, also in pools that are otherwise unreadable."""
    pools = root.entries["pools"].entries.values() if "pools" in root.entries else ()
    holders = (root, *root.entries.values(), *pools)
    seen: set[int] = set()
    for values in (each.entries[key] for each in holders for key in ("env", "tags") if key in each.entries):
        for name, node in values.entries.items():
            if id(node) not in seen and isinstance(node.value, str) and is_secret_variable(name, node.value):
                seen.add(id(node))
                yield node


def require_encrypted(address: str, secret: str, allow: Mapping[str, str]) -> None:
    """For a command that sends a secret without having validated the spec, or to an address from elsewhere."""
    if is_unencrypted(address) and PLAIN_HTTP not in allow:
        hint = f"{_USE_HTTPS} Or put allow: {{{PLAIN_HTTP}: REASON}} at the spec's top level."
        raise FleetError(_travels(secret, address), hint)


def _secrets_in_tags(tags: Mapping[str, str], node: Node) -> Iterator[Problem]:
    for key, value in tags.items():
        if is_secret_variable(key, value):
            message = (
                f"The tag {quote(key)} looks like it holds a secret, and reviews and the state show tags."
            )
            yield Problem(ENV_SECRET, node.locate(("tags", key)), message, "Revoke it, and remove the tag.")


def _source_leaks(address: str, at: Position) -> Iterator[Problem]:
    if is_unencrypted(address):
        yield _plain_code(quote(address), at)
    if holds_credential(address):
        message = (
            "This address looks like it holds a token, and every job and every reader of the spec can see it."
        )
        yield Problem(
            ENV_SECRET, at, message, "Revoke it, and let the server admit workers by their network."
        )


def _travels(secret: str, address: str) -> str:
    server = address.partition("://")[2].rpartition("@")[2].partition("/")[0]
    return f"{secret[0].upper()}{secret[1:]} would travel to {quote(server)} unencrypted."


def _plain_code(source: str, at: Position) -> Problem:
    message = (
        f"Workers would install from {source} unencrypted, so anyone on the way can change what they run."
    )
    return Problem(PLAIN_HTTP, at, message, _USE_HTTPS)
