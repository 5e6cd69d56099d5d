#!/bin/bash
# Fetches the pool's bundle and hands it to a systemd unit. cloud-init runs this once per instance.
set -Eeuo pipefail
umask 022

mkdir -p /etc/fleet /opt/fleet /var/lib/fleet /var/log/fleet
log=/var/log/fleet/log.txt
: >"$log"
exec > >(tee --append "$log") 2>&1

# `fleet up` and `fleet bake` put their own purpose and deadline here.
IFS=: read -r _ purpose deadline <<<"fleet-purpose:worker:0"

# Apart from the bundle, so that a machine which never gets one still ends. The agent moves the deadline.
# It is kept in cloud-init's folder for this instance, where no machine made from this disk looks.
if [[ $purpose != worker ]]; then
  echo "$deadline" >/var/lib/cloud/instance/fleet-deadline
  cat >/opt/fleet/timer.sh <<'BASH'
until [[ $deadline ]] && ((EPOCHSECONDS >= deadline)); do
  sleep 2
  read -r deadline </var/lib/cloud/instance/fleet-deadline
done 2>/dev/null
systemctl poweroff --check-inhibitors=no
BASH
  cat >/etc/systemd/system/fleet-timer.service <<'UNIT'
[Unit]
Description=Power this machine off at its deadline
After=cloud-config.target
[Service]
ExecStart=/bin/bash /opt/fleet/timer.sh
Restart=always
RestartSec=5
[Install]
WantedBy=multi-user.target
UNIT
  systemctl enable --quiet --now fleet-timer.service
fi

# The images have no AWS CLI in common, and their curl signs S3 requests wrongly. The bundle uses this too.
cat >/opt/fleet/aws.py <<'PYTHON'
"""aws.py instance-id | get REGION BUCKET KEY FILE | put REGION BUCKET KEY FILE"""

import hashlib
import hmac
import json
import os
import shutil
import ssl
import sys
import time
from functools import lru_cache
from pathlib import Path
from urllib.parse import quote, urlsplit
from urllib.request import ProxyHandler, Request, build_opener, urlopen

# The partitions that have a domain of their own, by how their regions' names start.
DOMAINS = {
    "cn": "amazonaws.com.cn",
    "eu-isoe": "cloud.adc-e.uk",
    "eusc-de": "amazonaws.eu",
    "us-iso": "c2s.ic.gov",
    "us-isob": "sc2s.sgov.gov",
    "us-isof": "csp.hci.ic.gov",
}
DIRECT = build_opener(ProxyHandler({}))
tls_context = lru_cache(ssl.create_default_context)


def cached_for_a_minute(function):
    cached = lru_cache(1)(lambda minute: function())
    return lambda: cached(time.monotonic() // 60)


def ask_metadata(method, path, headers):
    base = os.environ.get("AWS_EC2_METADATA_SERVICE_ENDPOINT") or "http://169.254.169.254"
    request = Request(f"{base.rstrip('/')}/latest/{path}", headers=headers, method=method)
    return DIRECT.open(request, timeout=5).read().decode()


@cached_for_a_minute
def metadata_token():
    return ask_metadata("PUT", "api/token", {"X-aws-ec2-metadata-token-ttl-seconds": "300"})


def metadata(path):
    return ask_metadata("GET", f"meta-data/{path}", {"X-aws-ec2-metadata-token": metadata_token()})


# AWS replaces them at least five minutes before they expire.
@cached_for_a_minute
def role_credentials():
    role = metadata("iam/security-credentials/").strip()
    return json.loads(metadata(f"iam/security-credentials/{role}"))


def s3(method, region, bucket, key, body=None):
    credentials = role_credentials()
    domain = DOMAINS.get(region.rsplit("-", 2)[0], "amazonaws.com")
    endpoint = (os.environ.get("AWS_ENDPOINT_URL") or f"https://s3.{region}.{domain}").rstrip("/")
    path = quote(f"/{bucket}/{key}")
    now = time.strftime("%Y%m%dT%H%M%SZ", time.gmtime())
    payload = hashlib.sha256(body or b"").hexdigest()
    headers = {
        "content-type": "text/plain; charset=utf-8",
        "host": urlsplit(endpoint).netloc,
        "x-amz-content-sha256": payload,
        "x-amz-date": now,
        "x-amz-security-token": credentials["Token"],
    }
    names = ";".join(headers)
    canonical = "\n".join([method, path, "", *(f"{n}:{v}" for n, v in headers.items()), "", names, payload])
    scope = f"{now[:8]}/{region}/s3/aws4_request"
    summary = "\n".join(["AWS4-HMAC-SHA256", now, scope, hashlib.sha256(canonical.encode()).hexdigest()])
    signature = f"AWS4{credentials['SecretAccessKey']}".encode()
    for part in [*scope.split("/"), summary]:
        signature = hmac.digest(signature, part.encode(), "sha256")
    headers["authorization"] = (
        f"AWS4-HMAC-SHA256 Credential={credentials['AccessKeyId']}/{scope}, "
        f"SignedHeaders={names}, Signature={signature.hex()}"
    )
    context = tls_context() if endpoint.startswith("https:") else None
    return urlopen(Request(endpoint + path, body, headers, method=method), timeout=30, context=context)


def main(command="", *arguments):
    if command == "instance-id":
        print(metadata("instance-id"))
    elif command == "get":
        with s3("GET", *arguments[:3]) as response, open(arguments[3], "wb") as target:
            shutil.copyfileobj(response, target)
    elif command == "put":
        s3("PUT", *arguments[:3], Path(arguments[3]).read_text("utf-8", "replace").encode())
    else:
        sys.exit(__doc__)


if __name__ == "__main__":
    try:
        main(*sys.argv[1:])
    except OSError as error:
        sys.exit(f"{' '.join(sys.argv[1:5])}: {error}")
PYTHON

# A new role's credentials and permissions take some seconds to arrive.
aws() {
  local pause
  for pause in 1 2 4 8 16; do
    timeout 120 python3 /opt/fleet/aws.py "$@" && return
    sleep "$pause"
  done
  timeout 120 python3 /opt/fleet/aws.py "$@"
}

report_failure() {
  trap - ERR
  echo "The bundle could not be started: $1"
  sleep 1 # for tee
  python3 - "$log" >/var/lib/fleet/status.next <<'PYTHON'
import json, sys, time
lines = open(sys.argv[1], errors="replace").read().splitlines()[-20:]
print(json.dumps({
    "format": 1, "state": "failed", "step": "bundle", "bundle": "@BUNDLE_SHA256@",
    "updated": time.strftime("%Y-%m-%dT%H:%M:%SZ", time.gmtime()),
    "steps": [], "error": {"step": "bundle", "lines": lines},
}))
PYTHON
  mv /var/lib/fleet/status.{next,json}
  aws put @REGION@ @BUCKET@ "$reports/log.txt" "$log"
  aws put @REGION@ @BUCKET@ "$reports/status.json" /var/lib/fleet/status.json
  exit 1
}

instance=$(aws instance-id)
reports="workers/@ROLE_ID@:$instance"
trap 'report_failure "$BASH_COMMAND"' ERR

archive=/var/lib/fleet/bundle.tar
verify() { sha256sum --check --strict <<<"@BUNDLE_SHA256@  $archive"; }
if [[ ! -f $archive ]] || ! verify &>/dev/null; then
  aws get @REGION@ @BUCKET@ @BUNDLE_KEY@ "$archive"
  verify || report_failure "it does not have the SHA-256 that the launch template names"
fi
rm -rf /opt/fleet/bundle /var/lib/fleet/attempts
mkdir /opt/fleet/bundle
tar --extract --file "$archive" --directory /opt/fleet/bundle --no-same-owner

cat >/etc/fleet/worker.conf <<EOF
FLEET_INSTANCE=$instance
FLEET_PURPOSE=$purpose
FLEET_REGION=@REGION@
FLEET_BUCKET=@BUCKET@
FLEET_BUNDLE=@BUNDLE_SHA256@
FLEET_REPORTS=$reports
FLEET_INBOX=inbox/@ROLE_ID@:$instance
FLEET_CACHE_PREFIX=@CACHE_PREFIX@
${AWS_ENDPOINT_URL:+AWS_ENDPOINT_URL=$AWS_ENDPOINT_URL}
${AWS_EC2_METADATA_SERVICE_ENDPOINT:+AWS_EC2_METADATA_SERVICE_ENDPOINT=$AWS_EC2_METADATA_SERVICE_ENDPOINT}
EOF
bash /opt/fleet/bundle/start.sh
