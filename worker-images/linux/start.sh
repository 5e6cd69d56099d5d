#!/bin/bash
# Called by the user data: starts the bootstrap and the agent as services, which outlive any number of reboots.
set -Eeuo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")"
# shellcheck source=/dev/null
source /etc/fleet/worker.conf

# A worker may start from an image that someone made from a host.
rm -f /etc/sudoers.d/fleet-host
if [[ $FLEET_PURPOSE == host ]]; then
  install -D --mode=440 <(echo "fleet ALL=(ALL) NOPASSWD: ALL") /etc/sudoers.d/fleet-host
fi

# Spares the bootstrap asking whose worker.conf this is.
install -D --mode=644 /dev/null /run/fleet/user-data-ran

cp files/fleet-*.service /etc/systemd/system/
# This also makes systemd read the units.
systemctl enable --quiet fleet-worker.service fleet-agent.service
sync
systemctl restart --no-block fleet-worker.service fleet-agent.service
