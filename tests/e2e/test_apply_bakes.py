"""An apply that bakes, as it goes on AWS. The test plays EC2's quota and the builders. The tests run in this order."""

import copy
import json
import logging
import time
from types import SimpleNamespace

import pytest
import yaml
from botocore.exceptions import ClientError

import provisioner
from provisioner.aws.account import Account
from provisioner.contract import keys, tags
from provisioner.errors import FleetError
from provisioner.images import bake, found
from provisioner.ops.session import Session
from provisioner.review.formats import as_text
from provisioner.workers import inventory
from provisioner.workers.launch import Launcher
from tests.images.builders import over_quota
from tests.support import spec_of, tags_of

pytestmark = pytest.mark.slow

GPU = {"os": "ubuntu-24.04", "instance": "g5.xlarge", "cuda": "12.8"}
SPEC = spec_of(
    {"gpu": GPU | {"size": {"min": 1, "max": 2}}, "twin": GPU | {"disk": 200}},
    ci={"github": {"repos": ["acme/app"], "token_parameter": "/ci/token"}},
)
SEALED = {keys.STATUS: {"state": "ready"}, keys.SEALED: ""}
BROKEN = {keys.STATUS: {"state": "failed", "error": {"step": "cuda", "lines": ["no such package"]}}}


class World:
    def __init__(self, project):
        self.project, self.ec2 = project, project.client("ec2")
        self.reports = SEALED  # what each builder writes; or an exception, for the apply that waits for it

    def sleep(self, seconds):
        if not (builders := self.builders()):
            time.sleep(seconds)
            return
        self.last_builder = builders[-1]
        if isinstance(self.reports, BaseException):
            raise self.reports
        groups = inventory.groups(self.project.client("autoscaling"), "test")
        for builder in builders:
            for name, report in self.reports.items():
                place = groups[builder.tags[tags.POOL]].place(keys.WORKERS, builder.id, name)
                self.project.client("s3").put_object(**place, Body=json.dumps(report))
            self.ec2.stop_instances(InstanceIds=[builder.id])

    def builders(self):
        return bake.applys_builders(SimpleNamespace(ec2=self.ec2), "test")

    def images(self):
        return [image["ImageId"] for image in self.ec2.describe_images(Owners=["self"])["Images"]]

    def launches(self, pool):
        return self.project.template(pool)["ImageId"], tags_of(self.project.groups()[pool])[tags.BUNDLE]

    def plan(self, **options):
        return provisioner.plan(self.project.file, sandbox=True, **options)

    def apply(self, **options):
        return provisioner.apply(self.project.file, approve=True, sandbox=True, **options)


@pytest.fixture(scope="module")
def world(shared_project):
    shared_project.write(SPEC)
    world = World(shared_project)
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(Session, "boots", lambda *_: True)
        patch.setattr(Account, "boots", lambda *_: True)
        patch.setattr(
            "provisioner.waiting.time", SimpleNamespace(monotonic=time.monotonic, sleep=world.sleep)
        )
        yield world


def test_an_account_with_no_quota_gets_its_fleet_and_is_told_what_is_left(world, monkeypatch, caplog):
    workers_meanwhile = []

    def refuse(*_):
        workers_meanwhile.extend(inventory.instances(world.ec2, "test"))
        raise over_quota()

    monkeypatch.setattr(Launcher, "_run", refuse)
    report = world.apply()
    assert [each.pools for each in report.bakes] == [["gpu", "twin"]]
    (warning,) = (each.message for each in caplog.records if each.levelno == logging.WARNING)
    for words in ("no room for a g5.xlarge", "each boot in gpu, twin", "request-service-quota-increase"):
        assert words in warning
    assert "--spot" not in warning
    assert (workers_meanwhile, world.project.groups()["gpu"]["MinSize"], world.images()) == ([], 1, [])


def test_a_builder_that_the_sandbox_cannot_start_does_not_fail_the_apply(world, monkeypatch, caplog):
    status = {"state": "failed", "error": {"step": "sandbox", "lines": ["could not pull the image"]}}
    monkeypatch.setattr(world, "reports", {keys.STATUS: status})
    world.apply()
    assert "could not pull the image" in caplog.text
    assert (world.builders(), world.images()) == ([], [])


def test_a_saved_plan_bakes_what_is_left_and_carries_on_with_a_killed_applys_builder(world, monkeypatch):
    saved = world.project.folder / "reviewed.plan"
    report = world.plan(out=saved)
    assert (report.needs_attention, report.resources) == (True, [])
    assert "Bakes\n  gpu, twin: about " in as_text(report)

    world.project.write(SPEC | {"pools": {"other": GPU}})
    with monkeypatch.context() as killed:
        killed.setattr(world, "reports", KeyboardInterrupt())
        killed.setattr(Launcher, "__exit__", lambda *_: None)
        with pytest.raises(KeyboardInterrupt):
            world.apply(saved_plan=saved)
    (builder,) = world.builders()
    world.apply(saved_plan=saved)
    (image,) = world.ec2.describe_images(Owners=["self"])["Images"]
    assert (image["Name"].endswith(builder.id), world.builders()) == (True, [])
    assert world.launches("gpu")[0] == world.launches("twin")[0] == image["ImageId"]

    world.project.write(SPEC)
    assert not world.plan().needs_attention
    assert not (world.project.folder / "fleet.lock").exists()


def test_a_failed_bake_leaves_its_pool_wholly_as_it_was_and_the_rest_is_applied(world, monkeypatch):
    def offered():
        (text,) = world.project.objects(world.project.bucket(), keys.OFFERS).values()
        return {each["name"] for each in json.loads(text)["pools"] if "new" in each["labels"]}

    spec, before = copy.deepcopy(SPEC), world.launches("gpu")
    spec["pools"]["gpu"] |= {"cuda": "12.9", "labels": ["new"], "size": 5}
    spec["pools"]["twin"] |= {"labels": ["new"], "size": {"max": 7}}
    world.project.write(spec)
    monkeypatch.setattr(world, "reports", BROKEN)
    with pytest.raises(FleetError, match=r"(?s)gpu got no image.*no such package.*old toolchain in gpu"):
        world.apply()
    assert (world.launches("gpu"), world.builders(), offered()) == (before, [], {"twin"})
    assert [world.project.groups()[pool]["MaxSize"] for pool in ("gpu", "twin")] == [2, 7]

    monkeypatch.undo()
    left = world.apply()
    assert (list(left.pools), [each.pools for each in left.bakes]) == (["gpu"], [["gpu"]])
    assert world.launches("gpu")[0] in set(world.images()) - {before[0]}


def test_an_env_is_tried_on_the_pools_image_and_a_bad_one_is_not_applied(world, monkeypatch):
    spec, before, images = (
        yaml.safe_load(world.project.file.read_text()),
        world.launches("twin"),
        world.images(),
    )
    spec["pools"]["twin"]["env"] = {"NVCC_APPEND_FLAGS": "--no-such-flag"}
    world.project.write(spec)
    monkeypatch.setattr(world, "reports", BROKEN)
    with pytest.raises(FleetError, match=r"(?s)twin got a bad `env`.*old toolchain in twin"):
        world.apply()
    assert (world.launches("twin"), world.last_builder.image) == (before, before[0])

    monkeypatch.undo()
    assert "A builder first runs the self-test" in as_text(world.apply())
    image, bundle = world.launches("twin")
    assert (image, bundle != before[1], world.images(), world.builders()) == (before[0], True, images, [])


def test_a_new_base_image_that_gets_no_builder_holds_no_other_change_back(world, monkeypatch, caplog):
    def refuse(*_):
        raise ClientError({"Error": {"Code": "InsufficientInstanceCapacity"}}, "RunInstances")

    spec, before, newest = (
        yaml.safe_load(world.project.file.read_text()),
        world.launches("twin"),
        found.newest_base,
    )
    other = world.launches("gpu")[0]
    spec["pools"]["twin"]["size"] = {"max": 3}
    world.project.write(spec)
    monkeypatch.setattr(found, "newest_base", lambda *given: newest(*given).model_copy(update={"id": other}))
    monkeypatch.setattr(Launcher, "_run", refuse)
    world.apply()
    assert (world.launches("twin"), world.project.groups()["twin"]["MaxSize"]) == (before, 3)
    assert "older base image in gpu, twin" in caplog.text


def test_going_back_bakes_nothing(world):
    world.project.write(SPEC)
    report = world.plan()
    assert (report.bakes, report.pools["gpu"].after["image"]) == ([], world.launches("twin")[0])


def test_destroy_removes_the_images_that_applies_have_baked(world):
    said = world.project.run("destroy", "--sandbox", "--yes").stdout
    assert ("It removes the images" in said, "Leaves baked images" in said) == (True, False)
    assert world.images() == []
