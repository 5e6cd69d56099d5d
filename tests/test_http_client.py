"""The HTTP client that all of fleet shares."""

import base64
import gzip
import ipaddress
import socket
import ssl
import threading
from datetime import UTC, datetime, timedelta

import pytest
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from werkzeug import Request, Response
from werkzeug.serving import make_server
from werkzeug.utils import redirect

from provisioner.http_client import NoResponseError, request
from tests.support import serving

LOGIN = {"Authorization": "Bearer secret"}


@pytest.fixture(autouse=True)
def without_proxies(monkeypatch):
    for name in ("http_proxy", "https_proxy", "no_proxy"):
        monkeypatch.delenv(name, raising=False)
        monkeypatch.delenv(name.upper(), raising=False)


@Request.application
def echo(asked):
    if "to" in asked.args:
        return redirect(asked.args["to"], 301)
    if asked.path == "/loop":
        return redirect("/loop")
    login = asked.headers.get("Authorization") or asked.headers.get("Proxy-Authorization")
    return Response(f"{asked.method} {asked.host} {login} {asked.get_data(as_text=True)}".strip())


@pytest.fixture(scope="module")
def servers():
    with serving(echo) as one, serving(echo) as other:
        yield one, other


def fetch(url, method="GET", **options):
    with request(method, url, timeout=30, **options) as response:
        return response.status, response.read().decode("latin-1")


def host(url):
    return url.removeprefix("http://")


def test_a_redirect_within_the_host_repeats_the_request(servers):
    one, _ = servers
    answer = fetch(f"{one}/?to=/new", "POST", headers=LOGIN, body=b"body")
    assert answer == (200, f"POST {host(one)} Bearer secret body")
    assert fetch(f"{one}/loop")[0] == 302


def test_another_host_gets_no_login_and_no_write(servers):
    one, other = servers
    assert fetch(f"{one}/?to={other}", headers=LOGIN) == (200, f"GET {host(other)} None")
    assert fetch(f"{one}/?to={other}/?to={one}", headers=LOGIN) == (200, f"GET {host(one)} None")
    assert fetch(f"{one}/?to={other}", "POST", headers=LOGIN, body=b"body")[0] == 301
    assert fetch(f"{one}/?to={other}", may_follow=lambda _: False)[0] == 301


@pytest.mark.parametrize("scheme", ["http://", ""])
def test_the_proxy_variables_hold_with_a_login_and_exceptions(servers, monkeypatch, scheme):
    one, proxy = servers
    monkeypatch.setenv("http_proxy", f"{scheme}me:p%40s%E2%82%AC@{host(proxy)}")
    assert fetch(one)[1] == f"GET {host(one)} Basic {base64.b64encode('me:p@s€'.encode()).decode()}"
    assert fetch(one, use_proxy=False)[1] == f"GET {host(one)} None"
    monkeypatch.setenv("no_proxy", "example.test,127.0.0.1")
    assert fetch(one)[1] == f"GET {host(one)} None"


def test_a_body_is_not_decoded():
    packed = gzip.compress(b"archive")
    with serving(Response(packed, headers={"Content-Encoding": "gzip"})) as url:
        assert fetch(url)[1].encode("latin-1") == packed


def test_a_failure_names_its_cause_and_not_the_address():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        with pytest.raises(NoResponseError, match=r"^Connection refused$"):
            fetch(f"http://127.0.0.1:{closed.getsockname()[1]}/secret")
        closed.listen()
        url = f"http://127.0.0.1:{closed.getsockname()[1]}/secret"
        with pytest.raises(NoResponseError, match=r"^timed out$"), request("GET", url, timeout=0.01):
            pass


def test_a_certificate_is_trusted_only_through_the_systems_store_or_ssl_cert_file(tmp_path, monkeypatch):
    key, now, pem = ec.generate_private_key(ec.SECP256R1()), datetime.now(UTC), serialization.Encoding.PEM
    name = x509.Name.from_rfc4514_string("CN=test")
    certificate = (
        x509.CertificateBuilder(name, name, key.public_key(), 1, now - timedelta(1), now + timedelta(1))
        .add_extension(
            x509.SubjectAlternativeName([x509.IPAddress(ipaddress.ip_address("127.0.0.1"))]), False
        )
        .sign(key, hashes.SHA256())
    )
    (file := tmp_path / "own.pem").write_bytes(
        certificate.public_bytes(pem)
        + key.private_bytes(pem, serialization.PrivateFormat.PKCS8, serialization.NoEncryption())
    )
    (context := ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)).load_cert_chain(file)
    server = make_server("127.0.0.1", 0, echo, ssl_context=context)
    threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
    try:
        with pytest.raises(NoResponseError, match="CERTIFICATE_VERIFY_FAILED"):
            fetch(url := f"https://127.0.0.1:{server.port}")
        monkeypatch.setenv("SSL_CERT_FILE", str(file))
        assert fetch(url)[0] == 200
        # The store is read once, and not for each request.
        file.write_text("")
        assert fetch(url)[0] == 200
        with pytest.raises(NoResponseError, match="match"):
            fetch(f"https://localhost:{server.port}")
    finally:
        server.shutdown()
