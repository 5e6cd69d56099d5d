"""SSH to a host through Session Manager: no open port, a key of your own, and a host key that is checked."""

import json
import os
import re
import shlex
import shutil
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

from platformdirs import user_state_path

from provisioner import names
from provisioner.aws.account import Account
from provisioner.aws.storage import read_tail
from provisioner.contract import keys
from provisioner.errors import FleetError
from provisioner.hosts.connection import Connection
from provisioner.hosts.lifecycle import POLL_SECONDS, Host, require_alive
from provisioner.waiting import polls
from provisioner.workers.inventory import Group, runs_windows

PLUGIN = "session-manager-plugin"
PLUGIN_HINT = "Install AWS's Session Manager plugin; the Systems Manager user guide has it for each OS."
USER = "fleet"
_WAIT_SECONDS = 20 * 60

join_command = subprocess.list2cmdline if sys.platform == "win32" else shlex.join


def require_programs(*, plugin: bool = True) -> None:
    hints = dict.fromkeys(("ssh", "ssh-keygen"), "Install OpenSSH.") | (
        {PLUGIN: PLUGIN_HINT} if plugin else {}
    )
    for program, hint in hints.items():
        if not shutil.which(program):
            raise FleetError(f"{program} is not on PATH.", hint)


def connect(
    account: Account,
    group: Group,
    host: Host,
    folder: Path,
    tunnel: list[str],
    tell: Callable[[str], None] = lambda _: None,
) -> Connection:
    """Hands the host this machine's public key, and waits until it has taken it."""
    folder = _key_folder(folder)
    key, known_hosts = folder / "id_ed25519", folder / f"{host.id}.known_hosts"
    if not key.exists():
        subprocess.run(["ssh-keygen", "-q", "-t", "ed25519", "-N", "", "-C", "fleet", "-f", key], check=True)
    public = key.with_suffix(".pub").read_bytes().strip()
    inbox = group.place(keys.INBOX, host.id, keys.AUTHORIZED_KEYS)
    for number in polls(POLL_SECONDS, _WAIT_SECONDS):
        # Each time round, since someone else may be adding theirs too.
        if public not in (others := read_tail(account.s3, inbox) or b""):
            account.s3.put_object(**inbox, Body=others + public + b"\n")
        host_key = read_tail(account.s3, group.place(keys.WORKERS, host.id, keys.HOST_KEY))
        if host_key and public in (
            read_tail(account.s3, group.place(keys.WORKERS, host.id, keys.AUTHORIZED_KEYS)) or b""
        ):
            break
        if not (host_key or number):
            tell(f"Waiting for the SSH server of {host.name}...")
        require_alive(account, host.instance)
    else:
        raise FleetError(f"{host.name} has no SSH server yet.", f"See `fleet logs {host.id}`.")
    known_hosts.write_bytes(b" ".join([host.id.encode(), *host_key.split()[:2]]) + b"\n")
    options = {
        "HostName": host.id,
        "User": USER,
        "IdentityFile": _path_option(key),
        "IdentitiesOnly": "yes",
        "UserKnownHostsFile": _path_option(known_hosts),
        "StrictHostKeyChecking": "yes",
        # Session Manager ends a session that has been silent for 20 minutes.
        "ServerAliveInterval": "15",
        "ProxyCommand": join_command(tunnel).replace("%", "%%"),
    }
    return Connection(
        host.name, options, runs_windows(host.instance.tags), host.expires.timestamp(), host.can_stop
    )


def _key_folder(wanted: Path) -> Path:
    """`wanted`, or a folder of the user's own if ssh cannot be given that path."""
    if _can_name(wanted):
        return wanted
    folder = user_state_path("fleet") / "ssh" / names.digest(ascii(str(wanted.resolve())))
    if not _can_name(folder):
        message = f"ssh cannot read a key from {wanted}: its path holds '${{' or a control character."
        raise FleetError(message, "Move the spec to another folder.")
    folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return folder


def _can_name(path: Path) -> bool:
    """ssh expands ${NAME} in the paths of keys, and has no escape for it, nor for a control character."""
    return not re.search(r"\$\{|[\x00-\x1f]", str(path))


def _path_option(path: Path) -> str:
    return json.dumps(path.as_posix().replace("%", "%%"), ensure_ascii=False)


def tunnel(account: Account, instance: str) -> int:
    """Joins stdin and stdout to the host's port 22, calling the plugin as the AWS CLI does."""
    ssm = account.client("ssm")
    request = {
        "Target": instance,
        "DocumentName": "AWS-StartSSHSession",
        "Parameters": {"portNumber": ["22"]},
    }
    session = ssm.start_session(**request)
    # In a variable, because a command line is open to every user of this machine.
    variable = "AWS_SSM_START_SESSION_RESPONSE"
    answer = json.dumps({key: session[key] for key in ("SessionId", "TokenValue", "StreamUrl")})
    arguments = [
        variable,
        account.region,
        "StartSession",
        os.environ.get("AWS_PROFILE", ""),
        json.dumps(request),
        ssm.meta.endpoint_url,
    ]
    # Ctrl-C is for the command that opened the connection, which others may share. This ends when ssh closes its input.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    environment = os.environ | {variable: answer}
    return subprocess.run([PLUGIN, *arguments], env=environment, start_new_session=True).returncode
