import pytest

from tests.importers.support import imported, runner
from tests.support import check_text

CPU = {"family": "c7a.large", "image": "ubuntu24-full-x64"}


@pytest.mark.parametrize(
    ("image", "family", "os", "cuda", "has_driver"),
    [
        ("ubuntu22-full-x64", "c7a.large", "ubuntu-22.04", None, False),
        ("ubuntu24-stepsecurity-arm64", "c7g.large", "ubuntu-24.04", None, False),
        ("ubuntu24-gpu-x64", "g6.xlarge", "ubuntu-24.04", "12.9", True),
        ("windows22-full-x64", "c7a.large", "windows-2022", None, False),
        ("windows25-gpu-x64", "g5.xlarge", "windows-2025", "12.9", True),
    ],
)
def test_a_stock_image_becomes_an_os_and_a_driver(image, family, os, cuda, has_driver):
    result = runner(image=image, family=family)
    pool = result.pools["r"]
    assert (pool["os"], pool.get("cuda"), "image" in pool) == (os, cuda, False)
    assert pool.get("docker", False) == os.startswith("ubuntu")
    assert bool(check_text(result.text).fleet.pools["r"].toolchain.driver) == has_driver


def test_a_minimal_image_has_no_compiler():
    assert runner(image="ubuntu24-minimal-x64").pools["r"]["gcc"] is False


def test_cuda_that_the_gpu_cannot_take_is_dropped_and_the_gpu_stays():
    result = runner(image="ubuntu26-gpu-x64", family="p3dn.24xlarge")
    assert (result.pools["r"]["instance"], "cuda" in result.pools["r"]) == (["p3dn.24xlarge"], False)
    assert result.notes_with("the pool's cuda")
    assert result.notes_with("lacks ubuntu-26.04")


@pytest.mark.parametrize(
    ("name", "platform", "os", "is_guess"),
    [
        ("ubuntu/images/hvm-ssd/ubuntu-jammy-*", "linux", "ubuntu-22.04", False),
        ("Deep Learning Base AMI (Amazon Linux 2023) *", None, "amazon-linux-2023", False),
        ("debian-12-amd64-*", "linux", "debian-12", False),
        ("Windows_Server-2019-English-*", None, "windows-2019", False),
        ("team-*", "Windows", "windows-2022", True),
        ("team-*", "linux", "ubuntu-24.04", True),
    ],
)
def test_an_own_image_tells_its_os_by_its_name(name, platform, os, is_guess):
    result = runner({"own": {"owner": "012345678901", "name": name, "platform": platform}}, image="own")
    assert result.pools["r"]["os"] == os
    assert result.pools["r"]["image"] == {"owner": "012345678901", "name": name}
    assert bool(result.notes_with("os is taken to be")) == is_guess


@pytest.mark.parametrize(
    ("name", "family", "driver"),
    [("team-*", "g5.xlarge", "image"), ("team-*", "c7a.large", None), ("al2023-ami-*", "g5.xlarge", None)],
)
def test_an_own_image_keeps_its_driver_unless_it_is_a_vendors_plain_one(name, family, driver):
    result = runner({"own": {"owner": "amazon", "name": name}}, image="own", family=family)
    assert result.pools["r"].get("driver") == driver


@pytest.mark.parametrize(
    ("name", "os"), [("Rocky-9-*", "amazon-linux-2023"), ("ubuntu-focal-*", "ubuntu-22.04")]
)
def test_an_image_of_a_system_that_fleet_lacks_is_replaced(name, os):
    result = runner({"own": {"owner": "self", "name": name}}, image="own")
    assert (result.pools["r"]["os"], "image" in result.pools["r"]) == (os, False)
    assert result.notes_with(name, "fleet lacks")


def test_a_file_of_images_alone_gets_a_pool_for_each():
    images = {"cuda-box": {"ami": "ami-0123456789abcdef0"}, "small": {"name": "x", "arch": "arm64"}}
    pools = imported({"images": images}).pools
    assert pools["cuda-box"]["image"] == "ami-0123456789abcdef0"
    assert "g6.xlarge" in pools["cuda-box"]["instance"]
    assert "m7g.large" in pools["small"]["instance"]


@pytest.mark.parametrize(
    ("settings", "disk", "note"),
    [
        ({"volume": "80gb"}, 80, None),
        ({"volume": "gp3:4000iops:1TB:500mibps"}, {"size": 1024, "iops": 4000, "throughput": 500}, None),
        ({"volume": "80gb:1000mbs"}, {"size": 80, "iops": 4000, "throughput": 1000}, "iops is raised"),
        ({"volume": "80gb:io2"}, 80, "'io2'"),
        ({"volume": "80gb:100iops"}, 80, "'100iops'"),
        ({"volume": "80gb", "disk": "large"}, 80, "disk: large"),
        ({"volume": "huge"}, None, "'huge'"),
        ({"disk": "large"}, 80, "80 GB"),
        ({"disk": "default"}, None, None),
        ({"hdd": 120}, 120, None),
    ],
)
def test_volumes(settings, disk, note):
    result = runner(**CPU, **settings)
    assert result.pools["r"].get("disk") == disk
    assert [note in each.text for each in result.notes if each.pool] == ([True] if note else [])


def test_a_disk_too_small_for_the_toolchain_grows():
    result = runner(family="g5.xlarge", image="ubuntu24-gpu-x64", volume="5gb")
    assert result.pools["r"]["disk"] > 5
    assert result.notes_with("the disk as given")


@pytest.mark.parametrize(
    ("value", "spot", "is_noted"),
    [
        (None, "prefer", False),
        (False, False, False),
        ("false", False, False),
        ("never", False, False),
        ("pco", "prefer", False),
        ("lowest-price", "prefer", True),
        ("sometimes", False, True),
    ],
)
def test_spot(value, spot, is_noted):
    result = runner(**CPU, spot=value)
    assert result.pools["r"]["spot"] == spot
    assert bool(result.notes_with(f"spot: {value}.")) == is_noted
    assert not result.notes_with("fallback")


def test_without_ci_nothing_falls_back_from_spot():
    result = imported({"runners": {"r": CPU}}, repos=())
    assert (result.pools["r"]["spot"], len(result.notes_with("fallback", "prefer"))) == (True, 1)


def test_only_the_retry_that_fleet_makes_is_no_loss():
    assert runner(**CPU, retry="when-interrupted").text == runner(**CPU).text
    assert runner(**CPU, retry=False).notes_with("retry: false", "run again once")


def test_tags():
    result = runner(**CPU, tags=["team:ml:gpu", "cost=010", "bare", "fleet:x", "team:other", "aws:a=b"])
    assert result.pools["r"]["tags"] == {
        "team": "ml:gpu",
        "cost": "010",
        "bare": "",
        "fleet": "x",
        "aws": "a=b",
    }
    assert result.notes_with("'team:other'")


@pytest.mark.parametrize(
    "key",
    [
        "id",
        "sticky",
        "retry",
        "extras",
        "ssh",
        "nested-virt",
        "private",
        "preinstall",
        "prerun",
        "debug",
        "new",
    ],
)
def test_a_runners_other_keys_are_noted_at_their_line(key):
    result = imported(f"runners:\n  r:\n    family: c7a.large\n    {key}: true\n")
    assert [(note.line, note.pool) for note in result.notes_with(f"over: {key}")] == [(4, "r")]


@pytest.mark.parametrize("key", ["id", "preinstall", "prerun", "root_device_name", "tags", "region", "new"])
def test_an_images_other_keys_are_noted(key):
    assert runner({"own": {"ami": "ami-0123456789abcdef0", key: "x"}}, image="own").notes_with(
        f"images.own.{key}"
    )


def test_the_top_levels_other_keys_are_noted():
    others = {
        "_extends": "shared",
        "admins": ["ann"],
        "x-spare": {"cpu": 2},
        "images": {"idle": {"name": "x"}},
    }
    result = imported({"runners": {"r": CPU}, **others})
    for word in ("_extends: shared", "admins: [ann]", "x-spare", "images.idle"):
        assert result.notes_with(f"over: {word}")


def test_a_feature_that_is_off_is_no_loss():
    assert runner(**CPU, ssh=False, private="false", extras=[]).text == runner(**CPU).text


def test_a_misspelt_key_gets_a_suggestion():
    assert runner(**CPU, volum="80gb").notes_with("volum: 80gb", "Did you mean 'volume'?")


def warm(*schedule, **settings):
    return imported(
        {"runners": {"r": CPU}, "pools": {"fast": {"runner": "r", "schedule": schedule, **settings}}}
    )


def test_a_warm_pool_becomes_a_label_spare_workers_and_warm_ones():
    result = warm({"name": "all", "hot": 12, "stopped": 3})
    assert result.pools["r"]["labels"] == ["fast"]
    assert result.pools["r"]["size"] == {"min": 0, "max": 12, "spare": 12}
    assert (result.pools["r"]["warm"], result.pools["r"]["spot"]) == (3, False)
    assert result.notes_with("over: spot", "remove warm")
    assert not result.notes_with("hours")


def test_max_makes_room_for_the_stopped_workers():
    (pool,) = warm({"stopped": 30}).pools.values()
    assert (pool["warm"], pool["size"]["max"]) == (30, 30)


def test_a_runner_keeps_a_name_that_misleads_and_no_note_shows_a_secret():
    address = "https://ada:hunter2@git.example"
    result = imported(
        {"runners": {"arm64": {"family": "c7i.large", "extras": address, "tags": [f"a={address}"]}}}
    )
    assert result.notes_with("would run on x86_64")
    assert (list(result.pools), "hunter2" in result.text) == (["arm64"], False)


def test_stopped_workers_follow_no_schedule():
    result = warm({"stopped": 1}, {"stopped": 4, "match": {"day": ["monday"]}}, {"stopped": 9})
    assert result.pools["r"]["warm"] == 4
    assert result.notes_with("the hours of stopped", "always 4")


def test_a_warm_pools_hours_become_a_schedule():
    office = {"hot": 2, "match": {"day": ["monday", "Friday"], "time": ["08:30", "18:00"]}}
    assert warm({"hot": 0}, office, timezone="Asia/Tokyo").pools["r"]["schedule"] == [
        {"cron": "30 8 * * MON,FRI", "timezone": "Asia/Tokyo", "min": 2},
        {"cron": "0 18 * * MON,FRI", "timezone": "Asia/Tokyo", "min": 0},
    ]


def test_a_window_can_span_midnight():
    schedule = warm({"hot": 3}, {"hot": 1, "match": {"time": ["22:00", "06:00"]}}).pools["r"]["schedule"]
    assert [(entry["cron"], entry["min"]) for entry in schedule] == [("0 6 * * *", 3), ("0 22 * * *", 1)]


def test_a_window_that_cannot_be_read_starts_no_worker():
    result = warm({"hot": 5, "match": {"day": ["someday"]}})
    assert (result.pools["r"]["size"]["min"], "schedule" in result.pools["r"]) == (0, False)
    assert result.notes_with("schedule[0].match", "not used")
