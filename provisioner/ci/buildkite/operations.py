"""What Buildkite adds to `fleet doctor` and to a destroy."""

from collections.abc import Iterator, Mapping
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from provisioner import names
from provisioner.aws import errors
from provisioner.aws.storage import read_secret
from provisioner.ci.buildkite.api import BuildkiteError, StacksApi
from provisioner.ci.buildkite.polling import existing
from provisioner.ops.ci_operations import CiOperations, applied_settings
from provisioner.ops.doctor.results import Check
from provisioner.ops.operator import Operator
from provisioner.spec.ci.buildkite import Buildkite
from provisioner.spec.values import is_local

_TOKEN, _QUEUES = "buildkite token", "buildkite queues"
_STORE = "Store an agent token of the cluster, from its page Agent Tokens. An API access token does not work."


class Operations(CiOperations):
    def login_checks(self, credential: str) -> Iterator[Check]:
        """It registers nothing, so it checks the queues that are applied, once the reconciler has."""
        block = self.spec.ci_block
        assert isinstance(block, Buildkite)
        if self._would_leave_sandbox(block.api_url):
            yield Check(_TOKEN, "skipped", "the sandbox does not call Buildkite")
            return
        api = self._api(block.api_url, credential)
        queues: Mapping[str, list[str]] = applied_settings(self.account, self.spec).get("queues", {})
        try:
            api.check_token()
            yield Check(_TOKEN, "ok", "Buildkite accepts it")
            found = existing(api, sorted({key for keys in queues.values() for key in keys}))
        except BuildkiteError as error:
            yield (
                Check(_TOKEN, "warning", str(error))
                if error.is_outage
                else Check(_TOKEN, "error", str(error), _STORE)
            )
            return
        if not found:
            message = "none is seen: the fleet is not applied yet, or the cluster has no queue of a pool"
            yield Check(_QUEUES, "warning", message, "A minute after an apply, `fleet status` tells which.")
            return
        yield Check(_QUEUES, "ok", f"the fleet serves {', '.join(found)}")
        for pool, keys in queues.items():
            if found.keys().isdisjoint(keys):
                message = f"the cluster has no queue {' or '.join(keys)}, so the pool {pool} gets no jobs"
                yield Check(
                    _QUEUES, "error", message, "Create the queue, or add its key to the pool's labels."
                )
        for key in (key for key, listing in found.items() if listing.is_paused):
            yield Check(_QUEUES, "warning", f"{key} is paused, so its jobs get no workers")

    def after_destroy(self, settings: Mapping[str, Any], operator: Operator) -> None:
        """An organization may have only so many stacks."""
        if not settings or self._would_leave_sandbox(settings["api_url"]):
            return
        try:
            token = read_secret(self.account.client("ssm"), settings["token_parameter"])
            self._api(settings["api_url"], token).deregister()
        except BuildkiteError as error:
            if error.status != 404:
                operator.warn(f"The fleet's stack stays registered with Buildkite. {error}")
        except (BotoCoreError, ClientError) as error:
            operator.warn(
                f"The fleet's stack stays registered with Buildkite. {errors.explain(error).message}"
            )

    def _would_leave_sandbox(self, url: str) -> bool:
        return bool(self.account.sandbox_url) and not is_local(url)

    def _api(self, url: str, token: str) -> StacksApi:
        return StacksApi(url, token, names.fleet_bucket(self.spec, self.account.id))
