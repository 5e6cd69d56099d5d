# Fetches a GRID driver from AWS's bucket, as a process of its own so that it overlaps other work.
param([string]$Bucket, [string]$Key, [string]$File)

. (Join-Path $PSScriptRoot 'lib\load.ps1')

# The bucket is in us-east-1, wherever the worker is.
Invoke-S3 'GET' 'us-east-1' "$Bucket/$Key" -File $File
