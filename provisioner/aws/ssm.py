"""Describes the parameters of Parameter Store."""

from typing import Any

from provisioner.aws.account import paged


def describe_parameter(ssm: Any, name: str) -> Any:
    """Its type, key and description, but not its value. None if there is none."""
    named = [{"Key": "Name", "Option": "Equals", "Values": [name]}]
    return next(iter(paged(ssm, "describe_parameters", "Parameters[]", ParameterFilters=named)), None)
