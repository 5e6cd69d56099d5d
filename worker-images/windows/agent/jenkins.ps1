# Authorizes the controller's key once the worker is ready, and disconnects Jenkins on a spot notice.

# Stops Jenkins's agent unless a job is running. The agent is a chain of cmd.exe and java.exe that all name
# remoting.jar, so any other child of theirs belongs to a job.
function Stop-IdleJenkinsAgent {
    $processes = @(Get-Processes)
    $ids = @($processes | Where-Object { $_.CommandLine -like '*-jar remoting.jar*' } | ForEach-Object { $_.ProcessId })
    $jobs = $processes | Where-Object { $ids -contains $_.ParentProcessId -and $ids -notcontains $_.ProcessId -and $_.Name -ne 'conhost.exe' }
    if ($jobs) { return Write-LogOnce 'Spot notice' 'a job is running.' }
    $ids | ForEach-Object { Stop-ProcessTree $_ }
}

function Update-JenkinsAccess {
    if (-not (Test-Ready)) { return }
    if (Get-SpotDeadline) { Set-Mark 'drain' }
    if (Test-Mark 'drain') {
        Set-AuthorizedKeys ''
        Stop-IdleJenkinsAgent
    } elseif (Start-SshServer) {
        Set-AuthorizedKeys "$($Settings.ci.ssh_public_key)`n"
    }
}
