"""The throwaway root's first process. For each line of stdin it boots the machine, and prints an exit code.

A boot runs the start-up tasks, then the script given, then the tasks that it started.
"""

import json
import os
import signal
import subprocess
import sys
import threading
import traceback
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import main
import powershell
import s3
import system
import world

TOKEN = "stand-in-token"
PROGRAMS = (
    "cmd",
    "curl",
    "dism",
    "icacls",
    "msiexec",
    "pnputil",
    "robocopy",
    "schtasks",
    "secedit",
    "shutdown",
    "taskkill",
)


class Metadata(BaseHTTPRequestHandler):
    """IMDSv2: nothing is told without a token. S3 has the same port."""

    def do_PUT(self):
        if not self.path.startswith("/latest/"):
            s3.serve(self)
            return
        asked = self.path == "/latest/api/token" and self.headers["X-aws-ec2-metadata-token-ttl-seconds"]
        self.answer(asked and TOKEN)

    def do_GET(self):
        if not self.path.startswith("/latest/"):
            s3.serve(self)
        elif self.headers["X-aws-ec2-metadata-token"] != TOKEN:
            self.answer(None)
        elif self.path == "/latest/meta-data/iam/security-credentials/":
            self.answer("win")
        elif self.path == "/latest/meta-data/iam/security-credentials/win":
            self.answer(json.dumps(s3.ROLE, indent=2))
        elif self.path == "/latest/meta-data/services/domain":
            self.answer(world.read("machine")["domain"])
        elif self.path == "/latest/meta-data/instance-type":
            self.answer(world.read("machine")["instance_type"])
        elif self.path == "/latest/meta-data/autoscaling/target-lifecycle-state":
            self.answer(world.read("machine")["target_state"])
        elif self.path == "/latest/meta-data/instance-id":
            self.answer(world.read("machine")["instance_id"])
        elif self.path == "/latest/meta-data/iam/info":
            profile = "arn:aws:iam::012345678901:instance-profile/win"
            self.answer(json.dumps({"Code": "Success", "InstanceProfileArn": profile}, indent=2))
        else:
            world.record("metadata", [self.path])
            self.send_error(404)

    def answer(self, text):
        world.record("metadata", [self.path])
        self.send_response(200 if text else 401)
        self.send_header("Content-Type", "text/plain")
        self.end_headers()
        self.wfile.write((text or "").encode())

    def log_message(self, *arguments):
        pass


def run_tasks(due):
    for name, task in world.read("tasks").items():
        if due(task):
            system.run_task(name)


def boot(user, script=None):
    server = ThreadingHTTPServer(("127.0.0.1", 0), Metadata)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    machine = world.read("machine")
    endpoint = {"AWS_EC2_METADATA_SERVICE_ENDPOINT": f"http://127.0.0.1:{server.server_port}"}
    world.update("machine", variables=machine["variables"] | endpoint)
    for name in PROGRAMS:
        world.install(world.SYSTEM / f"{name}.exe", name)
    world.install(world.POWERSHELL, "powershell")
    world.install(world.PROGRAMS / "Amazon/EC2Launch/EC2Launch.exe", "ec2launch")
    if script:
        world.write(system.LAUNCH_STATE)
    for name in world.read("tasks"):
        system.update_task(name, State="Ready")
    if "sshd" in world.read("services"):
        world.update("services", sshd="stopped")

    run_tasks(lambda task: task["trigger"] == "startup" and task["endless"])
    run_tasks(lambda task: task["trigger"] == "startup" and not task["endless"])
    code = 0
    if script:
        code = subprocess.call([world.POWERSHELL, "-File", script], env=world.logon_variables(user))
        run_tasks(lambda task: task["State"] == "Queued")
    powershell.wait_for_steps_beside()
    return code


main.serve()
for request in sys.stdin:
    if not (child := os.fork()):
        os.dup2(os.open(os.devnull, os.O_RDONLY), 0)
        os.dup2(os.open(world.WORLD / "console.txt", os.O_WRONLY | os.O_CREAT | os.O_TRUNC | os.O_APPEND), 1)
        os.dup2(1, 2)
        seconds, *arguments = json.loads(request)
        signal.alarm(seconds)
        try:
            os._exit(boot(*arguments))
        except Exception:
            traceback.print_exc()
            os._exit(99)
    print(os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]), flush=True)
