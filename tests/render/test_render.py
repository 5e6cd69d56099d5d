import json
import os
import re
import tracemalloc

import pytest
from hypothesis import given
from hypothesis import strategies as st

from provisioner import names
from provisioner.errors import FleetError
from provisioner.render.folder import write_folder
from provisioner.render.root import VARIABLES_FILE, render
from provisioner.spec.models import Spec
from tests.support import check_spec, spec_of

LINUX = {"os": "ubuntu-24.04", "instance": "g5.xlarge", "cuda": "12.8"}
WINDOWS = {"os": "windows-2022", "instance": "g5.xlarge", "cuda": "12.8"}
NAMES = st.from_regex(r"[A-Za-z0-9][A-Za-z0-9._-]{0,60}", fullmatch=True)


def rendered(pools, scripts=None):
    return render(check_spec(spec_of(pools), scripts).fleet, unpacked=True)


def test_the_order_of_pools_and_of_keys_makes_no_difference():
    one = rendered({"a": LINUX | {"env": {"X": "1", "Y": "2"}}, "b": WINDOWS})
    assert one == rendered({"b": WINDOWS, "a": {"env": {"Y": "2", "X": "1"}} | LINUX})


def test_two_processes_render_the_same_bytes(project):
    project.write(spec_of({"a": LINUX, "b": WINDOWS}))
    trees = []
    for seed in ("1", "2"):
        project.run("render", "--out", seed, env={"PYTHONHASHSEED": seed, "TZ": f"Etc/GMT-{seed}"})
        out = project.folder / seed
        trees.append({path.relative_to(out): path.read_bytes() for path in out.rglob("*") if path.is_file()})
    assert trees[0] == trees[1]


def test_only_what_a_worker_runs_changes_its_bundle():
    def bundle(fields, script=b"true\n"):
        files = rendered({"a": LINUX | {"setup": ["s.sh"]} | fields}, {"s.sh": script})
        return json.loads(files[VARIABLES_FILE])["pools"]["a"]["bundle"]["sha256"]

    assert bundle({}) == bundle({"size": 5, "spot": True}) == bundle({}, b"\xef\xbb\xbftrue\r\n")
    assert len({bundle({}), bundle({"cudnn": 9}), bundle({"env": {"A": "b"}}), bundle({}, b"false\n")}) == 4


def test_windows_scripts_arrive_as_their_interpreter_wants_them():
    scripts = {"ci/My Setup.PS1": "é\n".encode("utf-16"), "b.cmd": b"\xef\xbb\xbfrem\n"}
    files = rendered({"w": WINDOWS | {"setup": ["ci\\My Setup.PS1", "b.cmd"]}}, scripts)
    assert files["workers/w/setup/01-my_setup.ps1"] == "é\r\n".encode("utf-8-sig")
    assert files["workers/w/setup/02-b.cmd"] == b"rem\r\n"


def test_a_fractional_gpu_may_read_the_grid_bucket():
    pools = json.loads(rendered({"a": LINUX | {"instance": "g6f.xlarge"}, "b": LINUX})[VARIABLES_FILE])[
        "pools"
    ]
    assert (pools["a"]["vendor_buckets"], pools["b"]["vendor_buckets"]) == (["ec2-linux-nvidia-drivers"], [])


@given(NAMES, NAMES)
def test_names_fit_aws_and_stay_apart(fleet, pool):
    spec = Spec(name=fleet, region="ap-southeast-1", pools={"a": None})
    assert re.fullmatch(r"[a-z0-9][a-z0-9-]{1,61}[a-z0-9]", names.fleet_bucket(spec, "123456789012"))
    elsewhere = spec.model_copy(update={"region": "us-east-1"})
    roles = [names.pool_resource(s, pool + tail) for s in (spec, elsewhere) for tail in ("", ".x", "-x")]
    assert all(re.fullmatch(r"[A-Za-z0-9._-]{3,64}", role) for role in roles)
    assert len({role.lower() for role in roles}) == len(roles)


def test_rendering_again_removes_its_own_files_and_no_others(tmp_path):
    write_folder({"main.tf": b"1", "workers/old/run.sh": b"1"}, tmp_path)
    (tmp_path / "terraform.tfstate").write_text("precious")
    write_folder({"main.tf": b"2"}, tmp_path)
    assert sorted(path.name for path in tmp_path.iterdir()) == [
        ".fleet-files",
        "main.tf",
        "terraform.tfstate",
    ]


def test_rendering_again_writes_only_what_differs_on_the_disk(tmp_path):
    files = {"same.tf": b"1", "edited.tf": b"1", "workers/gone.sh": b"1"}
    write_folder(files, tmp_path)
    os.utime(tmp_path / "same.tf", (0, 0))
    (tmp_path / "edited.tf").write_text("2")
    (tmp_path / "workers/gone.sh").unlink()
    write_folder(files, tmp_path)
    assert {name: (tmp_path / name).read_bytes() for name in files} == files
    assert (tmp_path / "same.tf").stat().st_mtime == 0


def test_rendering_never_overwrites_a_users_file(tmp_path):
    (tmp_path / "main.tf").write_text("mine")
    with pytest.raises(FleetError, match="not written by fleet"):
        write_folder({"main.tf": b"ours"}, tmp_path)
    assert (tmp_path / "main.tf").read_text() == "mine"


def test_pools_that_share_a_script_share_its_memory():
    script = b"# " + b"x" * 1_000_000
    fleet = check_spec(
        spec_of({f"p{n}": LINUX for n in range(40)}, defaults={"setup": "s.sh"}), {"s.sh": script}
    ).fleet
    tracemalloc.start()
    files = render(fleet, unpacked=True)
    written = sum(len(data) for data in files.values())
    peak = tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert written > 80 * len(script) > 5 * peak
