# Instance metadata, and S3 through the AWS Tools for PowerShell that AWS's Windows images hold.
# The module is loaded by a cmdlet's name, which AWSPowerShell and AWS.Tools.S3 share.

$Aws = @{ Shell = $null }

function Get-Metadata([string]$Name) {
    $endpoint = 'http://169.254.169.254'
    if ($env:AWS_EC2_METADATA_SERVICE_ENDPOINT) { $endpoint = $env:AWS_EC2_METADATA_SERVICE_ENDPOINT.TrimEnd('/') }
    $lifetime = @{ 'X-aws-ec2-metadata-token-ttl-seconds' = '60' }
    $token = Invoke-RestMethod -UseBasicParsing -TimeoutSec 5 -Method Put -Uri "$endpoint/latest/api/token" -Headers $lifetime
    $session = @{ 'X-aws-ec2-metadata-token' = "$token" }
    Invoke-RestMethod -UseBasicParsing -TimeoutSec 5 -Uri "$endpoint/latest/meta-data/$Name" -Headers $session
}

# When AWS takes this machine back, in Unix seconds. Nothing until it has given notice.
function Read-SpotNotice {
    # 404 until there is one.
    try { $notice = Get-Metadata 'spot/instance-action' } catch { return }
    try {
        # It is served as plain text, which Invoke-RestMethod may have parsed all the same.
        if ($notice -is [string]) { $notice = ConvertFrom-Json -InputObject $notice }
        ([DateTimeOffset]$notice.time).ToUnixTimeSeconds()
    } catch {
        [DateTimeOffset]::UtcNow.ToUnixTimeSeconds() + 120
    }
}

function Get-InstanceId {
    # A start-up task can run before the network is up.
    foreach ($attempt in 1..30) {
        try {
            return [string](Get-Metadata 'instance-id')
        } catch {
            if ($attempt -eq 30) { throw "The instance metadata service does not answer: $_" }
            Start-Sleep -Seconds 5
        }
    }
}

function Get-AccountId {
    foreach ($attempt in 1..10) {
        try {
            $info = Get-Metadata 'iam/info'
            # It is served as plain text, which Invoke-RestMethod may have parsed all the same.
            if ($info -is [string]) { $info = ConvertFrom-Json -InputObject $info }
            return $info.InstanceProfileArn.Split(':')[4]
        } catch {
            if ($attempt -eq 10) { throw "The instance metadata names no instance profile: $_" }
            Start-Sleep -Seconds 5
        }
    }
}

function Get-S3Request([string]$Region, [string]$Bucket, [string]$Key) {
    $request = @{ Region = $Region; BucketName = $Bucket; Key = $Key }
    if ($env:AWS_ENDPOINT_URL) { $request += @{ EndpointUrl = $env:AWS_ENDPOINT_URL; ForcePathStyleAddressing = $true } }
    $request
}

# The cmdlets have no deadline, so they run on a thread that can be abandoned. The thread's session is
# kept, because loading the module is slow.
function Invoke-S3([string]$Command, [hashtable]$Request, [double]$Seconds = 120) {
    if (-not $Aws.Shell) { $Aws.Shell = [powershell]::Create() }
    $shell = $Aws.Shell
    $shell.Commands.Clear()
    $shell.Streams.ClearStreams()
    $call = $shell.AddCommand($Command).AddParameters($Request + @{ ErrorAction = 'Stop' }).BeginInvoke()
    if (-not $call.AsyncWaitHandle.WaitOne([timespan]::FromSeconds($Seconds))) {
        $Aws.Shell = $null
        $null = $shell.BeginStop($null, $null)
        throw "S3 did not answer within $Seconds s."
    }
    $null = $shell.EndInvoke($call)
}

function Write-S3Text([string]$Region, [string]$Bucket, [string]$Key, [string]$Text, [double]$Seconds = 120) {
    # The cmdlet refuses an empty -Content.
    $body = if ($Text) { @{ Content = $Text } } else { @{ Stream = [IO.MemoryStream]::new() } }
    Invoke-S3 'Write-S3Object' ((Get-S3Request $Region $Bucket $Key) + $body) $Seconds
}

# Returns an object's text. The cmdlet reads only into a file, which is deleted before returning.
function Read-S3Text([string]$Region, [string]$Bucket, [string]$Key, [string]$File) {
    try {
        Invoke-S3 'Read-S3Object' ((Get-S3Request $Region $Bucket $Key) + @{ File = $File })
        [IO.File]::ReadAllText($File)
    } finally {
        [IO.File]::Delete($File)
    }
}
