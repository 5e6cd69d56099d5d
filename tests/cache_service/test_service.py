"""The cache service between a plain HTTP client and MinIO."""

import os
import socket
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack
from dataclasses import replace
from http.client import IncompleteRead

import pytest

from agent.cache import store
from agent.cache.s3 import S3Client, S3Error
from agent.cache.server import Response
from provisioner.waiting import wait_until
from tests.agent.rig import FakeClock
from tests.cache_service.minio import BUCKET, REGION, Proxy, free_port
from tests.cache_service.rig import grant_for, running_worker

pytestmark = pytest.mark.slow
RESULT, MANIFEST = b"\xcc\xac\x01\x00object", b"\xcc\xac\x01\x01manifest"


@pytest.fixture
def proxy(minio):
    with Proxy(minio.port) as proxy:
        yield proxy


@pytest.fixture
def start(minio, proxy, prefix, monkeypatch):
    """Starts a worker that writes to its first scope and reads all. Its session allows no more, and no listing."""
    monkeypatch.setattr(store, "READ_TIMEOUT_SECONDS", 60)

    def start(*scopes, endpoint=proxy.endpoint, **how):
        prefixes = [f"{prefix}{scope}/" for scope in scopes]
        objects = [f"arn:aws:s3:::{BUCKET}/{each}*" for each in prefixes]
        session = minio.session(
            {"Effect": "Allow", "Action": "s3:PutObject", "Resource": objects[0]},
            {"Effect": "Allow", "Action": "s3:GetObject", "Resource": objects},
        )
        return stack.enter_context(running_worker(endpoint, grant_for(session, *prefixes), **how))

    with ExitStack() as stack:
        yield start


def test_a_job_reads_its_own_entries_before_the_default_branchs_and_writes_only_its_own(start, minio, prefix):
    main, branch, large = start("main"), start("branch", "main"), os.urandom(3 * 2**20)
    for worker, name, data in [
        (main, "a", large),
        (main, "b", large),
        (branch, "b", b"own"),
        (branch, "c", b"c"),
    ]:
        assert worker.ask("PUT", f"/ccache/{name}", data).status == 201
        worker.end_job()

    assert [branch.ask("GET", f"/ccache/{name}").data for name in "abc"] == [large, b"own", b"c"]
    assert [main.ask("GET", f"/ccache/{name}").status for name in "abc"] == [200, 200, 404]
    assert minio.keys(f"{prefix}branch/") == [f"{prefix}branch/ccache/b", f"{prefix}branch/ccache/c"]
    assert (main.status()["problem"], main.log, branch.log) == (None, [], [])


@pytest.mark.parametrize(
    "path", ["/ccache/../a", "/ccache/%2e%2e/a", "/ccache//a", "/sccache/a/./b", "/records/ü"]
)
def test_a_name_cannot_leave_its_prefix(start, proxy, path):
    worker = start("main")
    assert worker.ask("PUT", path.replace("ü", "%C3%BC"), b"x").status == 400
    worker.end_job()
    assert proxy.requests == 0


def test_a_write_is_answered_and_readable_before_s3_has_it_and_the_jobs_end_waits_for_it(
    start, minio, prefix
):
    worker, has_grant = start("main"), threading.Event()
    worker.service._store._grant = lambda: has_grant.wait(120) and worker.grant
    for data in (b"older", b"newer"):
        assert worker.ask("PUT", "/ccache/a", data).status == 201
    assert (worker.ask("GET", "/ccache/a").data, minio.keys(prefix)) == (b"newer", [])
    worker.service.flush_after_job(lambda: True)
    threading.Timer(0.05, has_grant.set).start()
    worker.end_job()
    assert minio.s3.get_object(Bucket=BUCKET, Key=f"{prefix}main/ccache/a")["Body"].read() == b"newer"


def test_objects_are_counted_and_manifests_and_records_are_not(start):
    worker = start("main")
    entries = {"/ccache/r": RESULT, "/ccache/m": MANIFEST, "/records/r": RESULT, "/sccache/a/b/c/abc": b"zip"}
    for path, data in entries.items():
        worker.ask("PUT", path, data)
    worker.end_job()
    for path in [*entries, "/ccache/r", "/ccache/missing"]:
        worker.ask("GET", path)
    assert worker.status() == {"hits": 3, "misses": 2, "dropped_writes": 0, "problem": None}


def test_many_requests_share_few_connections(start, proxy):
    worker = start("main")
    with ThreadPoolExecutor(4) as clients:
        assert {
            each.status for each in clients.map(lambda n: worker.ask("GET", f"/ccache/{n}"), range(40))
        } == {404}
    assert (proxy.requests, proxy.connections <= 4) == (40, True)


@pytest.mark.parametrize(
    ("fault", "said"),
    [("no grant", "no credentials"), ("wrong key", "403 SignatureDoesNotMatch"), ("down", "slow or down")],
)
def test_a_cache_that_does_not_work_misses_and_says_why_once(start, fault, said):
    worker = start("main", **({"endpoint": f"http://127.0.0.1:{free_port()}"} if fault == "down" else {}))
    if fault != "down":
        wrong = replace(worker.grant, credentials=replace(worker.grant.credentials, secret_key="wrong"))
        worker.grant = wrong if fault == "wrong key" else None
    missed = worker.ask("GET", "/ccache/a")
    assert (missed.status, worker.ask("PUT", "/ccache/a", b"x").status) == (404, 201)
    worker.end_job()
    assert said in missed.headers["Fleet-Problem"]
    assert ([said in line for line in worker.log], worker.status()["dropped_writes"]) == ([True], 1)


def test_a_slow_s3_is_left_alone_for_a_while(start, proxy, monkeypatch):
    clock = FakeClock()
    worker = start("main", clock=clock)
    worker.ask("PUT", "/ccache/a", b"x")
    worker.end_job()
    proxy.delay = 600
    with monkeypatch.context() as patch:
        patch.setattr(store, "READ_TIMEOUT_SECONDS", 0.05)
        assert [worker.ask("GET", "/ccache/a").status for _ in range(store.FAILURES_BEFORE_PAUSE)] == [
            404
        ] * 3
    proxy.delay = 0
    assert "slow" in worker.ask("GET", "/ccache/a").headers["Fleet-Problem"]
    clock.sleep(store.PAUSE_SECONDS)
    assert worker.ask("GET", "/ccache/a").data == b"x"
    # The service notes a success only once it has sent the last byte.
    assert wait_until(lambda: worker.status()["problem"] is None, 0.05, 30)


def test_nothing_is_shared_before_the_self_test_has_passed(start, proxy):
    worker = start("main")
    worker.is_ready = False
    assert [worker.ask(method, "/ccache/a", b"x").status for method in ("GET", "PUT")] == [503, 503]
    assert (proxy.requests, worker.log) == (0, [])


def test_an_upload_that_is_cut_short_is_not_stored(start):
    worker = start("main")
    with socket.create_connection(("127.0.0.1", worker.port)) as client:
        client.sendall(b"PUT /ccache/a HTTP/1.1\r\nContent-Length: 9\r\n\r\nhalf")
        client.shutdown(socket.SHUT_WR)
        assert client.recv(100).startswith(b"HTTP/1.1 400")
    assert worker.ask("GET", "/ccache/a").status == 404


def test_a_ci_systems_route_streams_both_ways_and_its_failure_cuts_the_answer(start):
    def echo(request):
        def pieces(data):
            yield data
            if request.query:
                raise OSError("S3 went away.")

        return Response(200, pieces(b"".join(request.body)))

    worker = start("main", routes=lambda context, s3: {"/echo": echo})
    assert worker.ask("POST", "/echo", iter([b"in ", b"chunks"])).data == b"in chunks"
    with pytest.raises(IncompleteRead):
        worker.ask("POST", "/echo?fail", b"x")


def test_the_client_signs_odd_keys_queries_ranges_and_streams(minio, proxy, prefix):
    s3, session, key = S3Client(REGION, BUCKET, proxy.endpoint), minio.session(), f"{prefix}a b+c=ü~*"
    s3.request(session, "PUT", key, headers={"content-length": "6"}, body=iter([b"abc", b"def"])).close()
    assert s3.request(session, "GET", key, headers={"range": "bytes=1-2"}).read() == b"bc"
    assert s3.request(session, "HEAD", key).headers["Content-Length"] == "6"
    assert b"<KeyCount>1<" in s3.request(session, "GET", "", query={"prefix": key, "list-type": "2"}).read()
    # S3 may close a kept connection at any time.
    for _, connection in s3._idle:
        connection.sock.shutdown(socket.SHUT_RDWR)
    with pytest.raises(S3Error, match="404 NoSuchKey"):
        s3.request(session, "GET", f"{prefix}missing")
