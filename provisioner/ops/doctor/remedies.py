"""Asks AWS for what the checks found an account to lack: the paid plan, and higher quotas."""

from collections.abc import Iterable

from botocore.exceptions import ClientError

from provisioner.aws import errors
from provisioner.aws.account import Account, paged
from provisioner.aws.quotas import Quota
from provisioner.errors import FleetError
from provisioner.ops.doctor.launching import FREE_TIER_API_REGION
from provisioner.ops.doctor.results import Check, Increase, PaidPlan
from provisioner.ops.operator import Operator

_OPEN = ("PENDING", "CASE_OPENED")


class Remedies:
    """Making one changes nothing. Have the operator agree to its `deeds` before `carry_out`."""

    def __init__(self, account: Account, checks: Iterable[Check], operator: Operator) -> None:
        self._account, self._operator = account, operator
        self._quotas = account.client("service-quotas")
        # Errors first, since AWS takes only a few open requests in a region.
        failed = sorted(checks, key=lambda check: check.status != "error")
        self._upgrades = any(isinstance(check.remedy, PaidPlan) for check in failed)
        wanted: dict[Quota, int] = {}
        self._needed: set[Quota] = set()
        for check in failed:
            if isinstance(more := check.remedy, Increase):
                wanted[more.quota] = max(more.value, wanted.get(more.quota, 0))
                if check.status == "error":
                    self._needed.add(more.quota)
        self._requests = {quota: value for quota, value in wanted.items() if not self._is_asked_for(quota)}

    @property
    def deeds(self) -> list[str]:
        upgrade = "move to AWS's paid plan, which bills what credits do not cover and cannot be undone"
        return [upgrade] * self._upgrades + [
            f"ask AWS to raise the quota of {quota.title} to {value:,}"
            for quota, value in self._requests.items()
        ]

    @property
    def awaited(self) -> list[str]:
        """Where to follow each request without which the fleet cannot reach its size."""
        return sorted(quota.page(self._account.region) for quota in self._needed)

    def carry_out(self) -> None:
        if self._upgrades:
            self._account.client("freetier", FREE_TIER_API_REGION).upgrade_account_plan(
                accountPlanType="PAID"
            )
            self._operator.note("The account is on the paid plan.")
        for quota, value in self._requests.items():
            self._ask(quota, value)

    def _is_asked_for(self, quota: Quota) -> bool:
        """AWS takes one request for a quota at a time."""
        history = "list_requested_service_quota_change_history_by_quota"
        with errors.ignoring("NoSuchResourceException", *errors.DENIED):
            for each in paged(self._quotas, history, "RequestedQuotas[]", **quota.key):
                if each["Status"] in _OPEN:
                    self._operator.note(
                        f"AWS has yet to answer the request for {quota.title}: {each['DesiredValue']:,g}."
                    )
                    return True
        return False

    def _ask(self, quota: Quota, value: int) -> None:
        page = quota.page(self._account.region)
        try:
            with errors.ignoring("ResourceAlreadyExistsException"):
                self._quotas.request_service_quota_increase(**quota.key, DesiredValue=float(value))
        except ClientError as error:
            message = f"The quota of {quota.title} was not requested. {errors.explain(error).message}"
            if quota in self._needed:
                raise FleetError(message, f"Ask for {value:,} at {page} and repeat the command.") from None
            self._operator.warn(f"{message} `fleet doctor --fix` tries again.")
        else:
            self._operator.note(f"Asked for {quota.title}: {value:,}. AWS answers at {page}")
