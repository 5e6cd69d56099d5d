# Runs as the job's user and finds every tool as a job does: from the environment alone.
# A full test leaves each toolkit's program in the folder -Keep. -Probe runs those programs, and checks only what can
# differ from one boot to the next. -Gpus is the number that the instance type has, or 0 if that is not known.
param([string]$Folder, [switch]$Administrator, [string]$Keep, [switch]$Probe, [int]$Gpus)

. (Join-Path (Split-Path $PSScriptRoot) 'lib\load.ps1')
. (Join-Path $PSScriptRoot 'selftest-builds.ps1')
$Paths.Log = "$Folder.log"
$Paths.Temp = $Folder

function Find-Tool([string]$Name) {
    $found = @(Get-Command -Name $Name -CommandType Application -ErrorAction SilentlyContinue)
    if (-not $found) { throw "$Name is not on PATH." }
    $found[0].Path
}

# 13.2 matches 13.2.1, and not 13.20.
function Assert-Version([string]$What, [string]$Picked, [string[]]$Output) {
    if ("$Output" -notmatch "(?<![\d.])$([regex]::Escape($Picked))(?!\d)") { throw "$What is not $Picked. It says: $Output" }
    Write-Log "$What is $Picked."
}

function Assert-HeaderVersion([string]$What, [string]$Picked, [string]$Header, [string[]]$Macros) {
    $numbers = $Picked -split '\.'
    $checks = foreach ($index in 0..([math]::Min($Macros.Count, $numbers.Count) - 1)) {
        "static_assert($($Macros[$index]) == $($numbers[$index]), `"$What is not $Picked`");"
    }
    $source = Join-Path $Folder "$What.cpp"
    [IO.File]::WriteAllLines($source, [string[]](@("#include <$Header>") + $checks))
    $null = Invoke-Program (Find-Tool 'cl.exe') '/nologo', '/Zs', "/I$(Join-Path $env:CUDA_PATH 'include')", $source
    Write-Log "$What is $Picked."
}

function Test-Rights {
    if ($Administrator -and -not (Test-Administrator)) { throw "The pool has sudo, but the user $JobUser is not an elevated administrator." }
    if (-not $Administrator -and (Test-Administrator)) { throw "The user $JobUser is an administrator." }
    if ($Administrator) { Write-Log 'Jobs run as an administrator.' }
}

function Test-ImageDriver($Limits, [string[]]$Lines) {
    $versions = @($Lines) -match '^\d+(\.\d+)+$'
    if (-not $versions) { throw 'The pool has `driver: image`, but the image has no NVIDIA driver that works: nvidia-smi is missing or finds no GPU.' }
    $found = "The image's driver is $($versions[0])"
    $version = [version]$versions[0]
    # A GPU's floor is a bare branch, which is no [version].
    if ($Limits.floor -and $version -lt [version]($Limits.floor -replace '^\d+$', '$0.0')) { throw "$found, but $($Limits.floor_reason)." }
    # A branch's numbers on Windows run up to 4 past its own: 582.70 is of 580.
    if ($Limits.last_branch -and $version.Major -gt [int]$Limits.last_branch + 4) { throw "$found, but $($Limits.last_branch_reason)." }
    Write-Log "$found."
}

function Test-Driver {
    $versions = @(if ($hasGpu) { Get-DriverVersions })
    if ($Settings.driver) { Assert-Version 'The driver' $Settings.driver.version $versions }
    if ($Settings.image_driver) { Test-ImageDriver $Settings.image_driver $versions }
    if (-not $hasGpu) { return }
    $found = @($versions -match '^\d+(\.\d+)+$').Count
    if ($found -lt $Gpus) { throw "The driver finds $found of the $Gpus GPUs that this instance type has." }
}

function Test-Versions {
    Invoke-Program (Find-Tool 'git.exe') '--version'
    $null = Find-Tool 'conda.bat'
    if ($env:CONDA_PREFIX -ne $Paths.JobEnv) { throw "The active conda environment is '$env:CONDA_PREFIX'." }
    if (Get-Field $Settings.conda 'python') {
        Assert-Version 'Python' $Settings.conda.python (Invoke-Program (Find-Tool 'python.exe') '--version')
    }
    if (Test-CiStep 'java') { Assert-Version 'Java' '21' (Invoke-Program $Paths.Java '-version') }
    Test-Driver
    if ($Settings.ci) {
        foreach ($name in 'pwsh', 'jq', 'zstd', 'bash', 'gzip') { Invoke-Program (Find-Tool "$name.exe") '--version' -Silent }
        Find-Tool 'unzip.exe'
    }
    if ($Settings.aws_cli) { Invoke-Program (Find-Tool 'aws.exe') '--version' }
    if ($Settings.msvc) {
        # Toolset 14.NN is compiler 19.NN, which cl names when it has nothing to do.
        $banner = (Wait-Program (Start-Program (Find-Tool 'cl.exe')) -Minutes 5).Lines
        Assert-Version 'cl' ($Settings.msvc.toolset -replace '^14', '19') $banner
        Assert-Version 'The Windows SDK' $Settings.msvc.sdk $env:WindowsSDKVersion
    }
    foreach ($library in Get-Libraries) {
        Assert-HeaderVersion $library.title (Get-Setting "$($library.name).version") $library.header $library.version_macros
    }
    if ($tool) {
        $flag = if ($tool -eq 'clcache') { '--help' } else { '--version' }
        Assert-Version $tool $Settings.cache.version (Invoke-Program (Find-Tool "$tool.exe") $flag -Silent)
    }
}

# The full test builds for the pool's architectures whatever the GPU is, so these are the programs that it would run.
function Test-Probe($Cuda) {
    if ($hasGpu) { Assert-Prints 'ok' (Join-Path $Paths.Probe "kernel-$($Cuda.series).exe") $Gpus }
}

$Settings = Read-Json (Join-Path $Paths.Bundle 'settings.json')
$tool = Get-Field $Settings.cache 'tool'
$hasGpu = $Settings.driver -or $Settings.image_driver
New-Folder $Folder
try {
    Test-Rights
    if ($Probe) {
        $null = Test-Driver
    } else {
        Copy-Item -Path (Join-Path $Paths.Bundle 'selftest\*') -Destination $Folder
        $null = Test-Versions
        if ($Settings.msvc) { $null = Test-Cpp }
    }
    $testToolkit = if ($Probe) { 'Test-Probe' } else { 'Test-Cuda' }
    if ($Settings.cuda) { $null = & $testToolkit $Settings.cuda }
    if (-not $Probe -and $Settings.cuda) { $null = Test-Libraries }
    if (-not $Probe -and $Settings.msvc) { $null = Test-CMake }
    foreach ($cuda in $Settings.other_cudas) {
        & (Get-CudaScript $cuda 'ps1')
        $null = & $testToolkit $cuda
    }
    exit 0
} catch {
    Write-Log "$_"
    exit 1
} finally {
    # This server's temporary folder is about to go. A job's first compile starts a new one.
    if ($tool -eq 'sccache' -and -not $Probe) { $null = Wait-Program (Start-Program (Get-CacheProgram) '--stop-server' -Silent) -Minutes 1 }
    Remove-Item -LiteralPath $Folder -Recurse -Force -ErrorAction SilentlyContinue
}
