"""Bakes images, with the workers' own steps on a builder that tests and seals itself."""

import itertools
from collections.abc import Callable, Collection, Generator, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from datetime import datetime, timedelta
from typing import Any

from provisioner.aws.account import Account, paged
from provisioner.aws.ec2 import filters, tag_list
from provisioner.aws.errors import explained
from provisioner.aws.quotas import Quota, quota_of
from provisioner.aws.reservations import reservations_of
from provisioner.aws.storage import read_tail
from provisioner.contract import keys, tags
from provisioner.errors import FleetError
from provisioner.hosts.lifecycle import POLL_SECONDS, boot_failure, now, require_alive, temporary_instances
from provisioner.images.pins import describe_images
from provisioner.images.recipes import Recipe, as_pin, baked_images
from provisioner.render.bundle import build_bundle
from provisioner.sandbox.boot.reports import STEP as SANDBOX_STEP
from provisioner.spec.lock import BakedImage
from provisioner.toolchain.picks import Fleet, ResolvedPool
from provisioner.waiting import polls
from provisioner.workers.inventory import Group, Instance, instances, runs_windows
from provisioner.workers.launch import Launcher, LaunchRequest, ShortageError, applied_group, offered_types
from provisioner.workers.reports import read_report

BUILDER_LIFETIME = timedelta(hours=6)
AT_ONCE = 4
_IN_TIME = f"within {BUILDER_LIFETIME.seconds // 3600} hours"
# A metal type can take 20 minutes to start, and Windows some more.
_FIRST_REPORT = timedelta(minutes=45)
# For so long, a machine with a GPU may count against the quota after it was terminated.
_SHUTDOWN = timedelta(minutes=10)
_WAIT_FOR_JOBS = timedelta(minutes=30)
_POLLS_BETWEEN_LAUNCHES = 10
_SANDBOX_POLL_SECONDS = 1


class NeverStartedError(FleetError):
    """The sandbox could not start the builder, say for want of its base image. That says nothing of the toolchain."""


def applys_builders(account: Account, fleet: str) -> list[Instance]:
    return [each for each in temporary_instances(account, fleet) if tags.RECIPE in each.tags]


class Bakery:
    """For an apply it carries on with what an earlier one has begun, and marks its images as free to be pruned."""

    def __init__(
        self,
        account: Account,
        fleet: Fleet,
        launcher: Launcher,
        tell: Callable[[str], None],
        spot: bool,
        *,
        for_apply: bool = False,
    ) -> None:
        self._account = account
        # A builder starts from the base image, whatever was baked before.
        self._fleet = replace(fleet, lock=None)
        self._launcher = launcher
        self._tell = tell
        self._spot = spot
        self._for_apply = for_apply
        self._counted: dict[str, tuple[Quota | None, datetime]] = {}  # each builder's quota, and until when

    def bake(
        self,
        wanted: Sequence[Recipe],
        at_once: int,
        sites: Mapping[str, str] | None = None,
        each_round: Callable[[], None] = lambda: None,
    ) -> Iterator[tuple[Recipe, BakedImage | FleetError]]:
        """Each result as it comes. The bakes take turns in one thread, so that Ctrl-C reaches them all.

        `sites` names, by a recipe's digest, another pool than its own to lend the builder its role and subnets.
        """
        waiting, running = list(wanted), dict[str, tuple[Recipe, Iterator[BakedImage | None]]]()
        for _ in polls(_SANDBOX_POLL_SECONDS if self._account.sandbox_url else POLL_SECONDS):
            each_round()
            while waiting and len(running) < at_once:
                each = waiting.pop(0)
                running[each.digest] = each, self._one(each, (sites or {}).get(each.digest, each.pool.name))
            for each, steps in list(running.values()):
                try:
                    result: BakedImage | FleetError | None = next(steps)
                except FleetError as error:
                    result = error
                if result:
                    del running[each.digest]
                    yield each, result
            if not (waiting or running):
                return

    def _one(self, wanted: Recipe, site: str) -> Iterator[BakedImage | None]:
        """Yields None while it waits."""
        builder = None
        try:
            # What AWS refuses this bake need not stop the others.
            with explained():
                group = applied_group(self._account, self._fleet.spec.name, site)
                builder, image = self._begun(wanted, group) if self._for_apply else (None, None)
                if image is None:
                    builder = builder or (yield from self._once_launched(wanted, group))
                    self._count(builder, BUILDER_LIFETIME)
                    if self._account.boots(builder.tags):
                        yield from self._until_sealed(wanted, group, builder)
                    image = wanted.base if wanted.is_trial else self._create_image(wanted, builder)
                began = builder.launched if builder else now()
                while not (found := self._once_available(image)):
                    if now() > began + BUILDER_LIFETIME:
                        raise FleetError(
                            f"The image {image} did not become available {_IN_TIME}.", "Bake again."
                        )
                    yield None
        except FleetError:
            self._end(builder)
            raise
        self._end(builder)
        yield as_pin(found)

    def _begun(self, wanted: Recipe, group: Group) -> tuple[Instance | None, str | None]:
        """The builder and the unfinished image that an apply has left, when it was killed or lost its session."""
        account, fleet, disk = self._account, self._fleet.spec.name, wanted.pool.toolchain.disk
        images = [each for each in baked_images(account, fleet) if each["State"] == "pending"]
        image = next(
            (pin.id for pin in map(as_pin, images) if pin.recipe == wanted.digest and pin.disk <= disk), None
        )
        kept = None
        for builder in applys_builders(account, fleet):
            if builder.tags[tags.RECIPE] == wanted.digest:
                report = read_report(account.s3, group.reports, builder.id)
                is_same = (builder.tags[tags.POOL], builder.tags.get(tags.DISK)) == (
                    group.tags[tags.POOL],
                    str(disk),
                )
                is_sound = (
                    not (report and report.state == "failed") and now() < builder.launched + BUILDER_LIFETIME
                )
                if kept is None and is_same and is_sound:
                    self._launcher.adopt((kept := builder).id)
                    self._tell(f"{wanted.pool.name}: carrying on with {builder.id}")
                else:
                    self._end(builder)
        return kept, image

    def _count(self, builder: Instance, duration: timedelta) -> None:
        self._counted[builder.id] = quota_of(builder.type, builder.is_spot), now() + duration

    def _end(self, builder: Instance | None) -> None:
        if builder:
            self._launcher.terminate(builder.id)
            self._count(builder, _SHUTDOWN)

    def _once_launched(self, wanted: Recipe, group: Group) -> Generator[None, None, Instance]:
        """Waits while other builders take the quota, and a while for jobs. An apply may use a spot pool's too."""
        spec = wanted.pool.spec
        markets = (False, True) if self._for_apply and spec.spot else (self._spot,)
        quotas = {quota_of(name, spot) for name in spec.instance for spot in markets}
        patience = now() + (timedelta() if wanted.is_trial else _WAIT_FOR_JOBS)
        for attempt in itertools.count():
            refusals = []
            for spot in markets:
                try:
                    return self._launch(wanted, group, spot)
                except ShortageError as error:
                    refusals.append(error)
            if refusals[0].shortage != "quota":
                break
            workers = self._workers_under(quotas)
            if now() < patience and len(workers) > self._kept_ready(workers):
                for worker in workers:
                    self._count(worker, _SHUTDOWN)
            if not any(quota in quotas and now() < until for quota, until in self._counted.values()):
                if workers:
                    raise ShortageError(
                        "quota",
                        "The fleet's own workers leave no room for a builder in the account's vCPU quota.",
                        "Ask for more, as `fleet doctor` shows, or apply `size: {min: 0, spare: 0}` by itself first.",
                    )
                break
            if attempt == 0:
                self._tell(f"{wanted.pool.name}: waiting for another machine's share of the quota")
            yield from [None] * _POLLS_BETWEEN_LAUNCHES
        raise refusals[0]

    def _workers_under(self, quotas: Collection[Quota | None]) -> list[Instance]:
        return [
            each
            for each in instances(self._account.ec2, self._fleet.spec.name).values()
            if each.power in ("pending", "running") and tags.POOL in each.tags and not each.expires
            if quota_of(each.type, each.is_spot) in quotas
        ]

    def _kept_ready(self, workers: Sequence[Instance]) -> int:
        """How many workers their pools keep when there is no job."""
        pools = {name: pool.spec for name, pool in self._fleet.pools.items()}
        names = {each.tags[tags.POOL] for each in workers} & pools.keys()
        return sum(max(pools[name].size.min, pools[name].size.spare) for name in names)

    def _launch(self, wanted: Recipe, group: Group, spot: bool) -> Instance:
        pool, bundle = wanted.pool, build_bundle(self._fleet, wanted.pool)
        if runs_windows(group.tags) != pool.spec.is_windows:
            raise FleetError(f"The pool {pool.name} was applied with another OS.", "Run `fleet apply` first.")
        base = describe_images(self._account, [wanted.base]).get(wanted.base)
        if base is None:
            raise FleetError(f"The base image {wanted.base} no longer exists.", "Run `fleet lock --update`.")
        # The spec's bundle, applied or not, so that an image can be reviewed with the change that needs it.
        key = keys.bundle(group.name, bundle.name)
        self._account.s3.put_object(Bucket=group.bucket, Key=key, Body=bundle.archive)
        volume = {
            "VolumeSize": pool.toolchain.disk,
            "VolumeType": "gp3",
            "Iops": pool.spec.volume.iops,
            "Throughput": pool.spec.volume.throughput,
            "Encrypted": True,
            "DeleteOnTermination": True,
        }
        overrides = {
            "ImageId": wanted.base,
            "BlockDeviceMappings": [{"DeviceName": base["RootDeviceName"], "Ebs": volume}],
        }
        own_tags = {"Name": f"{group.name}-builder", tags.BUNDLE: bundle.sha256}
        if self._for_apply:
            own_tags |= {tags.RECIPE: wanted.digest, tags.DISK: str(pool.toolchain.disk)}
        types, expires = offered_types(self._account, pool.spec.instance), now() + BUILDER_LIFETIME
        order = LaunchRequest(
            "builder", expires, own_tags, types, overrides, bundle.sha256, spot, not self._for_apply
        )
        builder = None if spot else self._in_reservation(pool, group, order)
        builder = builder or self._launcher.launch(group, order)
        self._tell(f"{pool.name}: building on {builder.id}, a {builder.type}")
        return builder

    def _in_reservation(self, pool: ResolvedPool, group: Group, order: LaunchRequest) -> Instance | None:
        """Its places are paid for and count against the quota, and only a launch that names it is sure to get one."""
        ec2 = self._account.ec2
        for held in (
            each for name in pool.spec.reservation for each in reservations_of(ec2, name, order.types)
        ):
            if held.free and not held.why_unfit(order.types, None, windows=pool.spec.is_windows):
                there = filters({"subnet-id": group.subnets, "availability-zone": held.zone})
                subnets = paged(ec2, "describe_subnets", "Subnets[].SubnetId", Filters=there)
                target = {"CapacityReservationTarget": {"CapacityReservationId": held.id}}
                overrides = {**order.overrides, "CapacityReservationSpecification": target}
                with suppress(ShortageError):
                    return self._launcher.launch(
                        replace(group, subnets=subnets),
                        replace(order, types=[held.type], overrides=overrides),
                    )
        return None

    def _until_sealed(self, wanted: Recipe, group: Group, builder: Instance) -> Iterator[None]:
        s3, step, bundle = self._account.s3, None, builder.tags[tags.BUNDLE]
        while True:
            stopped = require_alive(self._account, builder).power == "stopped"
            report = read_report(s3, group.reports, builder.id)
            if report and report.state == "failed":
                kind = NeverStartedError if report.current_step == SANDBOX_STEP else FleetError
                raise kind(boot_failure(builder.id, report), f"`fleet logs {builder.id}` has the whole log.")
            if report and report.bundle not in (None, bundle):
                raise FleetError(
                    f"{builder.id} runs another bundle than it was given, so its image would be mislabelled.",
                    "Run `fleet apply`, then bake again.",
                )
            if report and report.step and report.step != step:
                self._tell(f"{wanted.pool.name}: {(step := report.step)}")
            if stopped:
                sealed = read_tail(s3, group.place(keys.WORKERS, builder.id, keys.SEALED)) is not None
                if sealed and report and report.state == "ready":
                    return
                raise FleetError(
                    f"{builder.id} stopped before it was ready.", f"See `fleet logs {builder.id}`."
                )
            if report is None and now() > builder.launched + _FIRST_REPORT:
                raise FleetError(
                    f"{builder.id} has not reported in {_FIRST_REPORT.seconds // 60} minutes.",
                    "`fleet doctor` checks that the pool's subnets reach S3.",
                )
            if now() > builder.launched + BUILDER_LIFETIME:
                raise FleetError(
                    f"{builder.id} did not finish {_IN_TIME}.", f"See `fleet logs {builder.id}`."
                )
            yield

    def _once_available(self, id: str) -> Any:
        for image in self._account.ec2.describe_images(Filters=filters({"image-id": id}))["Images"]:
            if image["State"] == "available":
                return image
            if image["State"] not in ("pending", "transient"):
                why = image.get("StateReason", {}).get("Message", image["State"])
                raise FleetError(f"EC2 could not make the image {id}: {why}", "Bake again.")
        return None

    def _create_image(self, wanted: Recipe, builder: Instance) -> str:
        spec, emulated = self._fleet.spec, bool(self._account.sandbox_url)
        own_tags = {
            **spec.tags,
            tags.NAME: spec.name,
            tags.RECIPE: wanted.digest,
            tags.DISK: str(wanted.pool.toolchain.disk),
            **({tags.MADE_BY: "apply"} if self._for_apply else {}),
        }
        listed = tag_list(own_tags | ({tags.EMULATED: "true"} if emulated else {}))
        self._tell(f"{wanted.pool.name}: making the image")
        return self._account.ec2.create_image(
            InstanceId=builder.id,
            Name=f"{'emulated-' * emulated}fleet-{spec.name[:40]}-{wanted.digest}-{builder.id}",
            Description="Emulated: nothing is installed on it"
            if not self._account.boots(builder.tags)
            else f"{wanted.pool.spec.os} build worker",
            TagSpecifications=[
                {"ResourceType": "image", "Tags": listed},
                {"ResourceType": "snapshot", "Tags": listed},
            ],
        )["ImageId"]
