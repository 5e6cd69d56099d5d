"""Reads the variables of a reconciler's function that an earlier apply has set."""

from collections.abc import Mapping


def upgraded(variables: Mapping[str, str]) -> dict[str, str]:
    """A fleet without a job queue had FLEET_GITHUB too, as JSON's null."""
    return {name: value for name, value in variables.items() if (name, value) != ("FLEET_GITHUB", "null")}


def ledger_format(variables: Mapping[str, str]) -> int:
    """The newest format of the ledger that the function reads. One that reads only the first has no such variable."""
    return int(variables.get("FLEET_LEDGER_FORMAT", 1))
