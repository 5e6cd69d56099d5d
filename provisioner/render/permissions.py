"""A pool's permissions, as Terraform's variable and as lines of its summary."""

import json

from provisioner.permissions.policy import grant_statements
from provisioner.spec.permissions import Permissions

PREFIX = "permissions."


def permissions_variable(permissions: Permissions, region: str) -> dict[str, object]:
    """Statements travel as JSON, since they share no Terraform type."""
    return {
        "grants": json.dumps(grant_statements(permissions.grants(), region)),
        "statements": f"[{','.join(_statements(permissions))}]",
        "policies": sorted(permissions.policies),
    }


def permissions_summary(permissions: Permissions) -> dict[str, list[str]]:
    lists = {**permissions.grants(), "policies": permissions.policies, "statements": _statements(permissions)}
    return {PREFIX + field: sorted(items) for field, items in lists.items()}


def _statements(permissions: Permissions) -> list[str]:
    """Each as JSON with no ", " in it, which is what parts the items of a summary's list."""
    documents = (statement.document() for statement in permissions.statements)
    texts = (json.dumps(each, separators=(",", ":")) for each in documents)
    return sorted({text.replace(", ", r",\u0020") for text in texts})


# The keys of a pool's summary that list its permissions.
PERMISSION_KEYS = tuple(
    PREFIX + field for field in (*Permissions.model_construct().grants(), "policies", "statements")
)
