# Reads the settings, and derives the paths that several steps need.

# Returns nothing if the section is null or lacks the field. In a list, it finds the object of that name.
function Get-Field($Section, [string]$Name) {
    if ($Section -is [array]) { return $Section | Where-Object { $_.name -eq $Name } }
    if ($Section -and $Section.PSObject.Properties[$Name]) { $Section.$Name }
}

# Returns a value by its dotted path, such as cuda.version or other_cudas.cuda-13-0.version.
function Get-Setting([string]$Path, $Section = $Settings) {
    $name, $rest = $Path -split '\.', 2
    if (-not $rest) { return Get-Field $Section $name }
    $inner = Get-Field $Section $name
    # A function returns a list of one as its item.
    if ($inner -and $Section -isnot [array]) { $inner = $Section.$name }
    Get-Setting $rest $inner
}

function Test-CiStep([string]$Name) {
    @(Get-Field $Settings.ci 'steps') -contains $Name
}

function Get-CondaChannel {
    if ($Settings.mirror) { "$($Settings.mirror.TrimEnd('/'))/conda-forge" } else { 'conda-forge' }
}

# The default comes first.
function Get-Cudas {
    if ($Settings.cuda) { @($Settings.cuda) + $Settings.other_cudas }
}

# A toolkit's `env` for jobs, and nvcc's arguments `gencode`.
function Get-CudaBuild($Cuda = $Settings.cuda) {
    $step = Get-Field $Cuda 'name'
    Get-Field $Settings.cuda_builds $(if ($step) { $step } else { 'cuda' })
}

# How many GPUs this machine's instance type has. 0 if that is not known, as in a run by hand.
function Get-GpuCount {
    if (-not $Run.Worker) { return 0 }
    [int](Get-Field $Settings.gpu_counts (Get-Metadata 'instance-type'))
}

# The script with which a job picks this toolkit. The kind is ps1 or cmd.
function Get-CudaScript($Cuda, [string]$Kind) {
    Join-Path $Paths.Root "cuda-$($Cuda.series).$Kind"
}

function Get-CudaRoot($Cuda = $Settings.cuda) {
    if ($Cuda.source -eq 'conda') { return Join-Path $Paths.JobEnv 'Library' }
    Join-Path $env:ProgramFiles "NVIDIA GPU Computing Toolkit\CUDA\v$($Cuda.series)"
}

# The layouts of the libraries that this pool has.
function Get-Libraries {
    $Settings.libraries | Where-Object { Get-Setting $_.name }
}

# Where a library's archive is installed.
function Get-LibraryRoot($Library) {
    if ($Library.in_toolkit) { Get-CudaRoot } else { Join-Path $Paths.Root $Library.name }
}

function Get-BuildToolsRoot {
    # Visual Studio 2026 names its folder after the version.
    $folder = $Settings.msvc.year -replace '^2026$', '18'
    Join-Path ${env:ProgramFiles(x86)} "Microsoft Visual Studio\$folder\BuildTools"
}

# Returns the folder of an AWS CLI of version 2. One in a conda environment does not count: it goes when that does.
function Find-AwsCli {
    $folders = @($Paths.AwsCli) + ((Get-MachineVariable 'Path') -split ';') | Where-Object { $_ -and $_ -notlike "$($Paths.JobEnv)*" }
    foreach ($folder in $folders) {
        # Path may name a drive that is not there, which Join-Path refuses.
        $program = $folder.TrimEnd('\') + [IO.Path]::DirectorySeparatorChar + 'aws.exe'
        if (-not [IO.File]::Exists($program)) { continue }
        if ((Wait-Program (Start-Program $program '--version') -Minutes 3).Lines -like 'aws-cli/2.*') { return $folder }
    }
}

function Find-NvidiaSmi {
    # An image's older driver may have it in the second folder.
    $Paths.System, (Join-Path $env:ProgramFiles 'NVIDIA Corporation\NVSMI') | ForEach-Object { Join-Path $_ 'nvidia-smi.exe' } |
        Where-Object { Test-Path -LiteralPath $_ } | Select-Object -First 1
}

# One line for each GPU; nothing without a working driver.
function Get-DriverVersions {
    $smi = Find-NvidiaSmi
    if (-not $smi) { return }
    $result = Wait-Program (Start-Program $smi '--query-gpu=driver_version', '--format=csv,noheader') -Minutes 3
    if ($result.ExitCode -eq 0) { $result.Lines }
}
