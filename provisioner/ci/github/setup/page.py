"""The page on loopback from which a browser posts the manifest, and to which GitHub sends it back."""

import base64
import hashlib
import hmac
import json
import secrets
import signal
import subprocess
import sys
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

from flask import Flask, Response, make_response, redirect, render_template, request
from werkzeug.serving import WSGIRequestHandler, make_server

from provisioner.ci.github import permissions
from provisioner.ci.github.manifest import apps_page, is_organization, manifest
from provisioner.ci.github.setup.outcome import SetupState
from provisioner.ci.github.setup.wanted import Wanted
from provisioner.errors import FleetError
from provisioner.ops.operator import Operator
from provisioner.signals import handling
from provisioner.waiting import wait_until

_HOST = "127.0.0.1"
_SUBMIT = "document.forms[0].querySelector(`button`).click()"
_SUBMIT_DIGEST = base64.b64encode(hashlib.sha256(_SUBMIT.encode()).digest()).decode()
_HEADERS = {
    "Cache-Control": "no-store",
    # No form-action, since it would also stop the redirect to an organization's single sign-on.
    "Content-Security-Policy": (
        f"default-src 'none'; script-src 'sha256-{_SUBMIT_DIGEST}'; style-src 'unsafe-inline'; "
        "frame-ancestors 'none'"
    ),
    "Referrer-Policy": "strict-origin",
}
_SENDING_SECONDS = 5


class RetryableError(FleetError):
    """Nothing is lost yet: reloading the page tries again."""


class _Unlogged(WSGIRequestHandler):
    """A request's line holds GitHub's code."""

    def log(self, *_: Any) -> None:
        pass


class SetupPage:
    """`finish` is given GitHub's code. It runs in the server's thread, where Ctrl-C cannot cut it short.

    With `direct`, the terminal has said what these pages say, so the browser stops only at GitHub's two forms.
    """

    def __init__(
        self,
        wanted: Wanted,
        webhook_url: str | None,
        finish: Callable[[str], SetupState],
        operator: Operator,
        *,
        direct: bool,
    ) -> None:
        settings = wanted.settings
        self._is_direct, self._was_shown = direct, False
        self._is_org = True if settings.org else is_organization(settings.api_url, settings.owner)
        self._wanted, self._webhook_url = wanted, webhook_url
        self._finish, self._operator = finish, operator
        # Other users of this machine, and other sites in the browser, can reach the port but know neither.
        self._path, self._state = f"/{secrets.token_urlsafe(16)}", secrets.token_urlsafe(24)
        self._lock, self._sent = threading.Lock(), threading.Event()
        self._is_closed = False
        self._ending: SetupState | Exception | None = None
        site = Flask(__name__)
        site.get(self._path)(self._start)
        site.get(f"{self._path}/created")(self._created)
        site.after_request(self._with_headers)
        self._server = make_server(_HOST, 0, site, threaded=True, request_handler=_Unlogged)
        self.port = self._server.port
        self.url = f"http://{_HOST}:{self.port}{self._path}"

    @contextmanager
    def serving(self) -> Iterator[None]:
        """On leaving, it waits for a `finish` that is under way."""
        threading.Thread(target=self._server.serve_forever, args=(0.1,), daemon=True).start()
        try:
            yield
        finally:
            # A second Ctrl-C would lose the key.
            with handling((signal.SIGINT, signal.SIGTERM), lambda *_: None), self._lock:
                self._is_closed = True
            if self._ending:
                self._sent.wait(_SENDING_SECONDS)
            self._server.shutdown()

    def wait(self, seconds: float) -> None:
        # In short waits, since Windows lets Ctrl-C end no long one.
        wait_until(lambda: self._ending, 0.1, seconds)

    def outcome(self) -> SetupState | None:
        """None if the browser has not come back. Raises what `finish` raised."""
        if isinstance(self._ending, Exception):
            raise self._ending
        return self._ending

    def open_in_browser(self) -> None:
        """In a process of its own, since a browser may block, take over the terminal or write to stdout."""
        quiet = subprocess.DEVNULL
        command = [sys.executable, "-I", "-m", "webbrowser", "-t", self.url]
        subprocess.Popen(command, stdin=quiet, stdout=quiet, stderr=quiet, start_new_session=True)

    def _start(self) -> str:
        spec, settings = self._wanted.spec, self._wanted.settings
        owner = settings.owner
        buttons = (
            {f"Continue: {owner} is an organization": owner, f"Continue: {owner} is my account": None}
            if self._is_org is None
            else {"Continue on GitHub": owner if self._is_org else None}
        )
        # Only once, or the browser's Back button would lead forward again.
        goes_on, self._was_shown = self._is_direct and len(buttons) == 1 and not self._was_shown, True
        return render_template(
            "start.html",
            script=_SUBMIT if goes_on else None,
            fleet=spec.name,
            region=spec.region,
            settings=settings,
            permissions=permissions.needed(settings.org),
            manifest=json.dumps(manifest(spec.name, settings, f"{self.url}/created", self._webhook_url)),
            buttons={
                text: f"{apps_page(settings.api_url, org)}/new?state={self._state}"
                for text, org in buttons.items()
            },
        )

    def _created(self) -> Response:
        code, state = request.args.get("code"), request.args.get("state", "")
        if not code or not hmac.compare_digest(state.encode(), self._state.encode()):
            hint = "Start again from the address that the terminal shows."
            return _failure(FleetError("This is not GitHub's answer to this run.", hint), 400)
        with self._lock:
            if self._is_closed and self._ending is None:
                return _failure(FleetError("The command has ended.", "See the terminal."), 410)
            try:
                self._ending = self._ending or self._finish(code)
            except RetryableError as error:
                self._operator.warn(f"{error.message} {error.hint}")
                return _failure(error, 503)
            except Exception as error:
                self._ending = error
            if isinstance(self._ending, SetupState):
                install = self._ending.install_page if self._is_direct else None
                response = make_response(
                    redirect(install) if install else render_template("done.html", outcome=self._ending)
                )
            elif isinstance(self._ending, FleetError):
                response = _failure(self._ending, 500)
            else:
                response = _failure(FleetError("The set-up failed.", "See the terminal."), 500)
        response.call_on_close(self._sent.set)
        return response

    @staticmethod
    def _with_headers(response: Response) -> Response:
        response.headers.update(_HEADERS)
        return response


def _failure(error: FleetError, status: int) -> Response:
    return make_response(render_template("failed.html", error=error), status)
