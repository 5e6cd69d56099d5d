"""The step `local-disk` on each layout of the instance store."""

from pathlib import Path
from typing import Any

import pytest

from tests.workers.windows import disks
from tests.workers.windows.machine import Machine

STEP = """
. /scripts/lib/load.ps1
New-Folder $Paths.State, $Paths.Temp, $Paths.Work
$Run.Worker = @{ purpose = 'worker' }
$Report.LogDue = [datetime]::MaxValue
& /scripts/steps/local-disk.ps1
"""


def run_step(machine: Machine, *store: dict[str, Any]) -> str:
    disks.attach(machine, *store)
    output = machine.run_text(STEP).stdout
    assert machine.read("storage")["1"] == disks.blank(disks.EBS) | {"Number": 1}
    return output


def test_several_devices_are_striped_also_after_a_failed_attempt(machine: Machine) -> None:
    machine.line_up("Format-Volume", True)
    assert "Attempt 1 at the instance store" in run_step(machine, disks.blank(), disks.blank())
    *_, stripe = machine.read("storage").values()
    assert (stripe["Number"], stripe["Resiliency"], stripe["Columns"]) == (4, "Simple", 2)
    assert [partition["FileSystem"] for partition in stripe["Partitions"]] == ["", "NTFS"]
    assert (machine.disk / "w").readlink() == Path("/world/drives/D/w")


def test_a_volume_that_the_image_has_made_is_used_as_it_is(machine: Machine) -> None:
    run_step(machine, disks.blank(), disks.formatted("ReFS", "/world/drives/Z/"))
    assert (machine.disk / "w").readlink() == Path("/world/drives/Z/w")
    assert machine.read("storage")["3"]["Partitions"][0]["FileSystem"] == "ReFS"


@pytest.mark.parametrize("becomes", ["$Run.Worker.purpose = 'host'", "Set-Mark 'held'"])
def test_a_host_keeps_its_work_off_the_store(machine: Machine, becomes: str) -> None:
    disks.attach(machine, disks.blank())
    assert "would erase" in machine.run_text(STEP.replace("& /", f"{becomes}\n& /")).stdout
    assert not (machine.disk / "w").is_symlink()


def test_a_store_in_other_use_is_not_formatted(machine: Machine) -> None:
    assert "stays on the root volume" in run_step(machine, disks.formatted("exFAT", "/world/drives/Z/"))
    assert machine.read("storage")["2"]["Partitions"][0]["FileSystem"] == "exFAT"


def test_a_store_that_cannot_be_formatted_fails_the_step(machine: Machine) -> None:
    machine.line_up("Format-Volume", *[True] * 4)
    assert "Could not prepare the instance store" in run_step(machine, disks.blank())
    assert not (machine.disk / "w").is_symlink()


def test_a_held_workers_folder_goes_back_to_the_root_volume_unless_the_copy_fails(machine: Machine) -> None:
    disks.attach(machine, disks.blank())
    machine.line_up("robocopy", {"code": 8, "writes": {"/c/fleet/parked-work.new/half": ""}})
    leave = "& /scripts/leave-store.ps1 60 6>$null; \"is $(Get-WorkFolder), $(Test-Mark 'local-disk')\""
    job = "Write-Json $Paths.Worker @{ instance_id = 'i-1' }; Set-Content /c/w/result.txt kept"
    script = STEP.replace("& /", "$Run.Machine = 'i-1'\n& /")
    said = machine.run_text(f"{script}\n{job}\n{leave}\n{leave}").stdout.splitlines()
    assert [line for line in said if line.startswith("is ")] == [
        "is /world/drives/D/w, True",
        "is /c/w, False",
    ]
    assert {file.name: file.read_text() for file in (machine.disk / "w").iterdir()} == {
        "result.txt": "kept\n"
    }
