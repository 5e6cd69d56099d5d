# Logs a Docker that the image has in to the pool's ECR registries, through a credential helper.

function Get-EcrRegistries {
    $own = @($Settings.ecr_registries) -like '@ACCOUNT@*'
    @($Settings.ecr_registries) -notlike '@ACCOUNT@*'
    if (-not $own) { return }
    if (-not $Run.Worker) { return Write-Log "A run by hand does not ask for the machine's account, so Docker gets no login for $own." }
    $arn = Invoke-Retried 'the account' 10 5 'The instance metadata names no instance profile' { (Get-MetadataJson 'iam/info').InstanceProfileArn }
    $own -replace '^@ACCOUNT@', $arn.Split(':')[4]
}

# Also takes away what the pool of an earlier machine set up.
function Update-EcrLogin {
    $files = 'job\docker-credential-fleet-ecr.cmd', 'docker\ecr_credentials.py'
    if (-not $Settings.ecr_registries -and -not (Test-Path -LiteralPath (Join-Path $Paths.Bin 'docker-credential-fleet-ecr.cmd'))) { return }
    # As that user: Windows makes its profile at the first logon, and elsewhere if the folder is already there.
    $result = Invoke-JobScript 'docker-config' @(Get-EcrRegistries) -Minutes 5
    if ($result -ne 0) { throw ("Writing Docker's config.json ended with result 0x{0:X}." -f $result) }
    New-Folder $Paths.Bin
    # The pattern also takes the helper's script of an older image.
    Remove-Item -Path (Join-Path $Paths.Bin '*') -Include 'docker-credential-fleet-ecr.cmd', 'ecr?credentials.*'
    if ($Settings.ecr_registries) { $files | ForEach-Object { Copy-Item -LiteralPath (Join-Path $Paths.Bundle $_) -Destination $Paths.Bin } }
}
