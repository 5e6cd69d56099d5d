# Runs GitHub's runner for one job, and reports its state: waiting, idle, busy, done.
# The state is on the disk, so a restart never starts a second runner.

$RunnerTask = 'fleet-runner'
$RunnerScript = Join-Path $Paths.Bundle 'job\runner.ps1'
# How long a silent reconciler is waited for. A runner that listens can still get a job, and a boot can still end.
$OrderPatienceSeconds = 1800
$PatienceSeconds = 7200
$IdleDrainPollSeconds = 15
# How long a listener may hold a job without a Runner.Worker, before or after it.
$WedgedSeconds = 300
# A job is ended this long before AWS takes the machine, and its Runner.Worker is killed if that takes too long.
$SpotMarginSeconds = 40
$EndingSeconds = 30
$SpotReason = 'AWS took this spot machine back, so the job was ended. fleet runs the job again once, when the rest of its run has ended.'

# UnsavedJob is job.json while the disk is too full for it. The rest that end in At are times of Get-Clock.
$GitHub = @{ UnsavedJob = $null; IsDraining = $false; WasReady = $false; HasLookedAhead = $false; DrainPollAt = 0; WedgedAt = $null; GiveUpAt = $null }

function Read-Job {
    if ($GitHub.UnsavedJob) { return ConvertFrom-Json -InputObject $GitHub.UnsavedJob }
    if (Test-Mark 'job.json') { Read-Json (Get-MarkPath 'job.json') }
}

function Save-Job($Job) {
    try {
        Write-Json (Get-MarkPath 'job.json') $Job
        $GitHub.UnsavedJob = $null
    } catch {
        $GitHub.UnsavedJob = ConvertTo-Json -InputObject $Job
        Write-LogOnce 'job.json is kept in memory' "$_"
    }
}

function Set-JobState([string]$State, [string]$Failure, [switch]$Renew) {
    $before = Read-Job
    if ($State -eq 'done') { Exit-Ci }
    if (-not $Renew -and (Get-Field $before 'state') -eq $State) { return }
    $job = [ordered]@{ format = 1; state = $State; since = Get-UnixTime }
    if ($Failure) { $job.error = $Failure -replace '\s+', ' ' }
    if (Get-Field $before 'interrupted') { $job.interrupted = $true }
    Save-Job $job
    Write-Log "The job's state is $State. $Failure"
}

function Get-JobToReport {
    $job = Read-Job
    # After a boot, `waiting` is an earlier boot's word until the worker is ready again.
    if ($job -and ($job.state -ne 'waiting' -or $GitHub.WasReady)) { $job }
}

function Publish-Job {
    $job = Get-JobToReport
    if (-not $job) { return }
    if (Get-Fault) { $job | Add-Member -NotePropertyName 'has_fault' -NotePropertyValue $true }
    Publish-Change 'job.json' (ConvertTo-Json -InputObject $job)
}

function Publish-BootReports {
    # A job.json says that the worker has booted.
    if (Get-JobToReport) { Send-Unsent } else { Publish-LastStatus }
}

function Test-Draining([bool]$AskInbox = $true) {
    if ($GitHub.IsDraining -or (Test-Mark 'drain') -or (Test-Held) -or (Get-Fault)) { return $true }
    if (-not (Get-SpotDeadline) -and -not ($AskInbox -and $null -ne (Read-Inbox 'drain'))) { return $false }
    $GitHub.IsDraining = $true
    Set-Mark 'drain'
    $true
}

function Exit-IfUnattended([int]$Seconds) {
    if ($GitHub.IsDraining -or (Get-SilentSeconds) -lt $Seconds) { return }
    Write-BucketLog "The reconciler has been silent for $($Seconds / 60) minutes, so this worker leaves."
    $GitHub.IsDraining = $true
    Set-Mark 'drain'
}

function ConvertFrom-Order([string]$Text) {
    try {
        $order = ConvertFrom-Json -InputObject $Text
        $isBase64 = $order.jitconfig -is [string] -and $order.jitconfig -cmatch '\A[A-Za-z0-9+/=_-]+\z'
        if ($order.url -and $order.sha256 -and $isBase64) { return $order }
    } catch {
        # The parser's message would quote the secret.
    }
    throw 'runner.json is not JSON with a url, a sha256 and a jitconfig.'
}

function Expand-RunnerAhead {
    if ($GitHub.HasLookedAhead) { return }
    $GitHub.HasLookedAhead = $true
    Write-BucketLog (Expand-CurrentRunner)
}

# A task takes no variables and its arguments are stored, so the configuration goes through a pipe.
function Start-Runner($Order) {
    Move-Runner
    [IO.File]::Delete($Paths.EndReason)
    $name = "fleet-$([guid]::NewGuid().ToString('N'))"
    $pipe = [IO.Pipes.NamedPipeServerStream]::new($name, 'Out', 1, 'Byte', 'Asynchronous')
    try {
        Register-JobUserTask $RunnerTask (Get-ScriptArguments $RunnerScript '-Pipe', $name) -Minutes 0
        Write-Json (Get-MarkPath 'runner') @{ job_seconds = (Get-Field $Order 'job_seconds') -as [long] }
        Start-ScheduledTask -TaskName $RunnerTask
        if (-not $pipe.WaitForConnectionAsync().Wait(180000)) { throw "The task of the user $JobUser did not start." }
        $bytes = [Text.Encoding]::UTF8.GetBytes($Order.jitconfig)
        $pipe.Write($bytes, 0, $bytes.Length)
    } finally {
        $pipe.Dispose()
    }
}

function Wait-Order {
    Set-JobState 'waiting' -Renew:(-not $GitHub.WasReady)
    $GitHub.WasReady = $true
    Exit-IfUnattended $OrderPatienceSeconds
    if (Test-Draining) { return Set-JobState 'done' }
    $text = Read-Inbox 'runner.json'
    if ($null -eq $text) {
        # The reconciler may be waiting for this report.
        Publish-Job
        return Expand-RunnerAhead
    }
    try {
        $order = ConvertFrom-Order $text
        # After unpacking, the next round reads the order again: a newer one may have replaced it.
        if (Test-RunnerUnpacked $order) { Start-Runner $order } else { Expand-Runner $order }
    } catch {
        Set-JobState 'done' "$_"
    }
}

function Get-RunnerOutput {
    # Without the time stamps, and without run.cmd's own lines. Get-Content shares the file with its writer.
    if (Test-Path -LiteralPath $Paths.RunnerLog) { @(Get-Content -LiteralPath $Paths.RunnerLog) -replace '^\S+ ' -notmatch '^"' }
}

function Get-RunnerProcesses {
    Get-Processes | Where-Object { "$($_.CommandLine)".Contains($RunnerScript) }
}

function Get-ReasonToEndJob {
    if ($Agent.SpotDeadline -and (Get-UnixTime) -ge $Agent.SpotDeadline - $SpotMarginSeconds) { return $SpotReason }
    $limit = (Read-Json (Get-MarkPath 'runner')).job_seconds
    # `since` is rounded down.
    if (-not $limit -or (Get-UnixTime) -le (Read-Job).since + $limit) { return }
    $length = if ($limit -gt 60 -and $limit % 60 -eq 0) { "$($limit / 60) minutes" } else { "$limit seconds" }
    "fleet ended this job after $length, the job_timeout of its pool."
}

function Watch-Job([bool]$HasWorker) {
    Set-JobState 'busy'
    $job = Read-Job
    if ($Agent.SpotDeadline -and -not (Get-Field $job 'interrupted')) {
        Save-Job ($job | Add-Member -NotePropertyName 'interrupted' -NotePropertyValue $true -PassThru)
        Write-BucketLog 'AWS has given notice that it takes this spot machine back.'
    }
    if ($HasWorker -or -not $GitHub.WedgedAt) { $GitHub.WedgedAt = (Get-Clock) + $WedgedSeconds }
    if (-not $HasWorker) {
        if ((Get-Clock) -lt $GitHub.WedgedAt) { return }
        Write-BucketLog "GitHub's runner has held a job for $($WedgedSeconds / 60) minutes with no Runner.Worker, so it is stopped. A full disk can cause this."
        $GitHub.WedgedAt = $null
        return Get-RunnerProcesses | ForEach-Object { Stop-ProcessTree $_.ProcessId }
    }
    if (-not $GitHub.GiveUpAt) {
        $reason = Get-ReasonToEndJob
        if (-not $reason) { return }
        Set-EndReason $reason
        $GitHub.GiveUpAt = (Get-Clock) + $EndingSeconds
        Write-BucketLog $reason
    }
    if ((Get-Clock) -lt $GitHub.GiveUpAt) { return Stop-JobSteps }
    Write-BucketLog "The job has not ended within $EndingSeconds s, so its Runner.Worker is stopped."
    Stop-JobWorker
}

function Watch-Runner {
    $wasBusy = (Read-Job).state -eq 'busy'
    if (-not $wasBusy) { Exit-IfUnattended $PatienceSeconds }
    $askInbox = -not $wasBusy -and (Get-Clock) -ge $GitHub.DrainPollAt
    if ($askInbox) { $GitHub.DrainPollAt = (Get-Clock) + $IdleDrainPollSeconds }
    # S3 can be slow, so ask it first: the runner's state must be fresh when the listener is stopped.
    $draining = Test-Draining $askInbox
    # A drain that came earlier does not hide the notice.
    if ($draining) { $null = Get-SpotDeadline }
    if (Test-ProcessRuns 'Runner.Worker') { return Watch-Job -HasWorker $true }
    $active = Test-TaskActive $RunnerTask
    $runners = @(if ($draining -and -not $wasBusy) { Get-RunnerProcesses })
    # Read last, since WMI can be slow too.
    $output = @(Get-RunnerOutput)
    $listened = [bool]($output -like '*Listening for Jobs')
    # The listener owns a job from before it starts its worker until it has reported the result.
    $tookJob = [bool]($output -clike '*: Running job: *') -or $wasBusy
    if (-not $active) {
        # The listener unpacks its configuration into these files, and removes them only after a job.
        Remove-Item -Path (Join-Path $Paths.Runner '.credentials*') -Force -ErrorAction SilentlyContinue
        # run.cmd exits with 0 whatever happened. A shutdown leaves one of these two lines last.
        $last = "$($output | Where-Object { $_.Trim() } | Select-Object -Last 1)"
        if ($draining -or $tookJob -or ($listened -and $last -match '(Listening for Jobs|Exiting\.\.\.)$')) { return Set-JobState 'done' }
        # GitHub turns a runner that is too old away only once it listens.
        $when = if ($listened) { 'stopped listening' } else { 'ended before it listened' }
        return Set-JobState 'done' "The runner ${when}: $last"
    }
    if ($tookJob) {
        Watch-Job -HasWorker $false
    } elseif ($draining) {
        $runners | ForEach-Object { Stop-ProcessTree $_.ProcessId }
    } elseif ($listened) {
        Set-JobState 'idle'
    }
}

function Update-Runner {
    $job = Read-Job
    if ((Get-Field $job 'state') -eq 'done') {
        if (-not (Test-Held)) { Read-HoldOrder }
        # The reconciler should have terminated this worker long ago.
        if (-not (Test-Held) -and (Get-UnixTime) -ge $job.since + 300) { Stop-Machine }
    } elseif (Test-Mark 'runner') {
        $GitHub.WasReady = $true
        Watch-Runner
    } elseif (Test-Ready) {
        Wait-Order
    } else {
        $GitHub.WasReady = $false
        if ((Get-SilentSeconds) -ge $PatienceSeconds) { return Set-JobState 'done' }
        if (Test-Mark (Get-BootMark 'can-unpack')) { Expand-RunnerAhead }
    }
}
