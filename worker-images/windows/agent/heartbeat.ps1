# Tells how long the reconciler has been silent, so that a worker without a job does not wait for it for ever.

$HeartbeatPollSeconds = 300
# Those that end in At are times of Get-Clock.
$Heartbeat = @{ Beat = $null; PollAt = 0; ChangedAt = 0; ConfirmedAt = 0 }

# Goes by changes, so no clocks need agree. A heartbeat that is missing or unreadable says nothing.
function Get-SilentSeconds {
    if ((Get-Clock) -ge $Heartbeat.PollAt) {
        $Heartbeat.PollAt = (Get-Clock) + $HeartbeatPollSeconds
        try {
            $beat = Read-S3Text $Run.Worker.region $Run.Worker.bucket 'runner/heartbeat' (Join-Path $Paths.Inbox 'heartbeat')
            $Heartbeat.ConfirmedAt = Get-Clock
            if ($null -eq $beat -or $beat -ne $Heartbeat.Beat) {
                $Heartbeat.Beat = $beat
                $Heartbeat.ChangedAt = $Heartbeat.ConfirmedAt
            }
        } catch {
            Write-LogOnce 'No heartbeat was read' $_.Exception.GetBaseException().Message
        }
    }
    $Heartbeat.ConfirmedAt - $Heartbeat.ChangedAt
}
