# Which machine this is, and what has happened on it. Nothing that an image brings counts as its own.

function Get-InstanceId {
    # A start-up task can run before the network is up.
    Invoke-Retried 'the instance id' 30 5 'The instance metadata service does not answer' { [string](Get-Metadata 'instance-id') }
}

# False for a task that an image of a worker still holds. The user data is about to replace that task.
function Import-Worker {
    $worker = Read-Json $Paths.Worker
    if ((Get-InstanceId) -ne $worker.instance_id) { return $false }
    $Run.Worker = $worker
    $Run.Machine = $worker.instance_id
    $true
}

function Get-MarkPath([string]$Name) {
    Join-Path $Paths.State "mark-$($Run.Machine)-$Name"
}

# The name of a mark that holds only until the machine next starts.
function Get-BootMark([string]$Name) {
    "boot$(Get-BootId)-$Name"
}

# The bootstrap and the agent talk through empty files: on Windows, reading a file keeps its writer from replacing it.
function Set-Mark([string]$Name) {
    [IO.File]::WriteAllText((Get-MarkPath $Name), '')
}

function Test-Mark([string]$Name) {
    Test-Path -LiteralPath (Get-MarkPath $Name)
}
