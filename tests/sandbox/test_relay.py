"""The one provider that serves all of a sandbox command's Terraform runs."""

import json
import os
import re
import select
import signal
import subprocess
import sys
from dataclasses import replace
from pathlib import Path

import pytest

from provisioner import assets
from provisioner.errors import FleetError
from provisioner.sandbox import conda, tools
from provisioner.terraform.engine import FLAG
from tests.support import spec_of

pytestmark = pytest.mark.slow

HOLDER = """
import sys
from pathlib import Path
from provisioner.sandbox import tools
engine = tools.sandbox_engine(Path.cwd(), "http://127.0.0.1:1", "us-east-1")
with tools.with_one_provider(engine, Path.cwd()) as relayed:
    print(relayed.environment["TF_REATTACH_PROVIDERS"], flush=True)
    sys.stdin.read()
"""


@pytest.fixture
def workdir(tmp_path):
    (folder := tmp_path / "work").mkdir()
    (folder / "main.tf").write_text('resource "aws_vpc" "this" {}\n')
    return folder


@pytest.fixture
def engine(tmp_path):
    return tools.sandbox_engine(tmp_path, "http://127.0.0.1:1", "us-east-1")


def schemas(engine, workdir):
    shown = []
    with tools.with_one_provider(engine, workdir) as relayed:
        relayed.run(workdir, "providers schema", listen=shown.append, json=FLAG)
    return shown[0]["provider_schemas"]["registry.terraform.io/hashicorp/aws"]


def provider_pid(reattach):
    (relay,) = json.loads(reattach).values()
    return int(Path("/proc/{0}/task/{0}/children".format(relay["Pid"])).read_text())


def test_terraform_sees_the_modules_types_and_the_same_from_the_cache(engine, workdir, tmp_path, monkeypatch):
    (tmp_path / "tools").mkdir()
    monkeypatch.setattr(conda, "cache_folder", lambda: tmp_path)
    first = schemas(engine, workdir)
    modules = b"\n".join(assets.files("infra").values()).decode()
    for block, kind in (("resource", "resource_schemas"), ("data", "data_source_schemas")):
        assert set(re.findall(rf'^{block} "(aws_\w+)"', modules, re.MULTILINE)) <= first[kind].keys()
        assert all(name in modules for name in first[kind])
    assert "cidr_block" in first["resource_schemas"]["aws_vpc"]["block"]["attributes"]

    cached = {file: file.stat().st_mtime_ns for file in tmp_path.glob("tools/*/*")}
    assert schemas(engine, workdir) == first
    assert cached
    assert {file: file.stat().st_mtime_ns for file in cached} == cached


def test_only_its_owner_reaches_the_provider_and_nothing_outlasts_the_block(engine, workdir):
    with tools.with_one_provider(engine, workdir) as relayed:
        reattach = relayed.environment["TF_REATTACH_PROVIDERS"]
        provider = provider_pid(reattach)
        sockets = Path(json.loads(reattach)["hashicorp/aws"]["Addr"]["String"]).parent
        assert [each.is_socket() for each in sockets.iterdir()] == [True, True]
        assert sockets.stat().st_mode & 0o077 == 0
    assert not Path(f"/proc/{provider}").exists()
    assert not sockets.exists()


def test_the_provider_ends_with_a_command_that_is_killed(workdir, tmp_path_factory):
    environment = os.environ | {"TMPDIR": str(tmp_path_factory.mktemp("t"))}
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", HOLDER], cwd=workdir, env=environment, **pipes) as command:
        provider = os.pidfd_open(provider_pid(command.stdout.readline()))
        command.kill()
    assert select.select([provider], [], [], 120)[0]
    os.close(provider)


def test_a_provider_that_dies_fails_the_run(engine, workdir):
    with tools.with_one_provider(engine, workdir) as relayed:
        os.kill(provider_pid(relayed.environment["TF_REATTACH_PROVIDERS"]), signal.SIGKILL)
        with pytest.raises(FleetError, match="Terraform's plan failed"):
            relayed.run(workdir, "plan", listen=lambda _: None, json=FLAG)


def test_a_provider_that_does_not_start_has_a_log(engine, workdir):
    broken = replace(engine, environment={**engine.environment, "FLEET_SANDBOX_PROVIDER": "no-such-program"})
    with pytest.raises(FleetError, match="did not start") as raised, tools.with_one_provider(broken, workdir):
        pass
    log = workdir.parent / "provider.log"
    assert str(log) in raised.value.hint
    assert "no-such-program" in log.read_text()


def test_a_state_with_types_that_no_module_names_still_plans(project):
    state = {"bucket": "our-state", "key": "fleet.tfstate"}
    project.write(spec_of({"cpu": {"os": "debian-12", "instance": "c5.large"}}, state=state))
    added = {
        "module": "module.storage",
        "name": "added",
        "provider": 'provider["registry.terraform.io/hashicorp/aws"]',
        "instances": [{"schema_version": 0, "attributes": {"id": "added"}}],
    }
    resources = [
        added | {"mode": "managed", "type": "aws_iam_group"},
        added | {"mode": "data", "type": "aws_iam_user"},
    ]
    stored = {
        "version": 4,
        "terraform_version": "1.10.0",
        "lineage": "a",
        "serial": 1,
        "resources": resources,
    }
    project.client("iam").create_group(GroupName="added")
    (s3 := project.client("s3")).create_bucket(Bucket=state["bucket"])
    s3.put_object(Bucket=state["bucket"], Key=state["key"], Body=json.dumps(stored))
    assert "module.storage.aws_iam_group.added" in project.run("plan", "--sandbox", "--resources").stdout
