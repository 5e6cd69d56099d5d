"""Stands in for `buildkite-agent start`, `bootstrap` and `annotate`, after the real one's source. Python 3.9."""

from __future__ import annotations

import base64
import json
import os
import shlex
import signal
import subprocess
import sys
import tempfile
import threading
import time
from contextlib import closing, suppress
from http.client import HTTPConnection
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

_REJECTED, _SETUP_FAILURE = 27, 125
_GRACE_SECONDS = 10
_REDACTED = "*_PASSWORD,*_SECRET,*_TOKEN"  # the first of the real one's
# The real one takes all of its settings out of the environment.
_SETTINGS = (
    *("AGENT_TOKEN", "AGENT_ACQUIRE_JOB", "AGENT_QUEUE", "AGENT_ENDPOINT", "AGENT_NAME"),
    *("BOOTSTRAP_SCRIPT_PATH", "BUILD_PATH", "HOOKS_PATH", "PLUGINS_PATH"),
)


class RefusedError(Exception):
    def __init__(self, status: int, text: str) -> None:
        super().__init__(f"{status} {text}")
        self.status = status


class Api:
    def __init__(self, endpoint: str, token: str) -> None:
        self._address, self._token = urlsplit(endpoint), token

    def call(self, action: str, **body: object) -> Any:
        headers = {"Authorization": f"Token {self._token}", "Content-Type": "application/json"}
        with closing(HTTPConnection(self._address.netloc)) as server:
            server.request("POST", f"{self._address.path}/agent/{action}", json.dumps(body), headers)
            response = server.getresponse()
            text = response.read().decode().strip()
        if response.status != 200:
            raise RefusedError(response.status, text)
        return json.loads(text)

    def stream(self, action: str, process: subprocess.Popen[bytes]) -> None:
        assert process.stdout
        while data := os.read(process.stdout.fileno(), 2**16):
            self.call(action, data=base64.b64encode(data).decode())


def log(level: str, text: str) -> None:
    print(f"{time.strftime('%F %T')} {level:6} {text}", file=sys.stderr, flush=True)


def run_streaming(api: Api, action: str, process: subprocess.Popen[bytes]) -> int:
    """A program that the job leaves running may keep the pipe open."""
    reader = threading.Thread(target=api.stream, args=(action, process), daemon=True)
    reader.start()
    code = process.wait()
    reader.join(_GRACE_SECONDS)
    return code


def start() -> int:
    settings = {name: os.environ.pop(f"BUILDKITE_{name}", "") for name in _SETTINGS}
    endpoint, id = settings["AGENT_ENDPOINT"], settings["AGENT_ACQUIRE_JOB"]
    log("INFO", "Registering agent with Buildkite...")
    try:
        job = Api(endpoint, settings["AGENT_TOKEN"]).call("acquire", job=id, name=settings["AGENT_NAME"])
    except RefusedError as error:
        if error.status != 422:
            print(f"buildkite-agent: fatal: failed to register agent: {error}", file=sys.stderr)
            return 1
        log("ERROR", f"Buildkite rejected the call to acquire the job: {error}")
        log("INFO", "Disconnected")
        return _REJECTED
    url, api = f"{job['env']['BUILDKITE_BUILD_URL']}#{id}", Api(endpoint, job["token"])
    log("INFO", f"Starting job at {url}")
    with tempfile.NamedTemporaryFile("w", encoding="utf-8") as file:
        file.writelines(f"{name}={json.dumps(value)}\n" for name, value in job["env"].items())
        file.flush()
        own = {
            name: str(Path(settings[name]).absolute())
            for name in ("BUILD_PATH", "HOOKS_PATH", "PLUGINS_PATH")
        }
        own |= {"AGENT_ENDPOINT": endpoint, "AGENT_ACCESS_TOKEN": job["token"], "ENV_FILE": file.name}
        own |= {"AGENT_NAME": settings["AGENT_NAME"], "BIN_PATH": str(Path(__file__).parent)}
        own["REDACTED_VARS"] = os.environ.get("BUILDKITE_REDACTED_VARS", _REDACTED)
        Path(own["BUILD_PATH"]).mkdir(parents=True, exist_ok=True)
        # The job's variables outrank the machine's, in the bootstrap too.
        process = subprocess.Popen(
            shlex.split(settings["BOOTSTRAP_SCRIPT_PATH"]),
            env={**os.environ, **job["env"], **{f"BUILDKITE_{name}": value for name, value in own.items()}},
            cwd=own["BUILD_PATH"],
            stdin=subprocess.DEVNULL,
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            start_new_session=True,
        )
        threading.Thread(target=watch_for_cancellation, args=(api, process), daemon=True).start()
        code = run_streaming(api, "log", process)
    api.call("finish", exit_status=-1 if code < 0 or code == _SETUP_FAILURE else code)
    log("INFO", f"Finished job at {url}")
    log("INFO", "Disconnected")
    return 0


def watch_for_cancellation(api: Api, process: subprocess.Popen[bytes]) -> None:
    with suppress(RefusedError, ProcessLookupError):
        while api.call("state")["state"] == "running":
            time.sleep(1)
        os.killpg(process.pid, signal.SIGTERM)
        time.sleep(_GRACE_SECONDS)
        os.killpg(process.pid, signal.SIGKILL)


def bootstrap(api: Api) -> int:
    """It runs no hook and no plugin, and the checkout is a copy of the working tree."""
    parts = ("BUILD_PATH", "AGENT_NAME", "ORGANIZATION_SLUG", "PIPELINE_SLUG")
    folder = Path(*(os.environ[f"BUILDKITE_{name}"] for name in parts))
    folder.mkdir(parents=True, exist_ok=True)
    print("~~~ Preparing working directory", flush=True)
    api.call("checkout", folder=str(folder))
    while not api.call("tree")["is_there"]:
        pass
    print("~~~ Running commands", flush=True)
    os.environ["BUILDKITE_BUILD_CHECKOUT_PATH"] = str(folder)
    os.environ["PATH"] += os.pathsep + os.environ["BUILDKITE_BIN_PATH"]
    command = ["/bin/bash", "-e", "-c", os.environ["BUILDKITE_COMMAND"]]
    process = subprocess.Popen(command, cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    code = run_streaming(api, "output", process)
    return 128 - code if code < 0 else code


def main() -> int:
    command = "".join(sys.argv[1:2])
    if command == "start":
        return start()
    if command not in ("bootstrap", "annotate"):
        print(f"The sandbox's buildkite-agent has no command {command!r}.", file=sys.stderr)
        return 3
    api = Api(os.environ["BUILDKITE_AGENT_ENDPOINT"], os.environ["BUILDKITE_AGENT_ACCESS_TOKEN"])
    if command == "bootstrap":
        return bootstrap(api)
    has_text = sys.argv[2:] and not sys.argv[2].startswith("-")
    api.call("annotate", body=sys.argv[2] if has_text else sys.stdin.read())
    return 0
