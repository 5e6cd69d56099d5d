# Installs the OpenSSH server, which Server 2025 already has. Only the agent starts it, so it never runs with an image's keys.

if (-not (Get-Service -Name 'sshd' -ErrorAction SilentlyContinue)) {
    $arguments = '/Online', '/Add-Capability', '/CapabilityName:OpenSSH.Server~~~~0.0.1.0', '/Quiet', '/NoRestart'
    Invoke-Installer (Join-Path $Paths.System 'dism.exe') $arguments -Minutes 30
}
Set-Service -Name 'sshd' -StartupType Manual
# Jenkins and `fleet run` send lines for cmd.exe, which is the shell unless the image names another.
Remove-ItemProperty -Path 'HKLM:\SOFTWARE\OpenSSH' -Name 'DefaultShell' -ErrorAction SilentlyContinue

Protect-SshFolder
Copy-Item -LiteralPath (Join-Path $PSScriptRoot 'sshd_config') -Destination $Paths.Ssh -Force

# Server 2025's own rule leaves out public networks. The security group decides who gets this far.
if (-not (Get-NetFirewallRule -Name 'fleet-sshd' -ErrorAction SilentlyContinue)) {
    New-NetFirewallRule -Name 'fleet-sshd' -DisplayName 'fleet: SSH' -Profile Any -Direction Inbound -Protocol TCP -LocalPort 22 -Action Allow
}
[IO.File]::WriteAllText((Join-Path $Paths.State 'ssh-installed'), '')
