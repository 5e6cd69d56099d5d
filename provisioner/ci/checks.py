"""What can be wrong between a fleet's pools and its CI system."""

from collections.abc import Iterator

from provisioner.ci.capacity import capacity_problems
from provisioner.ci.labels import label_problems
from provisioner.ci.system import ci_system
from provisioner.spec.diagnostics import Problem
from provisioner.spec.load import Loaded
from provisioner.spec.models import Spec

# They are kept in one tag of the pool's group.
_LABELS_LIMIT = 200


def ci_problems(loaded: Loaded, spec: Spec) -> Iterator[Problem]:
    ci = ci_system(spec)
    yield from ci.problems(loaded)
    for name, pool in loaded.pools.items():
        node = loaded.pool_nodes[name]
        for rule, path, message, hint, fix, severity in capacity_problems(pool, ci):
            yield Problem(rule, node.locate(path), message, hint, severity, name, fix)
        if not loaded.malformed.get(name, set()) & {"os", "instance"}:
            yield from label_problems(name, pool, node, has_ci=spec.ci is not None)
        if len(" ".join(pool.labels)) > _LABELS_LIMIT:
            message = f"Together the labels pass {_LABELS_LIMIT} characters."
            yield Problem(
                "limit", node.locate(("labels",)), message, "Use fewer or shorter ones.", "error", name
            )
