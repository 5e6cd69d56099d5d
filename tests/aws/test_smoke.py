"""One small fleet in a real account, from apply to destroy: `make test-aws`."""

import json
import os
import secrets
import shutil
import subprocess
import time

import pytest
import yaml

from provisioner.aws.account import Account, fleet_clients
from provisioner.bucket.ledger import read_ledger
from provisioner.hosts.ssh import PLUGIN
from provisioner.spec.load import load
from provisioner.terraform.importable import import_ids
from provisioner.terraform.state import StateStore
from provisioner.workers.inventory import instances
from tests.support import FLEET

POOL = "cpu"
POLL_SECONDS = 10


class SmokeFleet:
    def __init__(self, folder, region):
        self.folder = folder
        pool = {"os": "ubuntu-24.04", "instance": "t3.small", "size": 1, "cache": "sccache"}
        spec = {"name": f"smoke-{secrets.token_hex(4)}", "region": region, "pools": {POOL: pool}}
        (folder / "fleet.yaml").write_text(yaml.safe_dump(spec))
        self.spec, self.account = load(folder / "fleet.yaml").spec, Account(region)

    def run(self, *arguments, check=True):
        print(f"\n$ fleet {' '.join(arguments)}", flush=True)
        command = subprocess.Popen([*FLEET, *arguments], cwd=self.folder, stdout=subprocess.PIPE, text=True)
        try:
            output, _ = command.communicate()
        except KeyboardInterrupt:
            # It got the Ctrl-C too, and holds the state until it has stopped.
            command.communicate()
            raise
        assert command.returncode == 0 or not check, output
        return output

    def ready_worker(self):
        pool = json.loads(self.run("status", "--format", "json"))["pools"][POOL]
        print(pool["problem"] or [(worker["state"], worker["step"]) for worker in pool["workers"]])
        for worker in pool["workers"]:
            assert worker["state"] != "failed", self.run("logs", worker["id"])
        return next((worker["id"] for worker in pool["workers"] if worker["state"] == "ready"), None)

    def leftovers(self):
        tagged = [{"Name": "tag:fleet:name", "Values": [self.spec.name]}]
        volumes = self.account.ec2.describe_volumes(Filters=tagged)["Volumes"]
        return [
            *import_ids(self.account, self.spec, [POOL]).values(),
            *instances(self.account.ec2, self.spec.name),
            *(volume["VolumeId"] for volume in volumes),
        ]

    def destroy(self):
        recorded = StateStore(self.spec, self.account).applied().addresses
        if import_ids(self.account, self.spec, [POOL]).keys() - recorded:
            # What an interrupted apply left outside the state has to be adopted first.
            self.run("apply", "--yes", check=False)
        self.run("destroy", "--yes")
        wait_for("nothing of the fleet to be left", 5, lambda: not (left := self.leftovers()) or print(left))

    def remove_state(self, *, with_bucket):
        store, s3 = StateStore(self.spec, self.account), self.account.s3
        if not store.exists:
            return
        pages = s3.get_paginator("list_object_versions").paginate(Bucket=store.bucket, Prefix=store.key)
        for version in list(pages.search("[Versions, DeleteMarkers][]")):
            s3.delete_object(Bucket=store.bucket, Key=version["Key"], VersionId=version["VersionId"])
        if with_bucket:
            s3.delete_bucket(Bucket=store.bucket)


def wait_for(what, minutes, look):
    deadline = time.monotonic() + 60 * minutes
    while not (found := look()):
        assert time.monotonic() < deadline, f"Waited {minutes} minutes for {what}."
        time.sleep(POLL_SECONDS)
    return found


@pytest.fixture
def fleet(tmp_path):
    if not (region := os.environ.get("AWS_REGION")):
        pytest.fail("Set AWS_REGION, and run `make test-aws`.", pytrace=False)
    fleet = SmokeFleet(tmp_path, region)
    had_state_bucket = StateStore(fleet.spec, fleet.account).exists
    print(f"{fleet.spec.name} in {fleet.account}. If this run is killed: cd {tmp_path} && fleet destroy")
    try:
        yield fleet
    finally:
        fleet.destroy()
        fleet.remove_state(with_bucket=not had_state_bucket)


def test_a_worker_and_a_host_become_ready(fleet):
    fleet.run("apply", "--yes")
    worker = wait_for("a ready worker", 20, fleet.ready_worker)
    fleet.run("plan", "--check")

    # Only the deployed function writes this: its schedule, its package and its role all work.
    clients = fleet_clients(fleet.account, fleet.spec)
    wait_for("the reconciler to see the worker", 5, lambda: read_ledger(clients)[0].worker(worker).is_ready)

    if shutil.which(PLUGIN):
        subprocess.run(["git", "init", "-q", fleet.folder], check=True)
        ran = fleet.run("run", POOL, "--ttl", "30m", "--yes", "--", "cat", "fleet.yaml")
        assert fleet.spec.name in ran
    else:
        print(f"{PLUGIN} is not on PATH, so the host is started but not logged in to.")
        fleet.run("up", POOL, "--ttl", "30m", "--yes")
