"""Commands for a fleet that serves Jenkins."""

from typing import Annotated

import typer

from provisioner.cli import output
from provisioner.cli.options import DEFAULT_FILE, File, Sandbox
from provisioner.cli.terminal import session

app = typer.Typer(help="What a Jenkins controller needs to use the fleet.", no_args_is_help=True)


@app.command(epilog="Example: fleet jenkins config > casc/fleet.yaml")
def config(
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    policy: Annotated[
        bool, typer.Option("--policy", help="Print the controller's IAM policy instead.")
    ] = False,
) -> None:
    """Print Configuration-as-Code for the EC2 Fleet plugin, with one cloud for each pool."""
    from provisioner.ci.jenkins.operations import controller_configuration, controller_policy

    if policy:
        output.result_json(controller_policy(session(file, sandbox)))
    else:
        output.verbatim(controller_configuration(session(file, sandbox)).rstrip())
