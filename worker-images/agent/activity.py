"""Tells whether anyone is using a host: a session, a command, a copy, an editor's save, or work on a GPU or CPU."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress

from agent.clock import Timer
from agent.context import Context
from agent.machine import Load, Process
from agent.report.gpus import GpuSampler

SAMPLE_SECONDS = 5
LOAD_SECONDS = 60
# More than an idle machine's own services take. It finds the work of containers, which are not the user's processes.
BUSY_CORES = 0.5
BUSY_GPU_PERCENT = 5
_SHELLS = {"bash", "sh", "dash", "zsh", "fish", "cmd", "powershell", "pwsh"}
# They stay when the work is over. What runs inside them is judged by itself.
_WAITING = {
    *("sshd", "sshd-session", "ssh-shellhost", "systemd", "(sd-pam)", "dbus-daemon", "dbus-broker"),
    *("dbus-broker-lau", "ssh-agent", "gpg-agent", "tmux", "tmux:", "screen", "sccache", "mspdbsrv", "vctip"),
}
_EDITOR = re.compile(r"[/\\]\.(vscode|vscodium|cursor|windsurf)-server|[/\\]RemoteDev[/\\]|\.zed_server")
# The shell of an editor's terminal is given a script from the editor's folder.
_TERMINAL = re.compile(r"shellIntegration|\s--(init-file|rcfile|init-command)\b")
# VS Code and its forks keep a copy of each save, in a folder for each file.
_SAVES = ".*-server/data/User/History/*"


def is_in_use(processes: Sequence[Process], earlier: Collection[int] = ()) -> bool:
    """An editor reconnects by itself for ever, so of its processes only what runs in its terminals counts.

    It also runs short commands all the time, so one of those must be among the `earlier` sample's ids too.
    """
    by_id = {each.id: each for each in processes}

    def ancestors(process: Process) -> Iterator[Process]:
        seen = {process.id}
        while process.parent in by_id and process.parent not in seen:
            process = by_id[process.parent]
            seen.add(process.id)
            yield process

    terminals = {each.id for each in processes if each.name in _SHELLS and _TERMINAL.search(each.command)}
    editors = {each.id for each in processes if _EDITOR.search(each.command)} - terminals
    launchers = {above.id for id in editors for above in ancestors(by_id[id]) if above.name in _SHELLS}
    launchers -= terminals
    for process in processes:
        above = list(ancestors(process))
        if process.id in editors or not any(each.is_job_users for each in (process, *above)):
            continue
        # What an editor has started with no shell in between is its own, such as a language server.
        starter = next((each for each in above if each.id in editors or each.name in _SHELLS), None)
        if starter and (starter.id in editors or (starter.id in launchers and process.name == "sleep")):
            continue
        if process.id not in earlier and any(each.id in editors for each in above):
            continue
        if _is_session(process) or process.name.lower() not in _SHELLS | _WAITING:
            return True
    return False


def _is_session(process: Process) -> bool:
    """A login with a terminal. Linux's sshd names that in its title, and Windows's starts cmd.exe with no command."""
    if process.name == "cmd":
        return not re.search(r'\s"?/[ck]\b', process.command, re.IGNORECASE)
    return process.name.startswith("sshd") and "@pts/" in process.command


class Activity:
    def __init__(self, context: Context) -> None:
        self._machine, self._gpus = context.machine, GpuSampler(context)
        self._sample = Timer(context.clock, SAMPLE_SECONDS)
        self._load_sample = Timer(context.clock, LOAD_SECONDS)
        self._load: Load | None = None
        self._last_trace, self._was_seen, self._earlier = 0, False, set[int]()

    def is_seen(self) -> bool:
        """Whether the latest sample has found any."""
        if self._sample.take():
            processes = self._machine.processes()
            # A list, since each of them must take its sample.
            signs = [
                self._uses_gpu(),
                self._uses_cpu(),
                self._has_new_trace(),
                is_in_use(processes, self._earlier),
            ]
            self._was_seen, self._earlier = any(signs), {each.id for each in processes}
        return self._was_seen

    def _uses_gpu(self) -> bool:
        if self._machine.settings["driver"] or self._machine.settings["image_driver"]:
            self._gpus.keep_running()
        return max((sample.percent or 0 for sample in self._gpus.take()), default=0) >= BUSY_GPU_PERCENT

    def _uses_cpu(self) -> bool:
        # A container is shown the load of the machine that it runs on.
        if "FLEET_CONTAINER" in self._machine.settings["env"] or not self._load_sample.take():
            return False
        before, now = self._load, self._machine.load()
        self._load = now
        if before is None or now.ticks <= before.ticks:
            return False
        return now.cores * (now.busy_ticks - before.busy_ticks) / (now.ticks - before.ticks) >= BUSY_CORES

    def _has_new_trace(self) -> bool:
        """Of what is over too soon for a sample to find it."""
        paths, before = self._machine.paths, self._last_trace
        for path in (paths.last_use, *paths.home.glob(_SAVES)):
            with suppress(OSError):
                self._last_trace = max(self._last_trace, path.stat().st_mtime_ns)
        return self._last_trace != before
