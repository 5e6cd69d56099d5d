# Runs as the job's user, and has Docker ask fleet's credential helper for the registries that the arguments name.
param([string]$Folder)

. (Join-Path (Split-Path $PSScriptRoot) 'lib\load.ps1')
$Paths.Log = "$Folder.log"
$null = Invoke-Program $Paths.Python (@((Join-Path $Paths.Bundle 'docker\docker_config.py'), 'helpers') + $args)
$args | ForEach-Object { Write-Log "Docker logs in to $_ by itself." }
