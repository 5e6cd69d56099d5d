#!/bin/bash
# shellcheck source-path=SCRIPTDIR/..
# Downloads and verifies GitHub's runner, and unpacks it for the job's user: get-runner.sh URL SHA256 FOLDER
set -Eeuo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."
STEP=runner
source lib/common.sh
source lib/download.sh
url=$1 sha256=$2 folder=$3 archive=$DOWNLOADS/runner.tar.gz

mkdir -p "$DOWNLOADS"
if ! timeout --foreground 120 python3 /opt/fleet/aws.py get "$FLEET_REGION" "$FLEET_BUCKET" "runner/$sha256" "$archive" 2>&1 ||
  ! has_sha256 "$sha256" "$archive"; then
  echo "The bucket has no good copy of the runner."
  download "$url" "$archive" has_sha256 "$sha256"
fi
rm -rf "$folder"
install --directory --owner="$JOB_USER" --group="$JOB_USER" "$folder"
runuser --user "$JOB_USER" -- /bin/tar --extract --gzip --directory "$folder" <"$archive"
rm -r "$DOWNLOADS"
[[ -x $folder/run.sh ]] || die "$url holds no run.sh."
