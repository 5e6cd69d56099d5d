# Runs the step `ssh` on a held worker, for the agent.

. (Join-Path $PSScriptRoot 'lib\load.ps1')
$Paths.Log = $Paths.AgentLog
$Settings = Read-Json (Join-Path $Paths.Bundle 'settings.json')
# With no key, so that the bootstrap never takes the step's record for its own.
$Run.Step = @{ Name = 'ssh'; Key = ''; State = 'running'; Seconds = 0; Finished = @() }

try {
    $null = & (Join-Path $Paths.Bundle 'steps\ssh.ps1')
} catch {
    # A restart would end the job, so a request for one is not followed. The agent tries again.
    Write-Log "$_"
    exit 1
}
