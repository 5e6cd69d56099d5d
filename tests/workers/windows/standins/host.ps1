# Runs one script after another, each in a new session. A new pwsh would spend most of its time on loading itself.
param([int]$Listener)

$console = 'function Write-Host { [Console]::WriteLine("$args") }; filter Out-Host { [Console]::WriteLine("$_") }'
$server = [Net.Sockets.Socket]::new([Net.Sockets.SafeSocketHandle]::new($Listener, $true))
while ($true) {
    $stream = [Net.Sockets.NetworkStream]::new($server.Accept(), $true)
    $request = ConvertFrom-Json -AsHashtable ([IO.StreamReader]::new($stream).ReadLine())
    foreach ($name in [Environment]::GetEnvironmentVariables().PSBase.Keys) { [Environment]::SetEnvironmentVariable($name, [NullString]::Value) }
    foreach ($variable in $request.variables.GetEnumerator()) { [Environment]::SetEnvironmentVariable($variable.Key, $variable.Value) }
    [Environment]::CurrentDirectory = $request.folder
    $output = [IO.StreamWriter]::new($stream)
    $output.AutoFlush = $true
    [Console]::SetOut($output)

    $runspace = [runspacefactory]::CreateRunspace([initialsessionstate]::CreateDefault2())
    $runspace.Open()
    $session = [powershell]::Create($runspace)
    try {
        $null = $session.AddScript("$console; . { $($request.command) } 2>&1 | Out-Host").Invoke()
        $code = [int]$runspace.SessionStateProxy.GetVariable('LASTEXITCODE')
    } catch {
        $output.WriteLine($_.Exception.GetBaseException().Message)
        $code = 1
    }
    $runspace.Dispose()
    $output.Write("`0$code")
    $output.Dispose()
}
