# Puts the work folder on the NVMe instance store. run.ps1 makes this step due again when the store has been blanked.

$stays = "$($Paths.Work) stays on the root volume"
# A run by hand is how Packer builds, and leaves no task that could make the link good after a stop.
if (-not $Run.Worker -or $Run.Worker.purpose -eq 'builder') { return Write-Log "An image does not hold the instance store, so $stays." }
# A held worker whose store still has its job's files keeps them there.
$isHeldOnRoot = (Test-Mark 'held') -and -not (Test-Path -LiteralPath $Paths.ParkedWork)
if ($Run.Worker.purpose -eq 'host' -or $isHeldOnRoot) { return Write-Log "Stopping this host would erase the instance store, so $stays." }

Reset-WorkFolder
if (-not (Get-StoreDevices)) { return Write-Log "This type has no NVMe instance store, so $stays." }

# An image's own start-up task, or EC2Launch's initializeVolume, may be at the same disks.
$volume = Invoke-Retried 'the instance store' 4 15 'Could not prepare the instance store' { Mount-Store }
if (-not $volume) { return Write-Log "The image uses the instance store for something other than an NTFS or ReFS volume, so $stays." }

# Cmdlets can miss a new drive until the list of drives is read again.
$null = Get-PSDrive -PSProvider FileSystem
$target = Join-Path $volume 'w'
# Defender goes by the real path, not the link.
Add-DefenderExclusion $target
Move-WorkFolder $target
Write-Log "$($Paths.Work) is on the instance store, at $target."
