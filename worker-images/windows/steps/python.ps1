# fleet's own Python, for the agent, the cache's guard and Docker's credential helper. It is on no Path.

$folder = Split-Path $Paths.Python
$record = Join-Path $folder 'sha256.txt'
$download = $Settings.own_python
if ((Test-Path -LiteralPath $record) -and [IO.File]::ReadAllText($record) -eq $download.sha256) { return Write-Log 'The image has this Python.' }

$archive = Receive-Download $download
Remove-Folder $folder
Expand-Archive -LiteralPath $archive -DestinationPath $folder
# Jobs clean up with `taskkill /IM python.exe`.
Move-Item -LiteralPath (Join-Path $folder 'python.exe') -Destination $Paths.Python
[IO.File]::WriteAllText($record, $download.sha256)
