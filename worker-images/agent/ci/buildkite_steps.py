"""What the hooks read of a Buildkite job, and how they tell its steps and its page something.

As a program it is the agent's bootstrap, and runs fleet's two hooks around the real one. Buildkite's own hooks would
not do: the last of them comes before those of plugins, and ending a job's steps has to leave something that says why.
Its arguments are the hooks' own variables, each as NAME=VALUE.
"""

from __future__ import annotations

import json
import os
import signal
import subprocess
import sys
import tempfile
from collections.abc import Callable, Mapping
from pathlib import Path

# Python runs isolated, so that nothing else is on its path.
sys.path.insert(0, str(Path(__file__).absolute().parents[2]))

from agent.ci.buildkite_masks import run_masked
from provisioner.contract.caches import JobStart

# The agent reports this one as -1, as Buildkite does for an agent that is lost.
INFRASTRUCTURE_FAILURE = 125
ANNOTATE_SECONDS = 20
# With these a step's `env` would run its own code in a hook, or have Bash run none.
NOT_FOR_HOOKS = ("BASH_ENV", "BASH_FUNC_", "BASHOPTS", "SHELLOPTS", "PS4", "FLEET_POOL_", "FLEET_REPLACED_")


class CancelledError(Exception):
    """Its argument is the signal."""


def job_start(variables: Mapping[str, str]) -> JobStart:
    pipeline, build = variables["BUILDKITE_PIPELINE_SLUG"], variables["BUILDKITE_BUILD_ID"]
    return JobStart(pipeline, build, is_branch=not variables.get("BUILDKITE_TAG"))


def export(variables: Mapping[str, str], name: str, value: str, secret: str) -> None:
    """Sets a variable for the job, and for its containers. The job's log hides all of it."""
    hidden = ",".join(filter(None, [variables.get("BUILDKITE_REDACTED_VARS"), name]))
    with Path(variables["FLEET_JOB_ENV"]).open("a", encoding="utf-8") as file:
        file.write(f"{name}={value}\nBUILDKITE_REDACTED_VARS={hidden}\n")
    _propagate(variables, {name: value})


def share(variables: Mapping[str, str], defaults: Mapping[str, str], *, has_docker: bool) -> None:
    """The job has inherited these. A path of the machine would take the place of a container's own, as in CC."""
    _propagate(variables, {name: value for name, value in defaults.items() if not value.startswith("/")})


def add_to_summary(variables: Mapping[str, str], markdown: str) -> None:
    """On the job's own page, since a build can have hundreds."""
    options = ["--scope", "job", "--style", "info", "--context", "fleet-report"]
    command = [_agent(variables), "annotate", *options]
    subprocess.run(
        command, input=markdown.encode(), capture_output=True, check=True, timeout=ANNOTATE_SECONDS
    )


def _propagate(variables: Mapping[str, str], added: Mapping[str, str]) -> None:
    """The Docker plugins' `propagate-environment` passes on the names in this file."""
    with Path(variables["BUILDKITE_ENV_FILE"]).open(
        "r+", encoding="utf-8", errors="replace", newline=""
    ) as file:
        taken = {line.partition("=")[0] for line in file.read().splitlines()}
        for name in (name for name in added if name not in taken):
            file.write(f"{name}={json.dumps(added[name], ensure_ascii=False)}\n")


def _agent(variables: Mapping[str, str]) -> str:
    return str(
        Path(variables["BUILDKITE_BIN_PATH"], "buildkite-agent.exe" if os.name == "nt" else "buildkite-agent")
    )


def _run_hook(script: str, fixed: Mapping[str, str]) -> int:
    command = ["/bin/bash", "-e", script]
    if script.endswith(".ps1"):
        shell = Path(os.environ["SYSTEMROOT"], "System32/WindowsPowerShell/v1.0/powershell.exe")
        command = [str(shell), "-NoProfile", "-NonInteractive", "-ExecutionPolicy", "Bypass", "-File", script]
    kept = {name: value for name, value in os.environ.items() if not name.startswith(NOT_FOR_HOOKS)}
    return run_masked(command, {**kept, **fixed})


def _start(fixed: Mapping[str, str]) -> int:
    """Runs the first hook, and takes on the NAME=VALUE lines that it and the pool's own leave in FLEET_JOB_ENV."""
    with tempfile.TemporaryDirectory() as folder:
        (file := Path(folder, "env")).touch()
        print("~~~ Starting on fleet", flush=True)
        code = _run_hook(fixed["FLEET_STARTED_HOOK"], {**fixed, "FLEET_JOB_ENV": str(file)})
        lines = (line.partition("=") for line in file.read_text("utf-8-sig", "replace").splitlines())
        os.environ.update({name: value for name, _, value in lines if name.isidentifier()})
    return code


def _on_cancellation(handler: Callable[[int, object], None]) -> None:
    for name in ("SIGTERM", "SIGINT", "SIGHUP", "SIGQUIT", "SIGBREAK"):
        if hasattr(signal, name):
            signal.signal(getattr(signal, name), handler)


def _cancel(number: int, _: object) -> None:
    raise CancelledError(number)


def main(fixed: Mapping[str, str]) -> int:
    """Gives the exit code, or a signal's number as a negative one."""
    # Before any that the image has.
    os.environ["PATH"] = os.pathsep.join(
        [os.environ["BUILDKITE_BIN_PATH"], os.environ.get("PATH", os.defpath)]
    )
    try:
        # The first hook also refuses a job by a signal, and what it has said must still reach the log.
        _on_cancellation(_cancel)
        code = _start(fixed)
        # A cancellation signals the whole group, so the real bootstrap has it too. This waits for its plugins' cleanup.
        _on_cancellation(lambda *_: None)
    except CancelledError as error:
        return -int(error.args[0])
    if code:
        print("^^^ +++", flush=True)
    code = code or subprocess.call([_agent(os.environ), "bootstrap"])
    reason = Path(fixed["FLEET_END_REASON_FILE"])
    print(f"{'+++' if reason.exists() else '~~~'} Ending on fleet", flush=True)
    last = _run_hook(fixed["FLEET_COMPLETED_HOOK"], fixed)
    if reason.exists():
        from agent.one_job import SPOT_REASON  # only here, since it loads most of the agent

        return INFRASTRUCTURE_FAILURE if reason.read_text("utf-8").startswith(SPOT_REASON) else 1
    return code or last


def _end(code: int) -> None:
    """A step's retry rules can name the signal that ended the real bootstrap, or the status -1 that goes with it."""
    if code < 0 and sys.platform != "win32":
        if -code != signal.SIGKILL:
            signal.signal(-code, signal.SIG_DFL)
        signal.raise_signal(-code)
    sys.exit(code)


if __name__ == "__main__":
    _end(main(dict(argument.split("=", 1) for argument in sys.argv[1:])))
