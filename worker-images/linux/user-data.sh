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
  touch /run/fleet-first-boot
  # At a later boot the deadline is an old one, until the agent has read the one that `fleet start` sent.
  cat >/opt/fleet/timer.sh <<'BASH'
[[ -e /run/fleet-first-boot ]] || read -r old </var/lib/cloud/instance/fleet-deadline
grace_ends=600
until [[ $deadline ]] && ((EPOCHSECONDS >= deadline && (deadline != old || SECONDS >= grace_ends))); do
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
#include agent/aws.py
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
FLEET_ROLE_ID=@ROLE_ID@
${AWS_ENDPOINT_URL:+AWS_ENDPOINT_URL=$AWS_ENDPOINT_URL}
${AWS_EC2_METADATA_SERVICE_ENDPOINT:+AWS_EC2_METADATA_SERVICE_ENDPOINT=$AWS_EC2_METADATA_SERVICE_ENDPOINT}
EOF
bash /opt/fleet/bundle/start.sh
