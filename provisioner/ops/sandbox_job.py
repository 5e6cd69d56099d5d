"""`fleet sandbox job`: queues a job in the stand-in for the spec's CI system, and follows it to its end."""

import base64
import re
import shlex
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from provisioner.aws.account import fleet_clients
from provisioner.ci.sandbox_jobs import DEFAULT_BRANCH, JobEvent, JobRequest
from provisioner.ci.stand_in import stand_in_class
from provisioner.errors import FleetError, InterruptError
from provisioner.hosts.mirror.program import Destination
from provisioner.hosts.mirror.send import mirror
from provisioner.hosts.mirror.tree import CopyOptions, Tree
from provisioner.hosts.mirror.wire import PYTHON_ARGUMENTS
from provisioner.hosts.remote import LINUX_PYTHON, shell_line
from provisioner.ops.sandbox_ci import ACTION, booted_sandbox
from provisioner.ops.sandbox_wait import BootWatch, pools_for
from provisioner.ops.session import Session
from provisioner.sandbox.process import Sandbox
from provisioner.signals import uninterrupted
from provisioner.spec.diagnostics import quote
from provisioner.toolchain.picks import Fleet
from provisioner.workspace import local_folder

# Is given some of the job's log, and whether that is the job's own output and not its runner's or a hook's.
Show = Callable[[bytes, bool], None]
_ALIVE_SECONDS = 10
# What git forbids in the name of a branch or a tag.
_NOT_IN_A_REF = re.compile(r"[\x00-\x20\x7f~^:?*\[\\]|\.\.|@\{|//|(^|/)\.|^[-/]|[./]$|\.lock(/|$)|^$")


@dataclass(frozen=True)
class Options:
    repository: str | None = None
    ref: str = DEFAULT_BRANCH
    is_fork: bool = False
    copy: CopyOptions = field(default_factory=CopyOptions)


def run_job(session: Session, labels: list[str], command: list[str], options: Options, show: Show) -> int:
    """Return the job's exit code."""
    fleet = session.fleet(budget=False)
    if not fleet.spec.ci:
        raise FleetError(
            f"{session.file} names no CI system, so no job can be queued.",
            "Add `ci` to it and apply. Or run the command on a host: `fleet run --sandbox POOL -- COMMAND`.",
        )
    # A checkout replaces what an earlier job has left in its workspace.
    copy = CopyOptions(options.copy.include, options.copy.history, overwrite=True)
    tree = Tree.around(Path.cwd().resolve(), copy)
    job = describe_job(fleet, tree, labels, shell_line(command, windows=False), options)
    sandbox = booted_sandbox(local_folder(session.file, "sandbox"))
    if not sandbox:
        raise FleetError(
            "The sandbox is not booted, so no worker could take the job.",
            "Run `fleet sandbox boot` and `fleet apply --sandbox`, then repeat the command.",
        )
    with session.account(fleet.spec) as account:
        pools = pools_for(session, fleet, account, job)
        watch = BootWatch(fleet_clients(account, fleet.spec), pools, session.operator)
        if warning := tree.warning():
            session.operator.warn(warning)
        return follow_job(session, sandbox, fleet, job, tree, show, watch.look)


def describe_job(fleet: Fleet, tree: Tree, labels: Sequence[str], line: str, options: Options) -> JobRequest:
    assert fleet.spec.ci
    start = f"cd ./{shlex.quote(tree.folder.as_posix())}\n" if tree.folder.parts else ""
    commit = _resolved(tree, "HEAD") or JobRequest.commit
    ref = _full_ref(tree, options.ref)
    job = JobRequest(list(labels), f"{start}{line}\n", options.repository or "", ref, options.is_fork, commit)
    return stand_in_class(fleet.spec.ci.system).with_defaults(fleet, job, tree.root.name)


def follow_job(
    session: Session,
    sandbox: Sandbox,
    fleet: Fleet,
    job: JobRequest,
    tree: Tree,
    show: Show,
    while_queued: Callable[[], None],
) -> int:
    """Queue the job whether or not a pool would take it. Whatever ends this call early cancels the job."""
    began, operator, instance = time.monotonic(), session.operator, ""
    with _queued(sandbox, fleet, job) as send:
        operator.note(f"Queued {_title(job)}.")
        while True:
            for event in (JobEvent(**fields) for fields in send("events")["events"]):
                if event.kind == "started":
                    instance = event.text
                    operator.note(f"{instance} took the job after {time.monotonic() - began:.1f} s.")
                elif event.kind == "checkout":
                    to = Destination(instance, [*event.command, LINUX_PYTHON, *PYTHON_ARGUMENTS], event.text)
                    mirror(tree, to, local_folder(session.file, "mirror"), operator.warn)
                    send("copied")
                elif event.kind != "ended":
                    show(base64.b64decode(event.text), event.kind == "output")
                elif event.text:
                    raise FleetError(
                        event.text, f"See `fleet logs --sandbox {instance}`." if instance else ""
                    )
                else:
                    return event.exit_code
            if not instance:
                while_queued()


@contextmanager
def _queued(sandbox: Sandbox, fleet: Fleet, job: JobRequest) -> Iterator[Callable[[str], dict[str, Any]]]:
    """Gives the function that asks about the job."""
    assert fleet.spec.ci
    system, has_left = fleet.spec.ci.system, threading.Event()
    request = {"system": system, "queue": asdict(job), "settings": stand_in_class(system).settings(fleet)}

    def send(action: str) -> dict[str, Any]:
        return dict(sandbox.ask(ACTION, {"job": id, "action": action}))

    def keep_alive() -> None:
        """The main thread may be copying a large tree, or waiting for a pager."""
        while not has_left.wait(_ALIVE_SECONDS):
            with suppress(FleetError, OSError):
                send("alive")

    def leave() -> None:
        has_left.set()
        with uninterrupted(), suppress(FleetError, OSError):
            send("cancel")

    try:
        with ExitStack() as on_exit:
            with uninterrupted():
                id = sandbox.ask(ACTION, request)["id"]
                on_exit.callback(leave)
            threading.Thread(target=keep_alive, daemon=True).start()
            yield send
    except KeyboardInterrupt:
        raise InterruptError("Interrupted, so the job is cancelled.") from None


def _title(job: JobRequest) -> str:
    if job.pull_request:
        return f"a pull request to {job.repository}{' from a fork' if job.is_fork else ''}"
    return f"a push of {'the tag ' if job.is_tag else ''}{job.ref_name} to {job.repository}"


def _full_ref(tree: Tree, typed: str) -> str:
    """A bare name is a branch, unless the working tree has such a tag and no such branch."""
    is_known_kind = re.fullmatch(r"refs/((heads|tags)/.+|pull/[1-9][0-9]{0,8}/merge)|(?!refs/).+", typed)
    if _NOT_IN_A_REF.search(typed) or not is_known_kind:
        raise FleetError(
            f"--ref {quote(typed)} is not a branch, a tag or a pull request.",
            "Write one such as main, refs/tags/v1.0 or refs/pull/7/merge.",
        )
    if typed.startswith("refs/"):
        return typed
    branch, tag = f"refs/heads/{typed}", f"refs/tags/{typed}"
    return tag if _resolved(tree, tag) and not _resolved(tree, branch) else branch


def _resolved(tree: Tree, name: str) -> str:
    """Empty if there is no such thing, or no repository."""
    if "." not in tree.checkouts:
        return ""
    command = ["git", "-C", str(tree.root), "rev-parse", "--quiet", "--verify", name]
    return subprocess.run(command, capture_output=True, text=True).stdout.strip()
