"""Commands that check an account, and keep a running fleet in order."""

from dataclasses import asdict
from typing import Annotated

import typer

from provisioner.cli.options import DEFAULT_FILE, File, Format, Output, Sandbox, Yes
from provisioner.cli.terminal import session
from provisioner.errors import FleetError

app = typer.Typer()


@app.command(rich_help_panel="Fleet", epilog="Example: AWS_PROFILE=ci fleet doctor")
def doctor(
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    format: Output = Format.text,
    trust_api_url: Annotated[
        str | None,
        typer.Option(metavar="URL", help="Let the CI token be tried on this api_url before it is applied."),
    ] = None,
    fix: Annotated[
        bool,
        typer.Option("--fix", help="Offer to ask AWS for the paid plan and the quotas that are lacking."),
    ] = False,
    yes: Yes = False,
) -> None:
    """Check credentials, tools, quotas, zones, images and CI secrets before anything is billed."""
    from provisioner.ops.doctor import run_checks
    from provisioner.ops.doctor.results import Check, as_table

    def show(checks: list[Check]) -> None:
        rows = [{"name": c.name, "status": c.status, "message": c.message, "hint": c.hint} for c in checks]
        format.show({"checks": rows}, as_table(checks))

    checks = run_checks(session(file, sandbox, yes), show, trust_api_url, fix=fix)
    raise typer.Exit(any(check.status == "error" for check in checks))


@app.command(rich_help_panel="Workers", epilog="Example: fleet reconcile --dry-run")
def reconcile(
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    format: Output = Format.text,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what it would do.")] = False,
    retry: Annotated[
        str | None, typer.Option(metavar="POOL", help="First let a pool launch again without its backoff.")
    ] = None,
) -> None:
    """Run one pass of the reconciler, which otherwise runs each minute in Lambda."""
    from provisioner.ops.reconcile import reconcile_once

    outcome = reconcile_once(session(file, sandbox), dry_run=dry_run, retry=retry)
    actions = [
        {key: value for key, value in asdict(each).items() if key not in ("route", "deadline")}
        for each in outcome.actions
    ]
    format.show(
        {"dry_run": dry_run, "actions": actions, "errors": outcome.errors},
        "\n".join(f"{'would ' * dry_run}{action}" for action in outcome.actions) or "Nothing to do.",
    )
    if outcome.errors:
        raise FleetError("\n".join(outcome.errors), "The next pass tries again.")


@app.command(rich_help_panel="Workers", epilog="Example: fleet roll linux-gpu --batch 4")
def roll(
    pool: Annotated[str, typer.Argument(help="The pool.")],
    file: File = DEFAULT_FILE,
    sandbox: Sandbox = False,
    yes: Yes = False,
    format: Output = Format.text,
    batch: Annotated[
        int | None,
        typer.Option(min=1, help="How many may be out of service at once.", show_default="a quarter"),
    ] = None,
    force: Annotated[
        bool, typer.Option("--force", help="Also end workers whose jobs cannot be seen.")
    ] = False,
) -> None:
    """Replace a pool's stale workers as each goes idle. Safe to interrupt and repeat."""
    from provisioner.ops.roll import roll_pool

    ended = roll_pool(session(file, sandbox, yes), pool, batch=batch, force=force)
    format.show({"pool": pool, "ended": ended}, f"{pool} has no stale workers.")
