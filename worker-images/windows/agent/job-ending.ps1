# Ends a running job so that it fails at GitHub, and its own log says why.
# A runner that is shut down runs no later step or hook. So the job's steps are killed instead, and
# job\job-completed.ps1, which the runner runs last, gives the reason.

function Set-EndReason([string]$Reason) {
    # On a full disk the job fails all the same.
    try { [IO.File]::WriteAllText($Paths.EndReason, $Reason) } catch { Write-Log "The job's log will lack the reason: $_" }
}

# Call it until the job has ended: `continue-on-error` and `if: always()` start further steps.
function Stop-JobSteps {
    $processes = @(Get-Processes)
    foreach ($worker in $processes | Where-Object { $_.Name -eq 'Runner.Worker.exe' }) {
        # An older process had another parent, whose id Windows has given out again.
        $children = $processes | Where-Object { $_.ParentProcessId -eq $worker.ProcessId -and $_.CreationDate -ge $worker.CreationDate }
        $steps = $children | Where-Object { $_.CommandLine -and $_.Name -ne 'conhost.exe' -and -not $_.CommandLine.Contains($Paths.Hook) }
        $steps | ForEach-Object { Stop-ProcessTree $_.ProcessId }
    }
}

# The listener then tells GitHub that the job has failed, which it could not do if it were killed too.
function Stop-JobWorker {
    Get-Processes | Where-Object { $_.Name -eq 'Runner.Worker.exe' } | ForEach-Object { Stop-ProcessTree $_.ProcessId }
}
