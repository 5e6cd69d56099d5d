"""`fleet github setup`: a GitHub App for the fleet, with its secrets stored and its webhook set."""

from provisioner.ci.github.setup.outcome import Outcome
from provisioner.ci.github.setup.run import set_up
from provisioner.ci.github.setup.wanted import Choices, wrong_choices
from provisioner.ci.github.setup.webhook import point_at_fleet

__all__ = ["Choices", "Outcome", "point_at_fleet", "set_up", "wrong_choices"]
