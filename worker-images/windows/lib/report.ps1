# The log and status.json, on the disk and in the worker's own S3 prefix.

$Report = @{ Tail = [Collections.Generic.Queue[string]]::new(); LogDue = [datetime]::MinValue; PausedUntil = [datetime]::MinValue }

function Open-Log {
    # A baked image brings the log of the machine that it was made on.
    $owner = Join-Path $Paths.State 'log-owner'
    if ((Test-Path -LiteralPath $owner) -and [IO.File]::ReadAllText($owner) -eq $Run.Machine) { return }
    [IO.File]::WriteAllText($Paths.Log, '')
    [IO.File]::WriteAllText($owner, $Run.Machine)
    Reset-Reboots
}

function Format-LogLine([string]$Line) {
    "$([datetime]::UtcNow.ToString('s'))Z $Line"
}

# Returns whether it could: a full disk must not keep a machine from reporting.
function Add-ToFile([string]$Path, [string]$Text) {
    try {
        # Shared, so that someone can follow the file.
        $file = [IO.File]::Open($Path, 'Append', 'Write', 'ReadWrite')
        $bytes = [Text.Encoding]::UTF8.GetBytes($Text)
        try { $file.Write($bytes, 0, $bytes.Length) } finally { $file.Dispose() }
        $true
    } catch [IO.IOException] {
        $false
    }
}

function Write-Log([string]$Text) {
    foreach ($line in $Text -split '\r?\n') {
        $stamped = Format-LogLine $line
        Write-Host $stamped
        $null = Add-ToFile $Paths.Log "$stamped`n"
        $Report.Tail.Enqueue($line)
        if ($Report.Tail.Count -gt 20) { $null = $Report.Tail.Dequeue() }
    }
}

function Write-Report([string]$Name, [string]$Text) {
    $worker = $Run.Worker
    Write-S3Text $worker.region $worker.bucket "workers/$($worker.role_id):$($worker.instance_id)/$Name" $Text
}

# Returns whether the files have arrived.
function Send-Report([string[]]$Files) {
    if (-not $Run.Worker -or [datetime]::UtcNow -lt $Report.PausedUntil) { return $false }
    $started, $arrived = [datetime]::UtcNow, $false
    try {
        foreach ($file in $Files) { Write-Report (Split-Path $file -Leaf) ([IO.File]::ReadAllText($file)) }
        $arrived = $true
    } catch {
        Write-Log "Could not report to S3: $_"
        # An S3 that hangs gets a fifth of the run's time at most.
        $Report.PausedUntil = [datetime]::UtcNow.AddSeconds(4 * ([datetime]::UtcNow - $started).TotalSeconds)
    }
    $Report.LogDue = [datetime]::UtcNow.AddSeconds(20)
    $arrived
}

# Every wait calls this.
function Send-Heartbeat {
    if ([datetime]::UtcNow -ge $Report.LogDue) { $null = Send-Report $Paths.Log }
}

function Publish-Status([string]$State) {
    $status = [ordered]@{
        format = 1
        state = $State
        step = $null
        bundle = $null
        updated = "$([datetime]::UtcNow.ToString('s'))Z"
        steps = @($Run.Steps | ForEach-Object { [ordered]@{ name = $_.Name; state = $_.State; seconds = $_.Seconds } })
        error = $null
    }
    if ($Run.Worker) { $status.bundle = $Run.Worker.bundle }
    if ($Run.Step) { $status.step = $Run.Step.Name }
    if ($State -eq 'failed') {
        $status.error = [ordered]@{ step = $status.step; lines = $Report.Tail.ToArray() }
        # A failure outside any step still has to name one.
        if (-not $Run.Step) { $status.error.step = 'runner' }
    }
    Write-Json $Paths.Status $status
    if ($State -eq 'booting') {
        $null = Send-Report $Paths.Log, $Paths.Status
        return
    }
    # No later report makes up for the last one, so the agent sends it until it has arrived.
    $Report.PausedUntil = [datetime]::MinValue
    if (-not (Send-Report $Paths.Log, $Paths.Status)) { Set-Mark (Get-BootMark 'unsent') }
    Set-Mark (Get-BootMark 'ended')
}
