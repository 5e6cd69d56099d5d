"""Describes the parameters of Parameter Store. The reconciler may not, so this stays out of its package."""

from typing import Any


def describe_parameter(ssm: Any, name: str) -> Any:
    """Its type, key and description, but not its value. None if there is none."""
    named = [{"Key": "Name", "Option": "Equals", "Values": [name]}]
    pages = ssm.get_paginator("describe_parameters").paginate(ParameterFilters=named)
    return next(pages.search("Parameters[]"), None)
