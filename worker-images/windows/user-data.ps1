# Fetches the pool's bundle and hands over to it. EC2Launch starts the SSM agent only after this
# script ends, so nothing is installed here and the download has a deadline.
$ErrorActionPreference = 'Stop'
$ProgressPreference = 'SilentlyContinue'
# `fleet up` and `fleet bake` put their own purpose and deadline here.
$null, $purpose, $deadline = 'fleet-purpose:worker:0' -split ':'
$sha256 = '@BUNDLE_SHA256@'
$bundle = Join-Path $env:SystemDrive "fleet\bundles\$($sha256.Substring(0, 12))"
$zip = "$bundle.zip"

# Apart from the bundle, so that a machine which never gets one still ends. The agent moves the deadline.
$timer = {
    $deadline = [long]::MaxValue
    # At a later boot the deadline is an old one, until the agent has read the one that `fleet start` sent.
    $first, $old, $graceEnds = (Join-Path $PSScriptRoot 'first-boot'), $null, [datetime]::UtcNow.AddMinutes(10)
    if (Test-Path -LiteralPath $first) { $old = -1; Remove-Item -LiteralPath $first }
    while ($true) {
        # While the file is being replaced, the last value holds.
        try { $deadline = [long]::Parse([IO.File]::ReadAllText((Join-Path $PSScriptRoot 'deadline'))) } catch { }
        if ($null -eq $old) { $old = $deadline }
        $isTrusted = $deadline -ne $old -or [datetime]::UtcNow -ge $graceEnds
        if ($isTrusted -and [DateTimeOffset]::UtcNow.ToUnixTimeSeconds() -ge $deadline) { & (Join-Path $env:SystemRoot 'System32\shutdown.exe') /s /f /t 0 }
        Start-Sleep -Seconds 5
    }
}
$timerFolder = Join-Path $env:SystemDrive 'fleet\timer'
if ($purpose -ne 'worker' -and -not (Test-Path -LiteralPath $timerFolder)) {
    $null = New-Item -ItemType Directory -Force -Path $timerFolder
    $script = Join-Path $timerFolder 'timer.ps1'
    [IO.File]::WriteAllText($script, "$timer")
    [IO.File]::WriteAllText((Join-Path $timerFolder 'deadline'), $deadline)
    [IO.File]::WriteAllText((Join-Path $timerFolder 'first-boot'), '')
    $powershell = Join-Path $env:SystemRoot 'System32\WindowsPowerShell\v1.0\powershell.exe'
    $task = @{
        Action = New-ScheduledTaskAction -Execute $powershell -Argument "-NoProfile -NonInteractive -ExecutionPolicy Bypass -File $script"
        Principal = New-ScheduledTaskPrincipal -UserId 'SYSTEM' -LogonType ServiceAccount -RunLevel Highest
        # Zero is no limit; the default is three days.
        Settings = New-ScheduledTaskSettingsSet -Priority 4 -ExecutionTimeLimit ([timespan]::Zero)
        Trigger = New-ScheduledTaskTrigger -AtStartup
    }
    $null = Register-ScheduledTask -TaskName 'fleet-timer' @task -Force
    Start-ScheduledTask -TaskName 'fleet-timer'
}

[Net.ServicePointManager]::SecurityProtocol = [Net.ServicePointManager]::SecurityProtocol -bor 'Tls12'
#include adapters/s3.ps1

# A new role's credentials and permissions can take a minute to work.
function Invoke-Patiently([scriptblock]$Action) {
    for ($attempt = 1; $true; $attempt++) {
        try { return & $Action } catch { if ($attempt -eq 5) { throw } }
        Start-Sleep -Seconds (10 * $attempt)
    }
}

function Receive-Bundle {
    $null = New-Item -ItemType Directory -Force -Path (Split-Path $bundle)
    Invoke-S3 'GET' '@REGION@' '@BUCKET@/@BUNDLE_KEY@' -File $zip
    if ((Get-FileHash -LiteralPath $zip -Algorithm SHA256).Hash -ne $sha256) { throw 'Its SHA-256 is wrong.' }
    Expand-Archive -LiteralPath $zip -DestinationPath "$bundle.part" -Force
    Move-Item -LiteralPath "$bundle.part" -Destination $bundle
    Remove-Item -LiteralPath $zip
}

# Without a report, the machine would bill until the reconciler gave up on it.
function Send-Failure([string]$Line) {
    $status = ConvertTo-Json -Depth 3 -InputObject @{
        format = 1; state = 'failed'; step = 'bundle'; bundle = $sha256; updated = "$([datetime]::UtcNow.ToString('s'))Z"
        steps = @(); error = @{ step = 'bundle'; lines = @($Line) }
    }
    $reports = "@BUCKET@/workers/@ROLE_ID@:$(Get-Metadata 'instance-id')"
    Invoke-S3 'PUT' '@REGION@' "$reports/log.txt" -Text "$Line`n"
    Invoke-S3 'PUT' '@REGION@' "$reports/status.json" -Text $status
}

try {
    if (-not (Test-Path -LiteralPath $bundle)) { Invoke-Patiently { Receive-Bundle } }
    $worker = @{ Region = '@REGION@'; Bucket = '@BUCKET@'; RoleId = '@ROLE_ID@' }
    & (Join-Path $bundle 'start.ps1') @worker -Sha256 $sha256 -Purpose $purpose
} catch {
    $line = "The bundle could not be started: $_"
    # For EC2Launch's own log, in case S3 takes no report either.
    Write-Output $line
    Invoke-Patiently { Send-Failure $line }
    exit 1
}
exit 0
