#!/bin/bash
# GitHub's runner runs this as the last step of every job. If the agent has ended the job, it says why and fails.
code=0

if [[ -e $FLEET_END_REASON_FILE ]]; then
  echo "::error::$(<"$FLEET_END_REASON_FILE")"
  code=1
fi

# The hook that the pool's `env` names, started as the runner would start it.
hook=$FLEET_POOL_HOOK
case $hook in
  "") ;;
  *.sh) bash -e "$hook" ;;
  *.ps1) pwsh -command ". '${hook//\'/\'\'}'" ;;
  *.js)
    nodes=(/home/fleet/runner/externals/node[0-9][0-9]/bin/node)
    "${nodes[0]}" "$hook"
    ;;
  *)
    echo "::error::ACTIONS_RUNNER_HOOK_JOB_COMPLETED is $hook, which does not end in .sh, .ps1 or .js."
    false
    ;;
esac || code=$?
exit "$code"
