"""`fleet github quickstart`: from a clone and a new AWS account to a fleet that waits for its first job.

It does what `doctor --fix`, `github setup`, `lock` and `apply` do, in the order that gets the slowest thing,
AWS's answer on the GPU quota, under way first. Each part finds what an earlier run has done.
"""

import os
import time
from dataclasses import replace
from pathlib import Path

from provisioner.aws.account import Account, usual_region
from provisioner.ci.github import permissions
from provisioner.ci.github.auth import App
from provisioner.ci.github.manifest import web_url
from provisioner.ci.github.setup.run import command_line, set_up
from provisioner.ci.github.setup.starter import WORKFLOW, first_spec, first_workflow
from provisioner.ci.github.setup.wanted import Choices, Wanted, read_wanted
from provisioner.errors import FleetError
from provisioner.github_api import GitHubError
from provisioner.images.store import LockStore
from provisioner.ops.apply import apply
from provisioner.ops.doctor import engine_checks, launch_checks
from provisioner.ops.doctor.ci import ci_checks
from provisioner.ops.doctor.remedies import Remedies
from provisioner.ops.doctor.results import Check, as_table, guarded
from provisioner.ops.images import lock
from provisioner.ops.operator import Operator
from provisioner.ops.session import Session
from provisioner.ops.specs import load_fleet
from provisioner.pull_requests import repository
from provisioner.spec.ci.block import repository_name
from provisioner.spec.load import disk_reader
from provisioner.spec.lock import lock_path
from provisioner.toolchain.picks import Fleet
from provisioner.waiting import wait_until

_POLL_SECONDS = 2


def quickstart(
    session: Session, choices: Choices, region: str | None, *, open_browser: bool, seconds: float
) -> None:
    """`seconds` is how long each of GitHub's two forms may take."""
    file, operator = session.file, session.operator
    new_spec = None if os.path.lexists(file) else _new_spec(session, choices, region)
    on_disk = disk_reader(file.parent)
    fleet = load_fleet(
        file, operator, lambda name: new_spec if new_spec and name == file.name else on_disk(name)
    )
    if region and region.strip().lower() != fleet.spec.region:
        raise FleetError("--region differs from region in the spec.", "Leave it out, or change the spec.")
    root = repository.root_of(file)
    if not (fleet.spec.ci or choices.org):
        choices = replace(choices, repos=_repositories(file, choices))
    file.parent.mkdir(parents=True, exist_ok=True)
    with session.account(fleet.spec) as account:
        # Before a file is written: without a sign-in, the spec would not have the profile's region.
        operator.note(f"Signed in as {account.user}, in {account}.")
        session, workflow = replace(session, signed_in=account), first_workflow(fleet)
        if new_spec:
            _write(file, new_spec, operator)
        if workflow and (new_spec or not fleet.spec.ci) and not os.path.lexists(root / WORKFLOW):
            _write(root / WORKFLOW, workflow, operator)
        remedies = _prepare_account(session, account, fleet, read_wanted(session, choices))
        _install_app(session, account, choices, open_browser, seconds)
        if not lock_path(file).exists():
            lock(session, update=False, solve=True)
        apply(session)
        _require_no_error(list(ci_checks(account, session.spec(), choices.api_url)), session)
    has_workflow = (root / WORKFLOW).is_file() and (root / WORKFLOW).read_bytes() == workflow
    _say_what_is_next(session, root, [file, lock_path(file), *[root / WORKFLOW] * has_workflow], remedies)


def _new_spec(session: Session, choices: Choices, region: str | None) -> bytes:
    repos = _repositories(session.file, choices)
    return first_spec(repos, region or usual_region(sandbox=session.sandbox))


def _repositories(file: Path, choices: Choices) -> list[str]:
    if choices.repos:
        return [repository_name(each) for each in choices.repos]
    if origin := repository.github_name(repository.root_of(file)):
        return [origin]
    raise FleetError(
        "This folder is not a clone of a GitHub repository.",
        "Run the command in one, or add --repo OWNER/NAME.",
    )


def _write(path: Path, content: bytes, operator: Operator) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(content)
    operator.note(f"Wrote {os.path.relpath(path)}")


def _prepare_account(session: Session, account: Account, fleet: Fleet, wanted: Wanted) -> Remedies:
    """Asks one question for all that comes before the plan, and then makes the requests to AWS."""
    operator, settings = session.operator, wanted.settings
    session.stand_in(fleet, account)
    # With the App's webhook, which needs a quota of its own.
    planned = replace(fleet, spec=fleet.spec.model_copy(update={"ci": wanted.spec.ci}))
    checks = [
        *launch_checks(account, LockStore(session.file, planned, account).fleet(), operator.note),
        *guarded("engine", lambda: engine_checks(session.sandbox)),
    ]
    if not fleet.lock:
        # That says to run `fleet lock`, which comes next.
        checks = [each for each in checks if (each.name, each.status) != ("images", "warning")]
    _require_no_error(checks, session)
    remedies = Remedies(account, checks, operator)
    deeds = remedies.deeds
    if settings.app_id is None:
        rights = ", ".join(f"{each.title}: {each.level}" for each in permissions.needed(settings.org))
        operator.note(f"The fleet signs in to GitHub as a private App, with these permissions. {rights}.")
        owner = f"{web_url(settings.api_url)}/{settings.owner}"
        deeds = [*deeds, f"store the key of a new App of {owner} in Parameter Store"]
    if deeds:
        operator.confirm(f"In {account}, {', and '.join(deeds)}?")
        remedies.carry_out()
    return remedies


def _require_no_error(checks: list[Check], session: Session) -> None:
    """Shows what is amiss. What can be asked of AWS stops nothing, and its hint would only mislead."""
    amiss = [check for check in checks if check.status in ("warning", "error")]
    if amiss:
        session.operator.result(as_table(replace(each, hint="") if each.remedy else each for each in amiss))
    if any(check.status == "error" and not check.remedy for check in amiss):
        raise FleetError("The fleet could not run a job yet.", "Mend that, and repeat the command.")


def _install_app(
    session: Session, account: Account, choices: Choices, open_browser: bool, seconds: float
) -> None:
    state = set_up(session, choices, open_browser=open_browser, seconds=seconds, direct=True)
    for fact in state.facts:
        session.operator.note(fact)
    if edit := next((step for step in state.steps if step.lines), None):
        raise FleetError(f"{edit.text}\n{edit.lines}", "Then repeat the command.")
    if state.installed:
        return
    settings = read_wanted(session, choices).settings
    page = state.install_page or "the App's settings"
    session.operator.note(
        f"Waiting for you to install the App on {', '.join(settings.repos) or settings.owner}: {page}"
    )

    def is_installed() -> bool:
        try:
            return bool(App.from_parameter(account.client("ssm"), settings, time.time()).installation())
        except GitHubError as error:
            if error.status == 404 or error.is_outage:
                return False
            raise FleetError(str(error), "Then repeat the command.") from None

    if not wait_until(is_installed, _POLL_SECONDS, seconds):
        message = f"The App was not installed within {seconds:,.0f} s."
        raise FleetError(message, f"Install it at {page} and repeat the command.")


def _say_what_is_next(session: Session, root: Path, files: list[Path], remedies: Remedies) -> None:
    say, names = session.operator.result, ", ".join(os.path.relpath(file) for file in files)
    if repository.stage(root, files):
        say(f"Staged {names}. Commit and push.")
    else:
        say(f"Add {names} to git, commit and push.")
    if root / WORKFLOW in files:
        say(f"That queues the first job, and `{command_line(session, 'status')} --watch` follows it.")
    if remedies.awaited:
        say(
            f"Jobs may stay queued until AWS grants the quota: {' '.join(remedies.awaited)}\n"
            f"After that, `{command_line(session, 'apply')}` bakes any image that is missing."
        )
