"""A process that keeps one AWS provider running, and relays Terraform's gRPC calls to it until its stdin closes.

Left alone, each Terraform command starts the provider up to three times and loads the schemas of over 2,000 types,
which is most of its work. The relay hides the types that no module and no state names, and caches what the
provider says of itself.
"""

import hashlib
import os
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from pathlib import Path
from typing import Any

import grpc

from provisioner import assets
from provisioner.workspace import replacing

# Their answers depend only on the request and the provider's release.
_CACHED_CALLS = ("GetSchema", "GetResourceIdentitySchemas", "PrepareProviderConfig")
# What Terraform gives a provider that it starts. The cookie is public.
_HANDSHAKE = {
    "TF_PLUGIN_MAGIC_COOKIE": "d602bf8f470bc67ca7faa0386276bbdd4330efaf76d1a219cb4d6991ca9872b2",
    "PLUGIN_PROTOCOL_VERSIONS": "5",
}
# It would trace every call, and nothing reads that.
_QUIET = {"TF_LOG_SDK": "off", "TF_LOG_PROVIDER_AWS": "off"}
_ANY_SIZE = [("grpc.max_receive_message_length", -1)]


class Relay(grpc.GenericRpcHandler):  # type: ignore[misc]
    def __init__(self, provider: Any, cache: Path, in_state: str) -> None:
        self._provider, self._cache = provider, cache
        # A comment counts, so that one can keep a type that only older saved plans have.
        texts = [*assets.files("infra").values(), in_state.encode()]
        self._types = set(re.findall(rb"\baws_\w+", b"\n".join(texts)))

    def service(self, call: Any) -> Any:
        # Terraform does without the other services, which carry a plugin's output and its end.
        if not call.method.startswith("/tfplugin5.Provider/"):
            return None
        return grpc.unary_unary_rpc_method_handler(partial(self._answer, call.method))

    def _answer(self, method: str, request: bytes, _: object) -> bytes:
        ask = self._provider.unary_unary(method)
        if not method.endswith(_CACHED_CALLS):
            return bytes(ask(request))
        file = self._cache / hashlib.sha256(repr((method, request, sorted(self._types))).encode()).hexdigest()
        if not file.exists():
            with replacing(file) as draft:
                draft.write_bytes(only_types(self._types, ask(request)))
        return file.read_bytes()


def only_types(types: set[bytes], message: bytes) -> bytes:
    """Drops the map entries of other types from a protobuf message whose fields are each a tag, a size and a value."""
    kept, start = [], 0
    # An entry begins with its key. A size has seven bits in each byte, the lowest first.
    field = re.compile(rb".([\x80-\xff]*.)(?=\n(.)aws_|)", re.DOTALL)
    while found := field.match(message, start):
        value = found.end()
        end = value + sum((byte & 0x7F) << 7 * place for place, byte in enumerate(found[1]))
        if not found[2] or message[value + 2 : value + 2 + ord(found[2])] in types:
            kept.append(message[start:end])
        start = end
    return b"".join(kept)


def serve(program: str, socket: Path, cache: Path, in_state: str) -> None:
    environment = os.environ | _HANDSHAKE | _QUIET | {"PLUGIN_UNIX_SOCKET_DIR": str(socket.parent)}
    with subprocess.Popen([program], env=environment, stdout=subprocess.PIPE, text=True) as provider:
        try:
            assert provider.stdout is not None
            _, _, _, address, *_ = provider.stdout.readline().split("|")
            relay = Relay(grpc.insecure_channel(f"unix:{address}", _ANY_SIZE), cache, in_state)
            # Terraform makes ten calls at once, and one more to interrupt them.
            server = grpc.server(ThreadPoolExecutor(32), [relay], options=_ANY_SIZE)
            server.add_insecure_port(f"unix:{socket}")
            server.start()
            print("ready", flush=True)
            sys.stdin.read()
        finally:
            provider.kill()


if __name__ == "__main__":
    serve(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]), sys.argv[4])
