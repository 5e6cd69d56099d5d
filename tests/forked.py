"""Runs the `fleet` command in a fork of a server that has done its imports, which are most of a short run.

The server is a process of its own, so that a command inherits none of the tests' threads, patches or caches.
`Project.start` and the installed wheel's tests start Python anew.
"""

import atexit
import gc
import json
import os
import select
import socket
import socketserver
import subprocess
import sys
import tempfile
import traceback
from functools import cache, partial
from importlib import import_module
from pathlib import Path
from types import SimpleNamespace

REPOSITORY = Path(__file__).parent.parent


def run_forked(arguments, folder, environment, typed):
    """Gives the exit code, stdout and stderr."""
    with (
        tempfile.TemporaryFile("w+") as stdin,
        tempfile.TemporaryFile("w+") as stdout,
        tempfile.TemporaryFile("w+") as stderr,
    ):
        stdin.write(typed)
        stdin.seek(0)
        with _ask(_commands_address(), arguments, folder, environment, (stdin, stdout, stderr)) as server:
            code = server.recv(16)
        stdout.seek(0)
        stderr.seek(0)
        assert code, f"The command was killed. {stderr.read()}"
        return int(code), stdout.read(), stderr.read()


def write_forking_program(path):
    """Writes a `fleet` for a shell to run, which hands its arguments and streams to the server."""
    path.write_text(
        f"#!{sys.executable} -S\n"
        f"import sys; sys.path.append({str(REPOSITORY)!r})\n"
        f"from {__name__} import hand_over; hand_over({_commands_address()!r})\n"
    )
    path.chmod(0o755)


def hand_over(address):
    server = _ask(address, sys.argv[1:], Path.cwd(), dict(os.environ), (sys.stdin, sys.stdout, sys.stderr))
    sys.exit(int(server.recv(16)))


def _commands_address():
    return _server_address(__name__, _server_address("tests.forked_emulator"))


def _ask(address, arguments, folder, environment, streams):
    """Has a server fork. Gives the connection, which closes when the fork ends."""
    server = socket.socket(socket.AF_UNIX)
    server.settimeout(900)
    server.connect(address)
    socket.send_fds(server, [b" "], [stream.fileno() for stream in streams])
    request = {"arguments": list(map(str, arguments)), "folder": str(folder), "environment": environment}
    server.sendall(json.dumps(request, default=str).encode() + b"\n")
    return server


class _ForkedSandbox:
    """Takes the place of the Popen that starts a sandbox."""

    def __init__(self, address, command, env, stdout, **_):
        with Path(os.devnull).open() as nothing:
            self._connection = _ask(address, command[-2:], Path.cwd(), env, (nothing, stdout, stdout))

    def poll(self):
        return 1 if select.select([self._connection], [], [], 0)[0] else None

    def kill(self):
        self._connection.close()


@cache
def _server_address(module, *arguments):
    folder = tempfile.TemporaryDirectory()
    with socket.create_server(f"{folder.name}/socket", family=socket.AF_UNIX) as listener:
        server = subprocess.Popen([sys.executable, "-m", module, *arguments], cwd=REPOSITORY, stdin=listener)
    for clean_up in (folder.cleanup, server.wait, server.kill):
        atexit.register(clean_up)
    return f"{folder.name}/socket"


class _Command(socketserver.StreamRequestHandler):
    def handle(self):
        for number, descriptor in enumerate(socket.recv_fds(self.request, 1, 3)[1]):
            os.dup2(descriptor, number)
            os.close(descriptor)
        sys.stdin, sys.stdout, sys.stderr = (os.fdopen(number, mode) for number, mode in enumerate("rww"))
        request, code = json.loads(self.rfile.readline()), 1
        os.environ.clear()
        os.environ.update(request["environment"])
        sys.argv, tempfile.tempdir = ["fleet", *request["arguments"]], None
        try:
            os.chdir(request["folder"])
            self.server.main()
        except SystemExit as exit:
            code = int(exit.code or 0)
        except BaseException:
            traceback.print_exc()
        sys.stdout.flush()
        sys.stderr.flush()
        self.wfile.write(str(code).encode())


class Server(socketserver.ForkingMixIn, socketserver.BaseServer):
    def __init__(self, main):
        super().__init__(None, _Command)
        self.main = main
        self.socket, self._parent = socket.socket(fileno=os.dup(0)), os.getppid()
        self.fileno, self.get_request = self.socket.fileno, self.socket.accept

    def close_request(self, request):
        request.close()

    def service_actions(self):
        super().service_actions()
        if os.getppid() != self._parent:
            sys.exit()


def share_botocores_files():
    """Each session would otherwise read AWS's API descriptions anew."""
    import botocore.session

    botocore.session.create_loader = cache(botocore.session.create_loader)


def _warm_up():
    import botocore.session

    os.environ["PYDANTIC_DISABLE_PLUGINS"] = "__all__"
    for module in ("apply", "diff", "doctor", "status"):
        import_module(f"provisioner.ops.{module}")
    import_module("typer.rich_utils")
    assert import_module("typer.main").get_command(import_module("provisioner.cli.main").app).commands
    # It builds the models' validators, and reads the catalog.
    import_module("provisioner.check").check(REPOSITORY / "provisioner/spec/starter.yaml")
    share_botocores_files()
    session = botocore.session.Session()
    for service in ("autoscaling", "ec2", "iam", "lambda", "s3", "ssm", "sts"):
        session.create_client(service, "us-east-1", aws_access_key_id="x", aws_secret_access_key="x")
    gc.freeze()


if __name__ == "__main__":
    _warm_up()
    import_module("provisioner.sandbox.process").subprocess = SimpleNamespace(
        Popen=partial(_ForkedSandbox, sys.argv[1]), DEVNULL=subprocess.DEVNULL
    )
    Server(import_module("provisioner.cli.main").main).serve_forever()
