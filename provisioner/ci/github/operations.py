"""What GitHub adds to `fleet doctor` and to an apply."""

from collections.abc import Iterator

from provisioner.aws.lambda_function import webhook_url
from provisioner.ci.github.doctor.app import app_checks
from provisioner.ci.github.doctor.token import token_checks
from provisioner.ci.github.settings import Settings
from provisioner.ci.github.setup.webhook import point_at_fleet
from provisioner.ci.github.system import settings_fields
from provisioner.github_api import Token
from provisioner.ops.ci_operations import CiOperations
from provisioner.ops.doctor.results import Check
from provisioner.ops.operator import Operator
from provisioner.terraform.plan import Plan


class Operations(CiOperations):
    def login_checks(self, credential: str) -> Iterator[Check]:
        settings = Settings(**settings_fields(self.spec))
        if settings.app_id:
            return app_checks(settings, credential, lambda: webhook_url(self.account, self.spec))
        return token_checks(settings, Token(credential))

    def after_apply(self, plan: Plan, operator: Operator) -> None:
        point_at_fleet(self.account, self.spec, plan, operator)
