import pytest

from tests.importers.support import imported, runner_type


def test_a_linux_runner_type():
    result = runner_type(instance_type="g5.4xlarge", disk_size=150, max_available=40, labels=["cuda", "a,b"])
    assert result.pools["r"] == {
        "os": "amazon-linux-2023",
        "instance": ["g5.4xlarge"],
        "size": {"min": 0, "max": 40},
        "disk": 150,
        "labels": ["cuda"],
        "docker": True,
        "sudo": True,
    }
    assert result.notes_with("a label", "a,b")


def test_a_windows_image_brings_its_compiler_and_driver():
    pool = runner_type(
        instance_type="g5.xlarge", os="windows", ami="Windows 2022 CI - 7 | 012345678901"
    ).pools["r"]
    assert pool["image"] == {"owner": "012345678901", "name": "Windows 2022 CI - 7"}
    assert (pool["os"], pool["driver"], pool["msvc"]) == ("windows-2022", "image", False)


@pytest.mark.parametrize(
    ("ami", "image"),
    [
        ("al2023-ami-2023.*-x86_64", {"owner": "amazon", "name": "al2023-ami-2023.*-x86_64"}),
        ("ami-0123456789abcdef0", "ami-0123456789abcdef0"),
        ("amzn2-ami-hvm-*", None),
    ],
)
def test_linux_images(ami, image):
    result = runner_type(ami=ami)
    assert (result.pools["r"]["os"], result.pools["r"].get("image")) == ("amazon-linux-2023", image)
    assert bool(result.notes_with("lacks amazon-linux-2,")) == (image is None)


@pytest.mark.parametrize(
    ("name", "variant"),
    [
        ("big", "v.big"),
        ("lf.big", "lf.v.big"),
        ("c.big", "c.v.big"),
        ("lf.c.big", "lf.c.v.big"),
        ("cpu", "v.cpu"),
    ],
)
def test_a_variant_is_a_pool_under_the_scalers_name_for_it(name, variant):
    base = {
        "instance_type": "c7i.large",
        "os": "linux",
        "disk_size": 50,
        "variants": {"v": {"Disk_Size": 90}},
    }
    pools = imported({"runner_types": {name: base}}).pools
    assert pools[name]["disk"] == 50
    assert pools == {name: pools[name], variant: pools[name] | {"disk": 90}}


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        ({}, (0, 10)),
        ({"max_available": -1}, (0, 10)),
        ({"max_available": 0}, (0, 10)),
        ({"min_available": 25}, (0, 25, 25)),
        ({"min_available": 5, "max_available": 2}, (0, 2, 2)),
        ({"max_available": 99999}, (0, 10000)),
    ],
)
def test_sizes(settings, size):
    assert tuple(runner_type(**settings).pools["r"]["size"].values()) == size


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"is_ephemeral": False}, "is_ephemeral: false"),
        ({"is_ephemeral": None}, "do not set is_ephemeral"),
        ({"max_available": 3}, "also for ephemeral runners"),
        ({"is_ephemeral": "maybe"}, "true or false"),
        ({"ami_experiment": {"ami": "next", "percentage": 0.1}}, "ami_experiment"),
        ({"disk_size": "big"}, "disk_size: big"),
        ({"variants": {"v": None}}, "Left out: the runner 'v.r'"),
        ({"variants": ["v"]}, "variants: [v]"),
        ({"colour": "red"}, "colour: red"),
    ],
)
def test_what_is_not_carried_over_is_noted(settings, words):
    result = runner_type(**settings)
    assert list(result.pools) == ["r"]
    assert result.notes_with(words)


@pytest.mark.parametrize(
    ("settings", "why"),
    [
        ({"os": "macos"}, "linux or windows"),
        ({"instance_type": "c7i"}, "not an instance type"),
        ({"instance_type": "c7i.2large"}, "c7i.2xlarge"),
        ({"ami": "ci|nobody"}, "owner"),
    ],
)
def test_an_unusable_runner_type_is_left_out_with_a_fix(settings, why):
    result = runner_type(**settings)
    assert result.text is None
    assert result.notes_with("Left out", why)
