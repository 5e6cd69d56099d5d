# The user's own scripts, in order, with the job's environment and the bootstrap's rights.

foreach ($name in $Settings.setup) {
    $file = Join-Path $Paths.Bundle $name
    Write-Log "-- $name"
    switch -Regex ($name) {
        '\.ps1$' { Invoke-Installer $Paths.PowerShell (Get-ScriptArguments $file) -Minutes 60 }
        '\.(cmd|bat)$' { Invoke-Installer $Paths.Cmd '/d', '/c', 'call', $file -Minutes 60 }
        default { throw "$name is not a .ps1, .cmd or .bat file." }
    }
}
# A script may have installed a compiler cache.
$null = Install-CacheGuard (Get-MachineVariable 'Path')
