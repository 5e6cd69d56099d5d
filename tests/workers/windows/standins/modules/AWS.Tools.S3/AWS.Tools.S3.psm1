# S3 as a folder, behind the parameters that AWS's cmdlets have. PowerShell finds this module by itself.
# Only a995634's bundle may load it: on a new machine the real one takes minutes.
[IO.File]::WriteAllText('/world/aws-module-loaded', '')

# The test reads while this writes.
function Write-Whole([string]$Path, [string]$Text) {
    $part = "/world/$([guid]::NewGuid()).part"
    [IO.File]::WriteAllText($part, $Text)
    [IO.File]::Move($part, $Path, $true)
}

function Get-ObjectPath($Bound) {
    if (Test-Path '/world/s3-denied') { throw 'Access Denied' }
    if (Test-Path '/world/s3-hangs') { Start-Sleep -Seconds 3600 }
    $request = [ordered]@{ program = 's3' }
    foreach ($name in 'Region', 'BucketName', 'Key', 'EndpointUrl', 'ForcePathStyleAddressing') { $request[$name] = $Bound[$name] }
    if ($Bound['Key'] -like '*/status.json') { $request.status = $Bound['Content'] }
    Write-Whole "/world/events/$([datetime]::UtcNow.Ticks)-$PID" (ConvertTo-Json $request)
    "/world/s3/$($Bound['BucketName'])/$($Bound['Key'])"
}

function Read-S3Object {
    param(
        [Parameter(Mandatory)][string]$BucketName, [Parameter(Mandatory)][string]$Key, [Parameter(Mandatory)][string]$File,
        [Parameter(Mandatory)][string]$Region, [string]$EndpointUrl, [bool]$ForcePathStyleAddressing
    )
    $path = Get-ObjectPath $PSBoundParameters
    if (-not (Test-Path -LiteralPath $path)) { throw 'The specified key does not exist.' }
    Copy-Item -LiteralPath $path -Destination $File -PassThru
}

function Write-S3Object {
    param(
        [Parameter(Mandatory)][string]$BucketName, [Parameter(Mandatory)][string]$Key,
        [Parameter(Mandatory, ParameterSetName = 'Content')][string]$Content,
        [Parameter(Mandatory, ParameterSetName = 'Stream')][IO.Stream]$Stream,
        [Parameter(Mandatory)][string]$Region, [string]$EndpointUrl, [bool]$ForcePathStyleAddressing
    )
    $path = Get-ObjectPath $PSBoundParameters
    $null = [IO.Directory]::CreateDirectory([IO.Path]::GetDirectoryName($path))
    if ($Stream) { $Content = [IO.StreamReader]::new($Stream).ReadToEnd() }
    Write-Whole $path $Content
}

Export-ModuleMember -Function Read-S3Object, Write-S3Object
