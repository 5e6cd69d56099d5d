# C:\w is a folder, or with `local_disk` a link to the instance store. The folder is then parked, and comes back
# when the store is gone: after a stop and a start, or on a machine from an image of this one.

# Returns where the work folder really is.
function Get-WorkFolder {
    $item = Get-Item -LiteralPath $Paths.Work -Force -ErrorAction SilentlyContinue
    # In 5.1 the target is a list.
    if ($item -and $item.LinkType) { @($item.Target)[0] } else { $Paths.Work }
}

function Test-WorkFolder {
    if (-not (Test-Path -LiteralPath $Paths.ParkedWork)) { return $true }
    # Not Test-Path, which is true for a link that leads nowhere and can miss a drive that is newer than this process.
    (Test-Mark 'local-disk') -and [IO.Directory]::Exists((Get-WorkFolder))
}

function Grant-JobFolder([string]$Path) {
    New-Folder $Path
    Set-FolderAccess $Path '/grant', "${JobUser}:(OI)(CI)M"
}

function Move-WorkFolder([string]$Target) {
    Grant-JobFolder $Target
    # What the image has there, such as a checkout to start from.
    Get-ChildItem -LiteralPath $Paths.Work -Force | Copy-Item -Destination $Target -Recurse -Force
    [IO.Directory]::Move($Paths.Work, $Paths.ParkedWork)
    $null = New-Item -ItemType SymbolicLink -Path $Paths.Work -Value $Target
    Set-Mark 'local-disk'
}

# Puts the work folder back on the root volume, and makes the step `local-disk` due.
function Reset-WorkFolder {
    if (-not (Test-Path -LiteralPath $Paths.ParkedWork)) { return }
    [IO.File]::Delete((Get-MarkPath 'local-disk'))
    [IO.File]::Delete((Get-StepRecordPath @{ Name = 'local-disk' }))
    # 5.1's Remove-Item fails on a link to a folder.
    Get-Item -LiteralPath $Paths.Work -Force -ErrorAction SilentlyContinue | ForEach-Object { $_.Delete() }
    [IO.Directory]::Move($Paths.ParkedWork, $Paths.Work)
}
