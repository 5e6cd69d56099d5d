# Moves a held worker's work folder from the instance store back to the root volume, for the agent.
param([int]$Minutes)

. (Join-Path $PSScriptRoot 'lib\load.ps1')
$Paths.Log = $Paths.AgentLog
$Run.Machine = (Read-Json $Paths.Worker).instance_id
$Report.LogDue = [datetime]::MaxValue
$copy, $old = "$($Paths.ParkedWork).new", "$($Paths.ParkedWork).old"

try {
    # A new folder, and no link is followed, since the job could lead one to what only SYSTEM may read or write.
    Remove-Folder $copy
    New-Folder $Paths.Temp
    # With the owners, or Git would refuse the checkout. /B reads past the job's own access lists.
    $options = '/E', '/B', '/COPY:DATSO', '/DCOPY:DAT', '/SL', '/XJ', '/MT', '/R:2', '/W:2', '/NFL', '/NDL', '/NP'
    $robocopy = Start-Program (Join-Path $Paths.System 'robocopy.exe') (@((Get-WorkFolder), $copy) + $options)
    $code = (Wait-Program $robocopy $Minutes).ExitCode
    if ($code -notin 0..7) { throw "robocopy ended with exit code $code." }
    # The image's own folder is not deleted, since 5.1 would follow a link that the job has put there.
    [IO.Directory]::Move($Paths.ParkedWork, $old)
    [IO.Directory]::Move($copy, $Paths.ParkedWork)
    Reset-WorkFolder
} catch {
    Write-Log "$_"
    Remove-Folder $copy
    exit 1
}
