"""A real Gitea on loopback, with one pull request."""

import os
import subprocess
import time
from contextlib import contextmanager

from provisioner.github_api import GitHubClient, GitHubError
from provisioner.sandbox import conda
from tests.support import free_port

CONFIGURATION = """\
I_AM_BEING_UNSAFE_RUNNING_AS_ROOT = true
WORK_PATH = {folder}
[server]
HTTP_ADDR = 127.0.0.1
HTTP_PORT = {port}
ROOT_URL = http://127.0.0.1:{port}/
OFFLINE_MODE = true
DISABLE_SSH = true
STATIC_ROOT_PATH = {static}
[database]
DB_TYPE = sqlite3
[security]
INSTALL_LOCK = true
[cron.update_checker]
ENABLED = false
"""


@contextmanager
def gitea(folder):
    """Gives the API's address, and a token for each of the users `bot` and `other`."""
    prefix, port = conda.install("gitea=1.25.5"), free_port()
    folder.mkdir()
    (folder / "app.ini").write_text(
        CONFIGURATION.format(folder=folder, port=port, static=prefix / "share" / "gitea")
    )
    command = [prefix / "bin" / "gitea", "--config", folder / "app.ini"]
    env = os.environ | {"HOME": str(folder), "GITEA_WORK_DIR": str(folder)}

    def admin(*arguments):
        done = subprocess.run([*command, *arguments], env=env, capture_output=True, text=True)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    admin("migrate")
    tokens = {}
    for user in ("bot", "other"):
        details = ["--email", f"{user}@example.com", "--random-password", "--must-change-password=false"]
        admin("admin", "user", "create", "--username", user, *details)
        tokens[user] = admin(
            "admin", "user", "generate-access-token", "-u", user, "--raw", "--scopes", "all"
        ).split()[-1]
    url = f"http://127.0.0.1:{port}/api/v1"
    with subprocess.Popen([*command, "web"], env=env, stdout=subprocess.DEVNULL) as server:
        try:
            _open_pull_request(GitHubClient(url, tokens["bot"], patience=0))
            yield url, tokens
        finally:
            server.kill()


def _open_pull_request(api):
    for _ in range(600):
        try:
            api.call("GET", "/version")
            break
        except GitHubError:
            time.sleep(0.1)
    api.call("POST", "/user/repos", {"name": "ci", "auto_init": True, "default_branch": "main"})
    api.call("POST", "/repos/bot/ci/contents/note", {"content": "eA==", "new_branch": "change"})
    api.call("POST", "/repos/bot/ci/pulls", {"base": "main", "head": "change", "title": "Move to CUDA 12.8"})
