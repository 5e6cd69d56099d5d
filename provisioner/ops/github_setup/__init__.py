"""`fleet github setup`: a GitHub App for the fleet, with its secrets stored and its webhook set."""

from provisioner.ops.github_setup.outcome import Outcome
from provisioner.ops.github_setup.run import set_up
from provisioner.ops.github_setup.wanted import Choices, wrong_choices
from provisioner.ops.github_setup.webhook import point_at_fleet

__all__ = ["Choices", "Outcome", "point_at_fleet", "set_up", "wrong_choices"]
