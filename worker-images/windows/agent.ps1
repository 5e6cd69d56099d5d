# Runs for the life of a machine: acts on its inbox in S3, and keeps its reports there.

. (Join-Path $PSScriptRoot 'lib\load.ps1')
foreach ($part in 'inbox', 'reports', 'host', 'health', 'heartbeat', 'hold', 'jenkins', 'job-ending', 'github') { . (Join-Path $PSScriptRoot "agent\$part.ps1") }

if (-not (Import-Worker)) { exit 0 }
$Settings = Read-Json (Join-Path $Paths.Bundle 'settings.json')
$BootstrapLog = $Paths.Log
$Paths.Log = $Paths.AgentLog
# This log stays on the machine.
$Report.LogDue = [datetime]::MaxValue
# run.ps1 removes its own downloads folder at every boot, even while the agent downloads.
$Paths.Downloads = $Paths.Inbox
$duty = if ($Run.Worker.purpose -eq 'worker') { "$(Get-Field $Settings.ci 'system')" } else { $Run.Worker.purpose }
$everyWorker = 'Update-HoldDeadline', 'Update-Reserve', 'Watch-Health'
# The log goes first and job.json last, since a worker that has left CI, or is done, is terminated at once.
$handlers = switch ($duty) {
    'host' { 'Update-Deadline', 'Update-HostAccess', 'Watch-Health', 'Publish-LastStatus', 'Publish-Health' }
    'builder' { 'Update-Deadline', 'Publish-LastStatus' }
    'jenkins' { $everyWorker + 'Update-JenkinsAccess', 'Publish-LastStatus', 'Publish-Health', 'Update-HoldAccess' }
    'github' { $everyWorker + 'Update-Runner', 'Publish-BootReports', 'Publish-Health', 'Publish-Job', 'Update-HoldAccess' }
    default { $everyWorker + 'Publish-LastStatus', 'Publish-Health', 'Update-HoldAccess' }
}
$roundSeconds = if ($duty -eq 'github') { 1 } else { 3 }
$readyMark = Get-MarkPath (Get-BootMark 'ready')
Write-Log "The agent of the $($Run.Worker.purpose) $($Run.Machine) starts."
Reset-Inbox

# Handlers are idempotent, so one that fails is simply retried at the next round.
while ($true) {
    $nextRound, $wasReady = ((Get-Clock) + $roundSeconds), [IO.File]::Exists($readyMark)
    foreach ($handler in $handlers) {
        try { $null = & $handler } catch { Write-LogOnce $handler "$_" }
    }
    do { Start-Sleep -Milliseconds 200 } while ((Get-Clock) -lt $nextRound -and [IO.File]::Exists($readyMark) -eq $wasReady)
}
