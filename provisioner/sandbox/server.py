"""The emulator's process: moto on loopback, until it is stopped, idle or its folder is gone."""

import gc
import json
import logging
import os
import sys
import threading
import time
from collections.abc import Iterable
from contextlib import nullcontext
from functools import cache
from pathlib import Path
from wsgiref.types import StartResponse, WSGIApplication, WSGIEnvironment

import botocore.loaders
import botocore.session
from filelock import FileLock
from werkzeug.serving import make_server

from provisioner.sandbox import images
from provisioner.sandbox.process import ADDRESS_FILE, ALIVE_FILE, CONTROL_PATH
from provisioner.sandbox.replies import WholeReplies

IDLE_SECONDS = 4 * 3600
_WATCH_SECONDS = 1


class Middleware:
    """Wraps moto: it takes the stop request, notes activity, and lets one request in at a time."""

    def __init__(self, emulator: WSGIApplication, token: str) -> None:
        self.stopping = threading.Event()
        self.last_request = time.monotonic()
        self._emulator = emulator
        self._stand_in_path = f"{CONTROL_PATH}{token}/stand-in"
        self._stop_path = f"{CONTROL_PATH}{token}/stop"
        # moto's tables are plain dicts, and Terraform sends ten requests at once.
        self._turn = threading.Lock()

    def __call__(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        self.last_request = time.monotonic()
        if environ["PATH_INFO"] == self._stop_path:
            self.stopping.set()
            start_response("204 No Content", [])
            return []
        if environ["PATH_INFO"] == self._stand_in_path:
            return self._stand_in(environ, start_response)
        if environ["REQUEST_METHOD"] == "CONNECT":
            start_response("403 Forbidden", [])
            return [b"The sandbox reaches nothing outside this machine.\n"]
        # An upload may be slow to arrive, and must not hold up the rest.
        is_upload = environ["REQUEST_METHOD"] == "PUT" and not _is_conditional(environ)
        with nullcontext() if is_upload else self._turn:
            return self._emulator(environ, start_response)

    def _stand_in(self, environ: WSGIEnvironment, start_response: StartResponse) -> Iterable[bytes]:
        # Here, because moto must not be imported before it has been told its images.
        from provisioner.sandbox.stand_ins import make_stand_ins

        with self._turn:
            made = make_stand_ins(json.loads(environ["wsgi.input"].read(int(environ["CONTENT_LENGTH"]))))
        start_response("200 OK", [("Content-Type", "application/json")])
        return [json.dumps(made).encode()]


def _is_conditional(environ: WSGIEnvironment) -> bool:
    """Of two racing conditional writes, such as Terraform's lock, only one may win."""
    return "HTTP_IF_NONE_MATCH" in environ or "HTTP_IF_MATCH" in environ


def tune() -> None:
    """Spares moto from reading AWS's API descriptions for each session, and the collector from going over them."""
    botocore.session.create_loader = cache(botocore.loaders.create_loader)
    gc.set_threshold(200_000)


def serve(folder: Path, token: str) -> None:
    tune()
    images.announce(folder)
    # moto reads its list of images as it is imported.
    from moto.moto_server.werkzeug_app import (
        DomainDispatcherApplication,
        MotoRequestHandler,
        create_backend_app,
    )

    from provisioner.sandbox import patches

    class Handler(WholeReplies, MotoRequestHandler):
        pass

    patches.patch_moto()
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    middleware = Middleware(DomainDispatcherApplication(create_backend_app), token)
    server = make_server("127.0.0.1", 0, middleware, threaded=True, request_handler=Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()

    idle_seconds = float(os.environ.get("FLEET_SANDBOX_IDLE_SECONDS", IDLE_SECONDS))
    address, draft = folder / ADDRESS_FILE, folder / f"{ADDRESS_FILE}.new"
    draft.write_text(json.dumps({"port": server.port, "token": token, "pid": os.getpid()}))
    with FileLock(folder / ALIVE_FILE):
        draft.replace(address)
        middleware.last_request = time.monotonic()
        while not middleware.stopping.wait(_WATCH_SECONDS):
            if time.monotonic() - middleware.last_request > idle_seconds or not _is_ours(address, token):
                break
        # At once and with the lock held, so that whoever gets the lock knows that the process is gone.
        os._exit(0)


def _is_ours(address: Path, token: str) -> bool:
    try:
        return token in address.read_text()
    except OSError:
        return False


if __name__ == "__main__":
    serve(Path(sys.argv[1]), sys.argv[2])
