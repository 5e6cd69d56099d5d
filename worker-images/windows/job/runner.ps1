# Runs GitHub's runner once, as the job's user, with the configuration that the agent sends through a pipe.
param([string]$Pipe)

. (Join-Path (Split-Path $PSScriptRoot) 'lib\load.ps1')
# Not through the link to a local disk: Git resolves links, and actions/checkout's credentials then match no folder.
$Paths.Runner = Join-Path (Get-WorkFolder) 'runner'
$Paths.Log = $Paths.RunnerLog
# The working directory: an update leaves its flag file there.
$Paths.Temp = $Paths.Runner

try {
    $source = [IO.Pipes.NamedPipeClientStream]::new('.', $Pipe, 'In')
    $source.Connect(60000)
    # The listener takes the variable out of its environment, so the job does not inherit it.
    $variables = @{ ACTIONS_RUNNER_INPUT_JITCONFIG = [IO.StreamReader]::new($source).ReadToEnd(); TEMP = $env:TEMP; TMP = $env:TMP }
    $source.Dispose()
    # fleet's hook runs the pool's own.
    $variables.FLEET_POOL_HOOK = $env:ACTIONS_RUNNER_HOOK_JOB_COMPLETED
    $variables.FLEET_END_REASON_FILE = $Paths.EndReason
    $variables.ACTIONS_RUNNER_HOOK_JOB_COMPLETED = $Paths.Hook
    # run.cmd starts the listener again after a self-update. A year is no limit: GitHub times jobs out.
    $null = Invoke-Program $Paths.Cmd '/d', '/c', 'call', (Join-Path $Paths.Runner 'run.cmd') -Variables $variables -Minutes 525600
} catch {
    Write-Log "$_"
    exit 1
}
