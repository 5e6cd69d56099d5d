"""The OS adapters, where they can run on Linux: real processes, pipes, deadlines and hashes."""

import hashlib
import json
from typing import Any

from tests.workers.windows.machine import Machine

PREAMBLE = """
Remove-Alias Wait-Program, Get-FileHash
. /scripts/lib/load.ps1
New-Folder $Paths.Temp
function Get-Failure([scriptblock]$Action) { try { $null = & $Action } catch { "$_" } }
$inputs = Read-Json /world/inputs.json
"""


def evaluate(machine: Machine, code: str, inputs: Any = None) -> Any:
    (machine.world / "inputs.json").write_text(json.dumps(inputs))
    assert machine.run_text(f"{PREAMBLE}Write-Json /world/result.json @(& {{\n{code}\n}})").returncode == 0
    return machine.read("result")


def test_arguments_reach_a_program_unchanged(machine: Machine) -> None:
    # .NET splits a command line by Windows's rules on Linux too.
    arguments = [
        "",
        "plain",
        "two words",
        'a "quote"',
        "end\\",
        "a b\\",
        'a\\\\"b',
        "mkl>=2024",
        "%PATH% $(x) `n",
        "a\nb \\",
        "\u4e16",
    ]
    code = "Invoke-Program /python (@('-c', 'import json, sys; print(json.dumps(sys.argv[1:]))') + $inputs)"
    assert json.loads(evaluate(machine, code, arguments)[0]) == arguments


def test_stderr_is_output_and_only_the_exit_code_fails(machine: Machine) -> None:
    code = """
    Invoke-Program /bin/sh '-c', 'echo warning >&2'
    Get-Failure { Invoke-Program /bin/sh '-c', 'echo the reason; exit 3' -Silent }
    @(Invoke-Program /bin/sh '-c', '/usr/bin/seq 20000; /usr/bin/seq 20000 >&2' -Silent).Count
    Invoke-Program /bin/sh '-c', 'read answer || echo nobody answers'
    """
    assert evaluate(machine, code) == ["warning", "sh ended with exit code 3.", 40000, "nobody answers"]
    assert "Z the reason\n" in (machine.disk / "fleet/log.txt").read_text()


def test_a_daemon_that_keeps_the_pipes_does_not_hold_up_the_run(machine: Machine) -> None:
    assert evaluate(machine, "Invoke-Program /bin/sh '-c', '/bin/sleep 3600 & echo started'") == ["started"]


def test_a_program_is_stopped_at_its_deadline(machine: Machine) -> None:
    code = """
    foreach ($command in 'exec /bin/sleep 3600', 'exec /bin/sleep 3600 >&- 2>&-') {
        $program = Start-Program /bin/sh '-c', $command
        Get-Failure { Wait-Program $program -Minutes 0.01 }
        $program.Process.WaitForExit(60000)
    }
    """
    assert evaluate(machine, code) == ["sh was stopped after 0.01 minutes.", True] * 2
    assert machine.calls("taskkill")[0][1:4] == ["/T", "/F", "/PID"]


def test_the_log_is_sent_while_a_program_runs(machine: Machine) -> None:
    # The program ends only once the log is in S3.
    code = """
    $Run.Worker = @{ region = 'r'; bucket = 'b'; role_id = 'role'; instance_id = 'i-0first' }
    $env:AWS_ENDPOINT_URL = 'http://127.0.0.1:9'
    Invoke-Program /bin/sh '-c', 'until [ -e /world/s3/b/workers/*/log.txt ]; do /bin/sleep 0.1; done; echo seen'
    """
    assert evaluate(machine, code) == ["seen"]
    (put,) = machine.events("s3")
    assert put["Host"] == "127.0.0.1:9"


def test_an_upload_that_hangs_is_left_behind(machine: Machine) -> None:
    (machine.world / "s3-hangs").touch()
    code = """
    Get-Failure { Invoke-S3 'PUT' 'r' 'b/first' -Text 'text' -Seconds 3 }
    Remove-Item /world/s3-hangs
    Invoke-S3 'PUT' 'r' 'b/second' -Text 'text'
    """
    assert evaluate(machine, code) == ["S3 did not answer within 3 s."]
    assert (machine.world / "s3/b/second").read_text() == "text"


def test_checksums(machine: Machine) -> None:
    (machine.disk / "file").write_bytes(b"content")
    right = hashlib.sha256(b"content").hexdigest()
    code = """
    foreach ($sum in $inputs) { "$(Get-Failure { Assert-Genuine @{ sha256 = $sum; signer = $null } /c/file })" }
    Get-Failure { Assert-Genuine @{ sha256 = $inputs[0]; signer = 'NVIDIA Corporation' } /c/file }
    Get-Failure { Receive-Download @{ url = 'https://vendor.example/a.exe'; sha256 = $null; signer = $null } }
    """
    assert evaluate(machine, code, [right, "0" * 64]) == [
        "",
        f"Its SHA-256 is {right}, not {'0' * 64}.",
        "Its signature is not valid: NotSigned.",
        "https://vendor.example/a.exe has neither a checksum nor a signer.",
    ]


def test_only_one_runner_works_at_a_time(machine: Machine) -> None:
    code = """
    New-Folder $Paths.State
    $lock = [IO.File]::Open((Join-Path $Paths.State 'lock'), 'OpenOrCreate', 'ReadWrite', 'None')
    "$((Wait-Program (Start-Program $Paths.PowerShell '-File', '/scripts/run.ps1') -Minutes 3).Lines)"
    """
    assert "Another run.ps1 is at work" in evaluate(machine, code)[0]
