"""Debian's Chromium, headless, over its DevTools pipe. It can reach no host but 127.0.0.1."""

import base64
import itertools
import json
import os
import shutil
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

from tests.host_tools import install_missing

_FLAGS = [
    "--headless",
    "--remote-debugging-pipe",
    # Its sandbox does not start as root. It opens only the tests' own pages.
    "--no-sandbox",
    "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1",
    "--no-proxy-server",
    "--disable-background-networking",
    "--disable-component-update",
    "--disable-features=MediaRouter",
    "--disable-dev-shm-usage",
    "--disable-gpu",
    "--no-first-run",
    "--window-size=1000,760",
]
_PATIENCE_SECONDS = 60


def _installed():
    install_missing({"chromium": "chromium fonts-dejavu-core"})
    return shutil.which("chromium")


class Tab:
    def __init__(self, channel):
        self._channel, self._unread, self._ids = channel, b"", itertools.count(1)
        self._session, self.events = {}, []
        target = self.call("Target.createTarget", url="about:blank")
        self._session = self.call("Target.attachToTarget", **target, flatten=True)
        for domain in ("Network", "Log"):
            self.call(f"{domain}.enable")

    def call(self, method, **params):
        id = next(self._ids)
        self._channel.sendall(
            json.dumps({"id": id, "method": method, "params": params, **self._session}).encode() + b"\0"
        )
        while (message := self._receive()).get("id") != id:
            self.events.append(message)
        if "error" in message:
            raise RuntimeError(f"{method}: {message['error']}")
        return message["result"]

    def _receive(self):
        while b"\0" not in self._unread:
            data = self._channel.recv(1 << 20)
            assert data, "Chromium ended."
            self._unread += data
        message, _, self._unread = self._unread.partition(b"\0")
        return json.loads(message)

    def evaluate(self, expression):
        return self.call("Runtime.evaluate", expression=expression, returnByValue=True)["result"].get("value")

    def wait_for(self, title):
        deadline, seen = time.monotonic() + _PATIENCE_SECONDS, None
        while seen != title:
            assert time.monotonic() < deadline, self.evaluate("document.body.innerText")
            time.sleep(0.05)
            # A page that is being left cannot answer.
            with suppress(RuntimeError):
                seen = self.evaluate("document.readyState == 'complete' && document.title")

    def click(self, selector):
        """With the mouse, so that what is hidden or covered is not clicked."""
        box = self.evaluate(
            f"document.querySelector({json.dumps(selector)}).getBoundingClientRect().toJSON()"
        )
        middle = {"x": box["x"] + box["width"] / 2, "y": box["y"] + box["height"] / 2}
        for kind in ("mousePressed", "mouseReleased"):
            self.call("Input.dispatchMouseEvent", type=kind, button="left", clickCount=1, **middle)

    def screenshot(self, path):
        path.write_bytes(base64.b64decode(self.call("Page.captureScreenshot")["data"]))

    def seen(self, method):
        return [event["params"] for event in self.events if event.get("method") == method]


@contextmanager
def chromium(folder):
    ours, theirs = socket.socketpair()
    ours.settimeout(_PATIENCE_SECONDS)
    # It reads from descriptor 3 and writes to 4.
    command = [
        "sh",
        "-c",
        'exec "$@" 3<&0 4>&0 </dev/null',
        "sh",
        _installed(),
        *_FLAGS,
        f"--user-data-dir={folder}",
    ]
    quiet = subprocess.DEVNULL
    home = os.environ | {"HOME": str(folder)}
    with (
        ours,
        subprocess.Popen(
            command, stdin=theirs, stdout=quiet, stderr=quiet, env=home, process_group=0
        ) as running,
    ):
        theirs.close()
        try:
            yield Tab(ours)
        finally:
            os.killpg(running.pid, signal.SIGKILL)
