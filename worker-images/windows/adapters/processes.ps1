# Starts, waits for and stops programs. The scripts avoid &, whose quoting is broken in 5.1 and whose stderr
# becomes an error, and Start-Process -Wait, which has no deadline and also waits for daemons.

function ConvertTo-CommandLine([string[]]$Arguments) {
    $quoted = foreach ($argument in $Arguments) {
        if ($argument -and $argument -notmatch '[\s"]') { $argument; continue }
        # Backslashes are doubled only before a quote, the closing one included.
        '"' + ($argument -replace '(\\*)"', '$1$1\"' -replace '(\\+)\z', '$1$1') + '"'
    }
    $quoted -join ' '
}

# A variable whose value is $null is removed.
function Start-Program([string]$File, [string[]]$Arguments = @(), [hashtable]$Variables = @{}, [switch]$Silent) {
    $info = [Diagnostics.ProcessStartInfo]::new($File, (ConvertTo-CommandLine $Arguments))
    $info.UseShellExecute = $false
    $info.CreateNoWindow = $true
    $info.RedirectStandardInput = $true
    $info.RedirectStandardOutput = $true
    $info.RedirectStandardError = $true
    # Visual Studio's bootstrapper cannot unpack itself in SYSTEM's own temporary folder.
    $info.WorkingDirectory = $Paths.Temp
    $all = @{ TEMP = $Paths.Temp; TMP = $Paths.Temp }
    # PSBase, because a variable may be named Keys.
    foreach ($name in $Variables.PSBase.Keys) { $all[$name] = $Variables[$name] }
    foreach ($name in $all.PSBase.Keys) {
        if ($null -eq $all[$name]) { $info.EnvironmentVariables.Remove($name) } else { $info.EnvironmentVariables[$name] = $all[$name] }
    }
    if (-not $Silent) { Write-Log "> $File $($info.Arguments)" }
    $process = [Diagnostics.Process]::Start($info)
    # A program that prompts then reads an end of file, and does not hang.
    $process.StandardInput.Close()
    @{ Name = Split-Path $File -Leaf; Process = $process; Silent = [bool]$Silent }
}

function Stop-Program($Program) {
    if ($Program.Process.HasExited) { return }
    # .NET Framework cannot end a process's children.
    $killer = Start-Program (Join-Path $Paths.System 'taskkill.exe') '/T', '/F', '/PID', $Program.Process.Id -Silent
    $null = $killer.Process.WaitForExit(30000)
}

# Returns Name, ExitCode and Lines (both streams). Silent programs' output is logged only if they fail.
function Wait-Program($Program, [double]$Minutes) {
    $process = $Program.Process
    $lines = [Collections.Generic.List[string]]::new()
    $readers = [Collections.Generic.List[IO.StreamReader]]@($process.StandardOutput, $process.StandardError)
    $reads = [Collections.Generic.List[Threading.Tasks.Task]]@($readers | ForEach-Object { $_.ReadLineAsync() })
    $deadline = [datetime]::UtcNow.AddMinutes($Minutes)
    $exited = $false
    while ($reads.Count -or -not $process.WaitForExit(200)) {
        if (-not $exited -and $process.HasExited) {
            $exited = $true
            # A daemon may hold the pipes open for ever.
            $deadline = [datetime]::UtcNow.AddSeconds(5)
        }
        if ([datetime]::UtcNow -gt $deadline) {
            if ($exited) { break }
            Stop-Program $Program
            throw "$($Program.Name) was stopped after $Minutes minutes."
        }
        if (-not $exited) { Send-Heartbeat }
        if (-not $reads.Count) { continue }
        $index = [Threading.Tasks.Task]::WaitAny($reads.ToArray(), 500)
        if ($index -lt 0) { continue }
        $line = $reads[$index].Result
        if ($null -eq $line) {
            $reads.RemoveAt($index)
            $readers.RemoveAt($index)
            continue
        }
        $reads[$index] = $readers[$index].ReadLineAsync()
        $lines.Add($line)
        if (-not $Program.Silent -and $line.Trim()) { Write-Log $line }
    }
    if ($Program.Silent -and $process.ExitCode -ne 0) { $lines | ForEach-Object { Write-Log $_ } }
    @{ Name = $Program.Name; ExitCode = $process.ExitCode; Lines = $lines.ToArray() }
}

function Assert-Succeeded($Result, [int[]]$Accept = 0) {
    if ($Accept -notcontains $Result.ExitCode) { throw "$($Result.Name) ended with exit code $($Result.ExitCode)." }
}

# Returns the program's output, and throws unless it succeeds.
function Invoke-Program {
    param([string]$File, [string[]]$Arguments = @(), [double]$Minutes = 5, [hashtable]$Variables = @{}, [switch]$Silent)
    $result = Wait-Program (Start-Program $File $Arguments $Variables -Silent:$Silent) -Minutes $Minutes
    Assert-Succeeded $result
    $result.Lines
}

function Start-Transfer([string]$Url, [string]$File) {
    if ($Url -match '^s3://([^/]+)/(.+)') {
        $arguments = '-Bucket', $Matches[1], '-Key', $Matches[2], '-File', $File
        return Start-Program $Paths.PowerShell (Get-ScriptArguments (Join-Path $Paths.Bundle 'get-driver.ps1') $arguments) -Silent
    }
    Start-Program (Join-Path $Paths.System 'curl.exe') -Silent @(
        '--fail', '--location', '--silent', '--show-error', '--globoff', '--tlsv1.2'
        # Closed networks cannot reach revocation lists, and the file is verified afterwards.
        '--ssl-no-revoke'
        '--connect-timeout', '30', '--speed-limit', '1024', '--speed-time', '60'
        # Resumes a download that a restart cut off.
        '--continue-at', '-', '--output', $File, '--url', $Url
    )
}
