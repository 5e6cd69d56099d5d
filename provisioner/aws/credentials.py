"""Shares boto3's credentials with Terraform, for profiles that it cannot use by itself.

They are served on loopback, in the protocol that AWS's SDKs use in containers. Unlike keys in the environment,
they can be renewed during a long apply; unlike a file, they leave nothing on disk.
"""

import json
import os
import secrets
import threading
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta
from http.server import BaseHTTPRequestHandler
from socketserver import ThreadingTCPServer
from typing import Any

from botocore.exceptions import BotoCoreError, ClientError

from provisioner.aws import errors
from provisioner.aws.account import Account

# The S3 backend does not know `aws login` or boto's own files. A process may ask questions, like an MFA
# profile, and Terraform runs without a terminal.
_METHODS = ("login", "custom-process", "boto-config", "ec2-credentials-file")
_PROFILE_KEYS = {"login_session", "mfa_serial", "credential_process"}
# Terraform would prefer these to the server.
_OTHER_SOURCES = (
    "AWS_PROFILE",
    "AWS_DEFAULT_PROFILE",
    "AWS_ACCESS_KEY",
    "AWS_SECRET_",
    "AWS_SESSION_TOKEN",
    "AWS_WEB_IDENTITY_",
    "AWS_ROLE_",
    "AWS_CONTAINER_",
)
# What a profile holds besides credentials. Each has a variable of the same name.
_SETTINGS = (
    "region",
    "ca_bundle",
    "endpoint_url",
    "ignore_configured_endpoint_urls",
    "use_fips_endpoint",
    "use_dualstack_endpoint",
    "max_attempts",
    "retry_mode",
)
# boto3 renews credentials at least this long before they end.
_VALID_FOR = timedelta(seconds=60)
# With TF_LOG, Terraform logs each answer up to the line that passes 4 KB. The credentials come after that.
_LOG_FILLER = b" " * 4096 + b"\n"


def needs_sharing(account: Account) -> bool:
    """Whether Terraform would fail, or ask a question, where boto3 has signed in."""
    session = account.botocore
    credentials = session.get_credentials()
    if credentials is None or credentials.method != "assume-role":
        return credentials is not None and credentials.method in _METHODS
    profiles, name, seen = session.full_config["profiles"], session.profile or "default", set()
    while name in profiles and name not in seen:
        if _PROFILE_KEYS & profiles[name].keys():
            return True
        seen.add(name)
        name = profiles[name].get("source_profile")
    return False


@contextmanager
def shared_credentials(
    account: Account | None, environment: Mapping[str, str]
) -> Iterator[Mapping[str, str]]:
    """Gives the environment in which a program signs in as `account`, until the block ends."""
    if account is None:
        yield environment
        return
    with _Server(account) as server:
        threading.Thread(target=server.serve_forever, args=(0.02,), daemon=True).start()
        try:
            yield {
                **_profile_settings(account),
                **{name: value for name, value in environment.items() if not name.startswith(_OTHER_SOURCES)},
                "AWS_CONFIG_FILE": os.devnull,
                "AWS_SHARED_CREDENTIALS_FILE": os.devnull,
                "AWS_CONTAINER_CREDENTIALS_FULL_URI": f"http://127.0.0.1:{server.server_address[1]}/",
                "AWS_CONTAINER_AUTHORIZATION_TOKEN": server.password,
            }
        finally:
            server.shutdown()


def _profile_settings(account: Account) -> dict[str, str]:
    """The profile's other settings as variables, since its file is hidden from the program."""
    profile = account.botocore.get_scoped_config()
    services = account.botocore.full_config.get("services", {}).get(profile.get("services"), {})
    return {f"AWS_{key.upper()}": profile[key] for key in _SETTINGS if key in profile} | {
        f"AWS_ENDPOINT_URL_{service.upper()}": settings["endpoint_url"]
        for service, settings in services.items()
        if "endpoint_url" in settings
    }


class _Server(ThreadingTCPServer):
    daemon_threads = True

    def __init__(self, account: Account) -> None:
        super().__init__(("127.0.0.1", 0), _Handler)
        self.credentials: Any = account.botocore.get_credentials()
        # Other users of the machine can reach the port, but cannot read the program's environment.
        self.password = secrets.token_urlsafe(32)


class _Handler(BaseHTTPRequestHandler):
    server: _Server

    def do_GET(self) -> None:
        given = self.headers.get("Authorization", "")
        if not secrets.compare_digest(given.encode(), self.server.password.encode()):
            self._answer(403, code="AccessDenied", message="The authorization token is wrong.")
            return
        try:
            current = self.server.credentials.get_frozen_credentials()
        except (BotoCoreError, ClientError) as error:
            self._answer(400, code="ExpiredToken", message=errors.explain(error).message)
        except RuntimeError:
            # botocore's word for credentials that are still expired after a refresh.
            self._answer(400, code="ExpiredToken", message="The credentials could not be renewed.")
        else:
            self._answer(
                200,
                AccessKeyId=current.access_key,
                SecretAccessKey=current.secret_key,
                Token=current.token or "",
                Expiration=f"{datetime.now(UTC) + _VALID_FOR:%Y-%m-%dT%H:%M:%SZ}",
            )

    def _answer(self, status: int, **fields: str) -> None:
        body = _LOG_FILLER + json.dumps(fields).encode()
        self.send_response(status)
        self.send_header("Content-Type", "application/json")
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, format: str, *args: Any) -> None:
        """Requests would otherwise be printed among the command's own output."""
