"""What Buildkite adds to a fleet."""

import json
from collections.abc import Collection, Iterator, Mapping
from typing import Any
from urllib.parse import urlsplit

from provisioner.ci.system import CiSystem
from provisioner.spec.diagnostics import Problem, quote
from provisioner.spec.load import Loaded
from provisioner.spec.models import Pool
from provisioner.toolchain.picks import Fleet

# Of the 4 KB that a function's variables hold, in which the settings' quotes are escaped once more.
_LONGEST_LIST = 2700


def _queues(pools: Mapping[str, Pool]) -> dict[str, list[str]]:
    return {name: sorted({name, *pool.labels}) for name, pool in pools.items()}


class System(CiSystem):
    # Plugins and pipeline generators count on Python, as the Elastic Stack's images have it.
    steps = ("hosted-tools",)

    def problems(self, loaded: Loaded) -> Iterator[Problem]:
        for field, url, _ in self.spec.ci_block.endpoints():
            address = urlsplit(url.lower())
            is_vendors = f".{address.hostname}".endswith(".buildkite.com")
            if is_vendors and not (address.netloc.startswith("agent") and address.path == "/v3"):
                message = f"{quote(url)} is not the address of Buildkite's agent API."
                where = loaded.root.locate(("ci", "buildkite", field))
                yield Problem("invalid-value", where, message, "Remove api_url: the default is right.")
        if len(json.dumps(json.dumps(_queues(loaded.pools), separators=(",", ":")))) > _LONGEST_LIST:
            message = "The pools' names and labels are more queues than one reconciler can be told of."
            hint = "Use fewer or shorter labels, or split the fleet."
            yield Problem("limit", loaded.root.locate(("pools",)), message, hint)

    def variables(self, fleet: Fleet, baked: Collection[str]) -> dict[str, Any]:
        queues = _queues({name: pool.spec for name, pool in fleet.pools.items()})
        return {"queue": self.queue_variable(self.spec.ci_block.model_dump(mode="json") | {"queues": queues})}
