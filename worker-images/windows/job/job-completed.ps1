# GitHub's runner runs this as the last step of every job. If the agent has ended the job, it says why and fails.
# It loads nothing of fleet's, so that the pool's own hook finds the session that the runner would give it.

$wasEnded = Test-Path -LiteralPath $env:FLEET_END_REASON_FILE
if ($wasEnded) { "::error::$([IO.File]::ReadAllText($env:FLEET_END_REASON_FILE))" }

# The hook that the pool's `env` or its image names, started as the runner would start it.
$hook = "$env:FLEET_REPLACED_ACTIONS_RUNNER_HOOK_JOB_COMPLETED"
$succeeded = $true
if ($hook -like '*.ps1') {
    & $hook
    $succeeded = $?
} elseif ($hook -like '*.sh') {
    bash -e $hook
    $succeeded = $?
} elseif ($hook -like '*.js') {
    & @(Resolve-Path (Join-Path $env:SystemDrive 'w\runner\externals\node??\bin\node.exe'))[0].Path $hook
    $succeeded = $?
} elseif ($hook) {
    "::error::ACTIONS_RUNNER_HOOK_JOB_COMPLETED is $hook, which does not end in .sh, .ps1 or .js."
    $succeeded = $false
}
if ($wasEnded -or -not $succeeded) { exit 1 }
exit 0
