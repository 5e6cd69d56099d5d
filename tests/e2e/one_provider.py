"""Lends the sandbox's quick provider to a Terraform that a test runs without --sandbox."""

import os
from contextlib import contextmanager

from provisioner.sandbox import tools
from provisioner.terraform.engine import Engine


@contextmanager
def one_provider(project, workdir):
    """The provider gets the project's variables as they are now."""
    engine = Engine(tools.terraform_program(), tools.TERRAFORM_VERSION, os.environ | project.env)
    with tools.with_one_provider(engine, workdir) as relayed:
        project.env["TF_REATTACH_PROVIDERS"] = relayed.environment["TF_REATTACH_PROVIDERS"]
        yield
        del project.env["TF_REATTACH_PROVIDERS"]
