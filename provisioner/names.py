"""The names that a fleet has in AWS. Changing one would replace users' resources."""

import re

from provisioner.spec.models import Spec

_DIGEST_LENGTH = 8
# A bucket's name has 63 characters, of which the account takes 13.
_FLEET_LIMIT = 50
# An IAM role's name is the tightest of a pool's.
_POOL_LIMIT = 64


def digest(*parts: str) -> str:
    # Here, since it loads OpenSSL and most checks of a spec need no name.
    import hashlib

    return hashlib.sha256("/".join(parts).encode()).hexdigest()[:_DIGEST_LENGTH]


def _fit(readable: str, limit: int, *identity: str) -> str:
    """The digest keeps names apart that are cut or folded alike, and those of other regions: IAM is global."""
    return f"{readable[: limit - _DIGEST_LENGTH - 1].rstrip('-')}-{digest(*identity)}"


def fleet_resource(spec: Spec) -> str:
    return _fit(
        re.sub(r"[^a-z0-9]+", "-", f"fleet-{spec.name}".lower()), _FLEET_LIMIT, spec.name, spec.region
    )


def fleet_bucket(spec: Spec, account: str) -> str:
    return f"{fleet_resource(spec)}-{account}"


def runs_on_bucket(spec: Spec, account: str) -> str:
    """The bucket of the pools with `permissions.runs_on_bucket`."""
    return f"fleet-runs-on-{digest(spec.name, spec.region, 'runs-on')}-{account}"


def reconciler(spec: Spec) -> str:
    """The name of its function, of that function's role and of its schedule."""
    return f"{fleet_resource(spec)}-reconciler"


def cache_role(spec: Spec) -> str:
    """The role whose sessions reach the shared caches."""
    return f"{fleet_resource(spec)}-cache"


def pool_resource(spec: Spec, pool: str) -> str:
    # Jenkins's plugin would take a group named "fleet-..." for the id of an EC2 Fleet.
    return _fit(f"fleet_{spec.name[:16]}-{pool}", _POOL_LIMIT, spec.name, spec.region, pool)


def state_bucket(spec: Spec, account: str) -> str:
    return spec.state.bucket if spec.state else f"fleet-state-{account}-{spec.region}"


def state_key(spec: Spec) -> str:
    return (spec.state and spec.state.key) or f"fleet/{spec.name}/{spec.region}/terraform.tfstate"
