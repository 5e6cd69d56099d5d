# shellcheck shell=bash
# The bootstrap's log and status, and their copies in S3. Reporting never fails a worker.

log() { printf '[%(%F %T)T] %s\n' -1 "$*" >>"$LOG"; }

# set_step_state STEP STATE SECONDS. A running step gives its start time instead.
set_step_state() {
  echo "$2 $3" >"$RUN/steps/.next"
  mv "$RUN/steps/.next" "$RUN/steps/$1"
  : >"$RUN/steps/.changed"
}

# A failure quotes the log from here on.
begin_excerpt() { excerpt_start=$(stat -c %s "$LOG"); }

# report STATE [FAILED_STEP]
report() (
  trap - ERR
  flock --wait 60 9 || [[ $1 != booting ]] || return 0
  [[ $1 != booting || ! -e $RUN/steps/.ended ]] || return 0
  tail --bytes="+$((excerpt_start + 1))" "$LOG" |
    python3 -I -S lib/status.py "$1" "${2:-}" "$RUN/steps" "${STEPS[@]}" >"$STATE/status.next"
  mv "$STATE/status.next" "$STATE/status.json"
  # From here on the agent may send the file too.
  [[ $1 == booting ]] || touch "$RUN/steps/.ended"
  on_fleet || return 0
  # The log goes first, so that whoever sees the last status finds the whole log.
  aws put "$FLEET_REGION" "$FLEET_BUCKET" "$FLEET_REPORTS/log.txt" "$LOG" || true
  # Only the last report is worth repeating: every other has a successor.
  aws put "$FLEET_REGION" "$FLEET_BUCKET" "$FLEET_REPORTS/status.json" "$STATE/status.json" || [[ $1 == booting ]]
) 9>"$RUN/report.lock"

report_end() {
  report "$@" && return
  # Sealing stops a builder's agent.
  [[ ${FLEET_PURPOSE:-} == builder ]] && retry report "$@" && return
  log "The last status did not reach S3. The agent sends it until it does."
  touch "$RUN/status.unsent"
}

# Reports when a step starts, and every 15 seconds. It runs beside the steps, so that none waits for S3.
keep_reporting() {
  local due=0
  while sleep 0.5 &>/dev/null; do
    [[ -e $RUN/steps/.changed ]] || ((SECONDS >= due)) || continue
    rm -f "$RUN/steps/.changed"
    report booting
    due=$((SECONDS + 15))
  done
}
