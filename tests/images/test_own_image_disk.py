"""The default disk is sized for a plain OS, and says so where the pool has an image of its own."""

from datetime import date
from types import SimpleNamespace

import pytest

from provisioner.images.pins import checked_images
from provisioner.toolchain.reasons import reasons
from tests.support import check_spec, spec_of

POOL = {"os": "ubuntu-24.04", "instance": "g5.xlarge", "image": "ami-00000001", "driver": "image"}


def test_the_sum_does_not_pass_the_image_off_as_a_plain_one():
    why = reasons(check_spec(spec_of({"a": POOL})).fleet.pools["a"])["disk"]
    assert why.startswith("your image, at least 4 + ")
    assert "or more to work in" not in why
    (error,) = check_spec(spec_of({"a": POOL | {"cuda": "12.8", "disk": 8}})).diagnostics
    assert ("GB or more" in error.message, "room to build" in error.hint) == (True, False)


@pytest.mark.parametrize(
    ("image_gb", "fields", "advice"), [(45, {}, ["Set `disk: 90`."]), (8, {}, []), (45, {"disk": 50}, [])]
)
def test_a_plan_sizes_the_disk_by_the_real_image(image_gb, fields, advice):
    disks = [
        {"DeviceName": "/dev/sdb", "VirtualName": "ephemeral0"},
        {"DeviceName": "/dev/sda1", "Ebs": {"VolumeSize": image_gb}},
    ]
    image = {
        "ImageId": POOL["image"],
        "State": "available",
        "RootDeviceName": "/dev/sda1",
        "BlockDeviceMappings": disks,
    }
    account = SimpleNamespace(
        sandbox_url=None, ec2=SimpleNamespace(describe_images=lambda **_: {"Images": [image]})
    )
    _, notes = checked_images(account, check_spec(spec_of({"a": POOL | fields})).fleet, date.today())
    assert [note.rpartition(". ")[2] for note in notes] == advice
