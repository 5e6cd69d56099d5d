"""Patches moto where it answers differently from AWS, so that the Terraform modules need not know of it."""

from functools import cache
from typing import Any

import xmltodict
from moto import backends
from moto.core import responses
from moto.core.types import Base64EncodedString
from moto.core.utils import utcnow
from moto.ec2.models.amis import AmiBackend
from moto.ec2.models.instance_types import INSTANCE_TYPES, InstanceTypeOfferingBackend
from moto.ec2.models.launch_templates import LaunchTemplate
from moto.iam.access_control import PermissionResult
from moto.iam.models import IAMBackend, ManagedPolicy
from moto.s3.models import FakeBucket
from moto.s3.responses import S3Response
from moto.ssm.models import Parameter, ParameterDict

from provisioner.sandbox import images
from provisioner.sandbox.groups import patch_groups
from provisioner.sandbox.launch_instances import add_launch_instances
from provisioner.sandbox.reservations import add_reservations
from provisioner.sandbox.warm_pools import add_warm_pools
from provisioner.sandbox.wrapping import Original, wrap


def patch_moto() -> None:
    patch_groups()
    add_warm_pools()
    add_launch_instances()
    add_reservations()
    wrap(ParameterDict, "__init__", _with_image_parameters)
    wrap(LaunchTemplate, "__init__", _keeping_own_tags_out_of_the_data)
    wrap(LaunchTemplate, "create_version", _with_user_data_that_launches)
    wrap(InstanceTypeOfferingBackend, "describe_instance_type_offerings", _offering_newer_types)
    wrap(S3Response, "_bucket_response_put", _with_tags_from_create_bucket)
    wrap(AmiBackend, "create_image", _with_the_source_images_platform)
    wrap(IAMBackend, "attach_role_policy", _standing_in_for_the_policy)
    # moto applies a bucket policy without its conditions, so one that denies plain HTTP would deny all.
    FakeBucket.get_permission = lambda *_, **__: PermissionResult.NEUTRAL  # type: ignore[method-assign]
    # moto describes a template with the tags that it was created with.
    LaunchTemplate.tags = property(LaunchTemplate.get_tags, lambda *_: None)  # type: ignore[assignment]
    # moto would list its own folder, and a service's methods, for each request.
    backends.list_of_moto_modules = list(backends.list_of_moto_modules()).copy
    responses.method_names_from_class = cache(responses.method_names_from_class)  # type: ignore[attr-defined]


def _with_image_parameters(self: Any, original: Original, account_id: str, region_name: str) -> None:
    original(self, account_id, region_name)
    # moto's own parameters for Amazon Linux name images that the sandbox does not have.
    self.latest_amis_loaded = True
    make: Original = Parameter
    for name, image in images.ids_by_parameter().items():
        self[name].append(make(account_id, name, image, "String", None, None, None, utcnow(), 1, "text"))


def _keeping_own_tags_out_of_the_data(
    self: Any, original: Original, backend: Any, name: str, data: dict[str, Any], *rest: Any
) -> None:
    if specifications := data.get("TagSpecifications"):
        data["TagSpecifications"] = [s for s in specifications if s["ResourceType"] != "launch-template"]
    original(self, backend, name, data, *rest)


def _with_user_data_that_launches(self: Any, original: Original, data: dict[str, Any], *rest: Any) -> Any:
    """moto gives it the type that a launch insists on only in a template's first version."""
    typed = {"UserData": Base64EncodedString(data["UserData"])} if type(data.get("UserData")) is str else {}
    return original(self, data | typed, *rest)


def _offering_newer_types(
    self: Any, original: Original, location_type: str | None = None, filters: dict[str, Any] | None = None
) -> list[Any]:
    """A type that moto has never heard of is taken to be new, and offered everywhere."""
    offers: list[Any] = original(self, location_type, filters)
    if location_type == "availability-zone":
        offers += [
            {"InstanceType": name, "Location": zone.name, "LocationType": location_type}
            for name in (filters or {}).get("instance-type", [])
            if name not in INSTANCE_TYPES
            for zone in self.describe_availability_zones()
        ]
    return offers


def _with_tags_from_create_bucket(
    self: Any, original: Original, request: Any, bucket: str, *rest: Any
) -> Any:
    answer = original(self, request, bucket, *rest)
    if "CreateBucketConfiguration" in str(self.body)[:200]:
        configuration = xmltodict.parse(self.body, force_list=["Tag"])["CreateBucketConfiguration"]
        if tags := (configuration.get("Tags") or {}).get("Tag"):
            self.backend.put_bucket_tagging(bucket, {tag["Key"]: tag["Value"] or "" for tag in tags})
    return answer


class _StandInPolicy(ManagedPolicy):
    """An empty managed policy under any ARN, also one of AWS's or of another account."""

    def __init__(self, arn: str, account_id: str, region: str) -> None:
        self._arn = arn
        empty = '{"Version": "2012-10-17", "Statement": []}'
        super().__init__(arn.rpartition("/")[2], account_id, region, document=empty)

    @property
    def arn(self) -> str:
        return self._arn


def _standing_in_for_the_policy(self: Any, original: Original, policy_arn: str, role_name: str) -> None:
    """The sandbox has neither AWS's managed policies nor the team's own."""
    if policy_arn not in self.managed_policies:
        make: Original = _StandInPolicy
        self.managed_policies[policy_arn] = make(policy_arn, self.account_id, self.region_name)
    original(self, policy_arn, role_name)


def _with_the_source_images_platform(
    self: Any,
    original: Original,
    instance_id: str,
    name: str,
    description: str,
    tag_specifications: list[Any],
) -> Any:
    """moto also refuses tags for the snapshot."""
    for_image = [each for each in tag_specifications if each["ResourceType"] == "image"]
    image = original(self, instance_id, name, description, for_image)
    if source := self.amis.get(self.get_instance(instance_id).image_id):
        image.architecture, image.platform = source.architecture, source.platform
        image.root_device_name = source.root_device_name
    return image
