# Turns a ready builder into a disk that any number of machines can start from.

function Clear-Machine {
    Stop-Task 'fleet-agent'
    # The timer's program goes on, so the deadline holds even if EC2Launch hangs.
    'fleet-agent', 'fleet-runner', 'fleet-timer', 'fleet' | ForEach-Object { Remove-Task $_ }
    $null = Invoke-Program (Join-Path $Paths.Conda 'Scripts\conda.exe') 'clean', '--all', '--yes', '--quiet' -Minutes 20
    Stop-Service -Name 'sshd' -Force
    Get-ChildItem -LiteralPath $Paths.Ssh -File | Where-Object { $_.Name -match '^ssh_host_|authorized_keys' } | Remove-Item -Force
    # The self-test made it, and AWS advises against profiles in an image.
    Remove-JobProfile
    (Split-Path $Paths.Deadline), (Join-Path $Paths.Root 'bundles') | ForEach-Object { Remove-Folder $_ }
    Remove-Item -LiteralPath $Paths.Worker, (Join-Path $Paths.Probe 'machine')
    Remove-Item -Path (Get-MarkPath '*')
    # An installer's helper may still hold a file.
    Remove-Item -Path (Join-Path $Paths.Temp '*'), $Paths.AgentLog -Recurse -Force -ErrorAction SilentlyContinue
}

function Complete-Image {
    Write-Log 'Sealing the image.'
    $null = Invoke-Program $Paths.Python '-B', $Paths.Agent, 'prepare-image' -Minutes 120
    Clear-Machine
    Set-ImageContents $Settings.image.contents
    Reset-LaunchAgent
    # With the status, which the agent can no longer send if it has not arrived.
    $null = Send-Report $Paths.Log, $Paths.Status
    Invoke-Retried 'the last report' 30 10 'Could not report that the image is sealed' { Write-Report 'sealed' '' }
    Remove-Item -LiteralPath $Paths.Log, $Paths.Status
    Stop-Machine
}
