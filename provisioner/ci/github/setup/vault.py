"""Keeps an App's secrets in Parameter Store, without ever replacing one.

GitHub gives the key once. So its parameter is written before the App is created, with a placeholder, which
proves that these credentials can store the key and that the name is free.
"""

import re
import secrets
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws.errors import explain, ignoring
from provisioner.aws.ssm import describe_parameter
from provisioner.aws.storage import read_secret
from provisioner.errors import FleetError
from provisioner.ops.operator import Operator

_RESERVED = "Reserved by fleet github setup"
# The id is no secret. A later run reads it here, if it has not reached the spec yet.
_KEY_OF = "Private key of the GitHub App"


class AppSecrets:
    def __init__(self, ssm: Any, operator: Operator) -> None:
        self._ssm, self._operator = ssm, operator
        self._reservation = f"{_RESERVED}, run {secrets.token_hex(4)}"
        self._made: list[str] = []  # what to take back unless an App comes of it

    def earlier_app(self, name: str) -> int | None:
        """The App whose key an earlier run stored there. None if the name is free, or only reserved."""
        found = describe_parameter(self._ssm, name)
        # By the value, since a key that is stored by hand over a placeholder can keep its description.
        if found is None or (self.read(name) or "").startswith(_RESERVED):
            return None
        if match := re.fullmatch(rf"{_KEY_OF} (\d+)", found.get("Description", "")):
            return int(match[1])
        raise FleetError(
            f"The parameter {name} exists, and a new App's key would replace it.",
            "If it holds an App's key, put that App's id in the spec, as app: {id: ..., key_parameter: ...}. "
            "Otherwise name a free one there, as app: {key_parameter: ...}.",
        )

    def reserve(self, name: str) -> None:
        """Call it only if `earlier_app` found none. It takes over from a run that was killed."""
        self._made.append(name)
        if not (self.read(name) or "").startswith(_RESERVED):
            self._put(name, self._reservation, self._reservation)
        # Overwriting is how the key will be stored, and a policy can deny that alone.
        self._put(name, self._reservation, self._reservation, overwrite=True)

    def webhook_secret(self, name: str) -> str:
        """The stored secret, which another webhook may be using, or else a new one."""
        if (stored := self.read(name)) is not None:
            return stored
        secret = secrets.token_hex(32)
        self._put(name, secret, "Secret of the GitHub App's webhook")
        self._made.append(name)
        return secret

    def store_key(self, name: str, app_id: int, pem: str) -> str:
        """Gives the parameter's name, which is another if something else was stored there meanwhile."""
        held = self.read(name)
        is_ours = held is not None and (held.startswith(_RESERVED) or held == pem.strip())
        if held is not None and not is_ours:
            self._operator.warn(f"{name} has been given another value meanwhile, which stays.")
            name = f"{name}-{app_id}"
        self._put(name, pem, f"{_KEY_OF} {app_id}", overwrite=is_ours)
        self._made.clear()
        return name

    def release(self, name: str) -> None:
        """Deletes what was stored for an App that never came, unless another run has taken the name over."""
        try:
            if self._made and self.read(name) == self._reservation:
                for each in self._made:
                    self._ssm.delete_parameter(Name=each)
        except (BotoCoreError, ClientError) as error:
            left = " and ".join(self._made)
            self._operator.warn(
                f"Could not remove {left}, which the next run reuses. {explain(error).message}"
            )

    def read(self, name: str) -> str | None:
        with ignoring("ParameterNotFound"):
            return read_secret(self._ssm, name)
        return None

    def _put(self, name: str, value: str, description: str, *, overwrite: bool = False) -> None:
        self._ssm.put_parameter(
            Name=name, Value=value, Description=description, Type="SecureString", Overwrite=overwrite
        )
