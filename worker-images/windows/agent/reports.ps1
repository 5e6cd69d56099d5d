# Sends the bootstrap's last status until it has arrived, and again so that an emptied bucket heals.

$Reports = @{ Lines = ''; LogIsUnsent = $false; ResendAt = (Get-Clock) + $ResendSeconds }

# Adds a line to the log that `fleet logs` shows. It waits in memory while the bootstrap has that file.
function Write-BucketLog([string]$Text) {
    Write-Log $Text
    $Reports.Lines += "$(Format-LogLine $Text)`n"
    $Reports.LogIsUnsent = $true
}

function Send-Unsent([switch]$Resend) {
    # Until then the status is the bootstrap's to send, or an earlier boot's.
    if (-not (Test-Mark (Get-BootMark 'ended'))) { return }
    $unsent = Get-BootMark 'unsent'
    $sendStatus = $Resend -or (Test-Mark $unsent)
    # The log goes first, so that whoever sees the last status finds the whole log.
    if ($sendStatus -or $Reports.LogIsUnsent) {
        if ($Reports.Lines -and (Add-ToFile $BootstrapLog $Reports.Lines)) { $Reports.Lines = '' }
        Write-Report 'log.txt' ([IO.File]::ReadAllText($BootstrapLog) + $Reports.Lines)
        $Reports.LogIsUnsent = $false
    }
    if ($sendStatus) {
        Write-Report 'status.json' ([IO.File]::ReadAllText($Paths.Status))
        Remove-Mark $unsent
    }
}

function Publish-LastStatus {
    $resend = (Get-Clock) -ge $Reports.ResendAt
    Send-Unsent -Resend:$resend
    if ($resend) { $Reports.ResendAt = (Get-Clock) + $ResendSeconds }
}
