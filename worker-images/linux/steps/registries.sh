# shellcheck shell=bash
# Docker's registry mirror, and the credential helper that logs jobs and setup scripts in to ECR.

# Only what this step added is taken back: an image may have mirrors of its own.
ADDED_MIRROR=$STATE/registry-mirror

configure_mirror() {
  local before after
  before=$(cat "$ADDED_MIRROR" 2>/dev/null || true)
  after=$(setting registry_mirror)
  [[ $before != "$after" ]] || return 0
  python3 docker/docker_config.py mirror "$before" "$after"
  restart_units docker
  echo "$after" >"$ADDED_MIRROR"
}

own_account() {
  aws iam/info | python3 -c 'import json, sys; print(json.load(sys.stdin)["InstanceProfileArn"].split(":")[4])'
}

# A run by hand asks for no metadata, and so knows only the registries that the spec spells out.
ecr_registries() {
  local account
  if on_fleet && has ecr_registries; then
    account=$(retry own_account | tail -n 1)
    setting ecr_registries | sed "s/@ACCOUNT@/$account/"
  else
    setting ecr_registries | sed /@ACCOUNT@/d
  fi
}

apply() {
  local registries user
  configure_mirror
  registries=$(ecr_registries)
  install docker/ecr_credentials.py /usr/local/bin/docker-credential-fleet-ecr
  for user in root "$JOB_USER"; do
    # Through stdin, since the job's user may be unable to read the bundle.
    # shellcheck disable=SC2086
    runuser --user "$user" -- /usr/bin/python3 -I - helpers $registries <docker/docker_config.py
  done
}
