# Reads the machine's inbox in S3, and uploads its reports.

$Agent = @{ LastLogged = @{}; Published = @{}; SpotDeadline = $null }
$ResendSeconds = 600

function Get-UnixTime {
    [DateTimeOffset]::UtcNow.ToUnixTimeSeconds()
}

function Get-SpotDeadline {
    if (-not $Agent.SpotDeadline) { $Agent.SpotDeadline = Read-SpotNotice }
    $Agent.SpotDeadline
}

# Logs the text unless it repeats the last one on this subject, so that polling does not fill the log.
function Write-LogOnce([string]$Subject, [string]$Text) {
    if ($Agent.LastLogged[$Subject] -eq $Text) { return }
    $Agent.LastLogged[$Subject] = $Text
    Write-Log "${Subject}: $Text"
}

# Empties the local folder that the inbox's files pass through, and makes it private: one of them is a secret.
function Reset-Inbox {
    Remove-Folder $Paths.Inbox
    New-Folder $Paths.Inbox, $Paths.Temp
    Protect-Path $Paths.Inbox
}

# Reads a file of the inbox. $null if it is missing or S3 fails: either way there is nothing to act on.
function Read-Inbox([string]$Name) {
    $worker = $Run.Worker
    try {
        Read-S3Text $worker.region $worker.bucket "inbox/$($worker.role_id):$($worker.instance_id)/$Name" (Join-Path $Paths.Inbox $Name)
    } catch {
        Write-LogOnce "Nothing read from inbox/$Name" $_.Exception.GetBaseException().Message
        $null
    }
}

# Uploads a report, unless S3 was given this text within $ResendSeconds.
function Publish-Change([string]$Name, [string]$Text) {
    $sent = $Agent.Published[$Name]
    if ($sent -and [string]::Equals($sent.Text, $Text) -and (Get-Clock) -lt $sent.ResendAt) { return }
    # A put that fails may have landed all the same.
    $Agent.Published.Remove($Name)
    Write-Report $Name $Text
    $Agent.Published[$Name] = @{ Text = $Text; ResendAt = (Get-Clock) + $ResendSeconds }
}
