"""S3 as a folder, behind HTTP. test_s3.py checks the signatures that it records against botocore's."""

import calendar
import hashlib
import re
import time
from urllib.parse import unquote

import world

ROLE = {"AccessKeyId": "ASIASTANDIN", "SecretAccessKey": "stand-in/secret", "Token": "stand-in+token=="}


def serve(http):
    """The path is /BUCKET/KEY, or /via/HOST/BUCKET/KEY for a request that was meant for that host."""
    body = http.rfile.read(int(http.headers["Content-Length"] or 0))
    host, bucket, key = re.fullmatch(r"(?:/via/([^/]+))?/([^/]+)/(.+)", unquote(http.path)).groups()
    if (world.WORLD / "s3-hangs").exists():
        time.sleep(3600)
    if refusal := refuse(http.headers, body):
        return answer_error(http, *refusal)
    event = {
        "program": "s3",
        "Host": host,
        "Region": http.headers["Authorization"].split("/")[2],
        "BucketName": bucket,
        "Key": key,
        "request": [http.command, http.path, dict(http.headers)],
    }
    world.record_event(event | ({"status": body.decode()} if key.endswith("/status.json") else {}))
    path = world.WORLD / "s3" / bucket / key
    if http.command == "PUT":
        path.parent.mkdir(parents=True, exist_ok=True)
        world.replace(path, body.decode())
        return answer(http, 200, b"")
    try:
        return answer(http, 200, path.read_bytes())
    except FileNotFoundError:
        return answer_error(http, 404, "NoSuchKey", "The specified key does not exist.")


def refuse(headers, body):
    if (world.WORLD / "s3-denied").exists() or headers["x-amz-security-token"] != ROLE["Token"]:
        return 403, "AccessDenied", "Access Denied"
    if abs(calendar.timegm(time.strptime(headers["x-amz-date"], "%Y%m%dT%H%M%SZ")) - time.time()) > 900:
        return 403, "RequestTimeTooSkewed", "The request's time is too far from the current time."
    if headers["x-amz-content-sha256"] != hashlib.sha256(body).hexdigest():
        return 400, "XAmzContentSHA256Mismatch", "The body has another hash."
    if b'"state": "failed"' in body and world.next_fault("s3-refuses-failure"):
        return 403, "AccessDenied", "Access Denied"
    if world.next_fault("s3-busy"):
        return 503, "SlowDown", "Please reduce your request rate."
    return None


def answer_error(http, status, code, message):
    answer(http, status, f"<Error><Code>{code}</Code><Message>{message}</Message></Error>".encode())


def answer(http, status, body):
    http.send_response(status)
    http.send_header("Content-Length", str(len(body)))
    http.end_headers()
    http.wfile.write(body)
