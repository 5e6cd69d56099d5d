"""Commands for a fleet that serves GitHub Actions."""

from dataclasses import asdict
from textwrap import indent
from typing import TYPE_CHECKING, Annotated

import typer

from provisioner.cli import output
from provisioner.cli.options import (
    DEFAULT_FILE,
    File,
    Format,
    Output,
    ReportFormat,
    Resources,
    Sandbox,
    Yes,
    short_time,
)
from provisioner.cli.terminal import session

if TYPE_CHECKING:
    from provisioner.ci.github.setup.outcome import SetupState
    from provisioner.ci.github.setup.wanted import Choices

app = typer.Typer(help="What GitHub needs to use the fleet.", no_args_is_help=True)


Org = Annotated[str | None, typer.Option(help="The organization, if the spec does not name it.")]
Repos = Annotated[
    list[str] | None,
    typer.Option(metavar="OWNER/NAME", help="A repository, if the spec names none. Repeat it for more."),
]
ApiUrl = Annotated[
    str | None,
    typer.Option(metavar="URL", help="GitHub Enterprise's API. Give it until it has been applied."),
]
NoWebhook = Annotated[
    bool, typer.Option("--no-webhook", help="Do without one. Jobs are then found by polling.")
]
NoBrowser = Annotated[bool, typer.Option("--no-browser", help="Only print the page's address.")]
Timeout = Annotated[
    int,
    typer.Option(
        metavar="TIME", parser=short_time, help="How long to wait for the browser, such as 90s or 10m."
    ),
]


@app.command(epilog="Example: fleet github quickstart --region us-west-2")
def quickstart(
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    yes: Yes = False,
    resources: Resources = False,
    region: Annotated[
        str | None, typer.Option(help="A new spec's region.", show_default="your profile's, or us-east-1")
    ] = None,
    org: Org = None,
    repo: Repos = None,
    api_url: ApiUrl = None,
    no_webhook: NoWebhook = False,
    no_browser: NoBrowser = False,
    timeout: Timeout = 900,
) -> None:
    """Give this repository GPU workers: a spec, the quota, a GitHub App, the fleet and a first workflow.

    It asks before it changes the account. A repeat carries on where the last run stopped.
    """
    from provisioner.ci.github.setup.quickstart import quickstart
    from provisioner.cli.reporting import Reporter

    choices = _choices(org, repo, api_url, no_webhook)
    asking = session(file, sandbox, yes, Reporter(file, ReportFormat.text, resources).show)
    quickstart(asking, choices, region, open_browser=not no_browser, seconds=timeout)


@app.command(epilog="Example: fleet github setup --repo acme/app")
def setup(
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    format: Output = Format.text,
    yes: Yes = False,
    org: Org = None,
    repo: Repos = None,
    api_url: ApiUrl = None,
    no_webhook: NoWebhook = False,
    no_browser: NoBrowser = False,
    timeout: Timeout = 900,
) -> None:
    """Create a GitHub App in the browser, store its secrets, and write it into the spec.

    `fleet apply` then points its webhook at the fleet. Once there is an App, it only sets the webhook.
    """
    from provisioner.ci.github.setup.run import set_up

    choices = _choices(org, repo, api_url, no_webhook)
    outcome = set_up(session(file, sandbox, yes), choices, open_browser=not no_browser, seconds=timeout)
    if format is Format.json:
        output.result_json(asdict(outcome))
    else:
        output.verbatim(_text(outcome))


def _choices(org: str | None, repos: list[str] | None, api_url: str | None, no_webhook: bool) -> "Choices":
    from provisioner.ci.github.setup.wanted import Choices, wrong_choices

    choices = Choices(org, repos or (), api_url, webhook=not no_webhook)
    if wrong := wrong_choices(choices):
        raise typer.BadParameter(wrong)
    return choices


def _text(outcome: "SetupState") -> str:
    lines = [
        *map(output.fitted, outcome.facts),
        "",
        "Next:" if outcome.steps else "Nothing is left to do. `fleet doctor` checks the App.",
    ]
    for number, step in enumerate(outcome.steps, 1):
        lines.append(output.fitted(f"{number}. {step.text} {step.url or ''}".rstrip()))
        if step.lines:
            # Not indented where it is a whole block, so that it can be pasted as it is.
            lines += ["", indent(step.lines, "" if step.lines.startswith("ci:") else "    "), ""]
    return "\n".join(lines).rstrip()
