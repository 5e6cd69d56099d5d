# The compiler cache, in a conda environment of its own so that the job's packages cannot disturb it.

$cache = $Settings.cache

if ($cache.tool -eq 'clcache') {
    if ($cache.version -ne '4.2.0') { throw "Only clcache 4.2.0 can be installed, not $($cache.version)." }
    # Its dependency pyuv has no wheel for any later Python.
    New-CondaEnvironment $Paths.CacheEnv 'python=3.6', 'pip'
    Invoke-Program (Join-Path $Paths.CacheEnv 'python.exe') -Minutes 10 @(
        '-I', '-m', 'pip', 'install', '--disable-pip-version-check', '--no-cache-dir', '--only-binary', ':all:'
        '--require-hashes', '--requirement', (Join-Path $PSScriptRoot 'clcache-requirements.txt')
    )
} else {
    New-CondaEnvironment $Paths.CacheEnv "$($cache.tool)=$($cache.version)"
}
Assert-Installed (Get-CacheProgram)
