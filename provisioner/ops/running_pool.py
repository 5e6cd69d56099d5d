"""A pool as it was last applied, for an apply that must leave it so and change the rest."""

import io
import json
import tarfile
import zipfile
from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property

from provisioner.aws.account import Account
from provisioner.contract import keys, tags
from provisioner.images.pins import describe_images
from provisioner.images.recipes import as_pin
from provisioner.render.recipe import Contents
from provisioner.render.root import AppliedPool
from provisioner.spec.lock import BakedImage
from provisioner.terraform.state import Applied
from provisioner.workers.inventory import Group, runs_windows, tags_of


@dataclass(frozen=True)
class RunningPool:
    account: Account
    name: str
    group: Group
    state: Applied

    @property
    def summary(self) -> Mapping[str, str]:
        return self.state.summaries.get(self.name, {})

    @property
    def is_baked(self) -> bool:
        return "baked" in self.summary

    @cached_property
    def has_its_image(self) -> bool:
        """If not, it launches nothing, and there is nothing to keep."""
        return "ami" not in self.summary or bool(describe_images(self.account, [self.summary["ami"]]))

    @cached_property
    def baked_image(self) -> BakedImage | None:
        found = describe_images(self.account, [self.summary["ami"]]) if self.is_baked else {}
        return next((as_pin(image) for image in found.values() if tags.RECIPE in tags_of(image)), None)

    def installs(self, contents: Contents) -> bool:
        if self._archive is None:
            return False
        if runs_windows(self.group.tags):
            text = zipfile.ZipFile(io.BytesIO(self._archive)).read("settings.json")
        else:
            with tarfile.open(fileobj=io.BytesIO(self._archive)) as archive:
                text = (archive.extractfile("settings.json") or io.BytesIO(b"{}")).read()
        return bool(json.loads(text).get("image", {}).get("contents") == contents.digest)

    @cached_property
    def as_applied(self) -> AppliedPool | None:
        """None if the state does not say: an older release applied the pool, or the last apply was cut short."""
        inputs = self.state.inputs
        variables = inputs.get("pools", {}).get(self.name)
        if not variables or variables["summary"] | {"ami": self.summary.get("ami")} != self.summary:
            return None
        offers = json.loads(inputs["offers"])["pools"] if inputs.get("offers") else []
        offer = next((each for each in offers if each["name"] == self.name), None)
        # By its id, since the vendor's latest may be another by now.
        variables = variables | {"image": self.summary["ami"], "image_owner": None}
        options = inputs["pool_options"][self.name]
        return AppliedPool(variables, options, offer, self._archive) if self._archive else None

    @cached_property
    def _archive(self) -> bytes | None:
        group, s3 = self.group, self.account.s3
        key = keys.bundle(group.name, f"{group.bundle}.{'zip' if runs_windows(group.tags) else 'tar'}")
        try:
            return s3.get_object(Bucket=group.bucket, Key=key)["Body"].read()
        except (s3.exceptions.NoSuchKey, s3.exceptions.NoSuchBucket):
            return None
