"""The S3 bucket that holds Terraform's state, and what can be read there without Terraform."""

import json
from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from botocore.exceptions import ClientError

from provisioner import names
from provisioner.aws.account import Account
from provisioner.aws.ec2 import tag_list
from provisioner.aws.errors import error_code, ignoring
from provisioner.contract import tags
from provisioner.errors import FleetError
from provisioner.spec.models import Spec
from provisioner.spec.tags import portable
from provisioner.terraform.plan import SUMMARY_TYPE, pool_of

if TYPE_CHECKING:
    from mypy_boto3_s3 import S3Client

_OWN_ADDRESSES = (
    "module.network",
    "module.storage",
    "module.pool[",
    "module.reconciler",
    "module.alerts",
    "module.jenkins",
    SUMMARY_TYPE,
)


@dataclass(frozen=True)
class Applied:
    """The state after the last apply. `revision` changes with every write of the state."""

    revision: str
    addresses: set[str]
    tainted: set[str]
    summaries: dict[str, dict[str, str]]
    ids: Mapping[str, str] = field(default_factory=dict)  # by address
    inputs: Mapping[str, Any] = field(default_factory=dict)  # the output of that name in infra/outputs.tf


def locked_error(lock: dict[str, str]) -> FleetError:
    operation = lock.get("Operation", "").removeprefix("OperationType").lower() or "an operation"
    since = lock.get("Created", "")[:19].replace("T", " ")
    return FleetError(
        f"The state is locked by {lock.get('Who', 'someone')}, for {operation} since {since} UTC.",
        f"Wait for that run to end. If it is dead, release its lock with `fleet unlock {lock.get('ID', 'ID')}`.",
    )


def _address(resource: dict[str, Any], instance: dict[str, Any]) -> str:
    name = ".".join(filter(None, (resource.get("module"), resource["type"], resource["name"])))
    return f"{name}[{json.dumps(instance['index_key'])}]" if "index_key" in instance else name


class StateStore:
    def __init__(self, spec: Spec, account: Account) -> None:
        self._spec = spec
        self._account = account
        self.bucket = names.state_bucket(spec, account.id)
        self.key = names.state_key(spec)
        self.region = spec.region
        self.exists = self._find_bucket()
        self._s3: S3Client = account.s3 if self.region == spec.region else account.client("s3", self.region)

    def __str__(self) -> str:
        return f"s3://{self.bucket}/{self.key}"

    def _find_bucket(self) -> bool:
        # The default name is predictable, so a stranger's bucket of that name must not pass for ours.
        owner: dict[str, Any] = {} if self._spec.state else {"ExpectedBucketOwner": self._account.id}
        try:
            found = self._account.s3.head_bucket(Bucket=self.bucket, **owner)
        except ClientError as error:
            if error_code(error) == "403":
                raise FleetError(
                    f"The state bucket {self.bucket} is not open to these credentials, or is another account's.",
                    "Allow s3:ListBucket on it, or name a bucket of yours under `state` in the spec.",
                ) from error
            if error_code(error) not in ("404", "NoSuchBucket"):
                raise
            if self._spec.state and not self._account.sandbox_url:
                raise FleetError(
                    f"The state bucket {self.bucket} does not exist.",
                    "Create it, or remove `state` from the spec and the first apply creates one.",
                ) from error
            return False
        self.region = found.get("BucketRegion") or self.region
        return True

    def create(self) -> None:
        s3, bucket = self._s3, self.bucket
        # S3 refuses us-east-1 as a LocationConstraint.
        where: dict[str, Any] = {"CreateBucketConfiguration": {"LocationConstraint": self.region}}
        with ignoring("BucketAlreadyOwnedByYou"):
            s3.create_bucket(Bucket=bucket, **({} if self.region == "us-east-1" else where))
        s3.get_waiter("bucket_exists").wait(Bucket=bucket)
        self.exists = True

    def secure(self) -> None:
        """Makes the default bucket private, encrypted, tagged and versioned.

        Safe to repeat, so that a first apply that was cut short is finished by the next.
        """
        if self._spec.state:
            return
        s3, bucket = self._s3, self.bucket
        if s3.get_bucket_versioning(Bucket=bucket).get("Status") == "Enabled":
            return
        s3.put_public_access_block(
            Bucket=bucket,
            PublicAccessBlockConfiguration={
                "BlockPublicAcls": True,
                "BlockPublicPolicy": True,
                "IgnorePublicAcls": True,
                "RestrictPublicBuckets": True,
            },
        )
        s3.put_bucket_encryption(
            Bucket=bucket,
            ServerSideEncryptionConfiguration={
                "Rules": [{"ApplyServerSideEncryptionByDefault": {"SSEAlgorithm": "AES256"}}]
            },
        )
        # The account's fleets in this region share the bucket, so it has no tag with a fleet's name.
        kept = portable(self._spec.tags)
        kept[tags.PURPOSE] = "state"
        s3.put_bucket_tagging(Bucket=bucket, Tagging={"TagSet": tag_list(kept)})
        s3.put_bucket_versioning(Bucket=bucket, VersioningConfiguration={"Status": "Enabled"})

    def lock(self) -> dict[str, str] | None:
        return self._read(f"{self.key}.tflock")

    @contextmanager
    def applying(self) -> Iterator[None]:
        """Flags the state as unfinished during an apply. Only a successful apply removes the flag."""
        self._s3.put_object(Bucket=self.bucket, Key=f"{self.key}.unfinished", Body=b"{}")
        yield
        self._s3.delete_object(Bucket=self.bucket, Key=f"{self.key}.unfinished")

    def bake_mark(self) -> dict[str, str] | None:
        return self._read(f"{self.key}.baking")

    def set_bake_mark(self, mark: Mapping[str, str] | None) -> None:
        key = f"{self.key}.baking"
        if mark:
            self._s3.put_object(Bucket=self.bucket, Key=key, Body=json.dumps(mark))
        else:
            self._s3.delete_object(Bucket=self.bucket, Key=key)

    def paused_groups(self) -> list[str]:
        """The groups whose launches an apply has suspended, and has yet to resume."""
        return list((self._read(f"{self.key}.paused") or {}).get("groups", ()))

    def set_paused_groups(self, groups: Collection[str]) -> None:
        key = f"{self.key}.paused"
        if groups:
            self._s3.put_object(Bucket=self.bucket, Key=key, Body=json.dumps({"groups": sorted(groups)}))
        else:
            self._s3.delete_object(Bucket=self.bucket, Key=key)

    @property
    def usage_address(self) -> str:
        return f"{self}.usage"

    def kept_usage(self) -> dict[str, Any]:
        """The usage records that destroys have kept, by series and then by date."""
        return self._read(f"{self.key}.usage") or {}

    def set_kept_usage(self, records: Mapping[str, Any]) -> None:
        self._s3.put_object(Bucket=self.bucket, Key=f"{self.key}.usage", Body=json.dumps(records))

    def is_unfinished(self) -> bool:
        return self._read(f"{self.key}.unfinished") is not None

    def applied(self) -> Applied:
        state = self._read(self.key) or {}
        outputs = {name: output["value"] for name, output in state.get("outputs", {}).items()}
        managed = [resource for resource in state.get("resources", []) if resource["mode"] == "managed"]
        ours = {"name": self._spec.name, "region": self._spec.region}
        if not ours.items() <= outputs.get("fleet", ours).items() or not all(
            resource.get("module", resource["type"]).startswith(_OWN_ADDRESSES) for resource in managed
        ):
            raise FleetError(
                f"{self} holds the state of something other than the fleet {ours['name']} in {ours['region']}.",
                "Give this fleet a `state.key` of its own, or put back its name and region.",
            )
        objects = [(_address(r, each), each.get("status")) for r in managed for each in r["instances"]]
        return Applied(
            revision=f"{state['lineage']}/{state['serial']}" if managed else "",
            addresses={address for address, _ in objects},
            tainted={address for address, status in objects if status == "tainted"},
            ids={_address(r, each): each["attributes"]["id"] for r in managed for each in r["instances"]},
            inputs=outputs.get("inputs", {}),
            summaries={
                pool_of(resource.get("module", "")) or "": instance["attributes"]["input"]["value"]
                for resource in managed
                if resource["type"] == SUMMARY_TYPE
                for instance in resource["instances"]
            },
        )

    def types(self) -> set[str]:
        """The types of the state's resources and data sources."""
        return {resource["type"] for resource in (self._read(self.key) or {}).get("resources", [])}

    def without(self, addresses: Collection[str]) -> bytes:
        """A copy of the state that lacks these resources."""
        state = self._read(self.key) or {}
        for resource in state["resources"]:
            if resource["mode"] == "managed":
                resource["instances"] = [
                    i for i in resource["instances"] if _address(resource, i) not in addresses
                ]
        return json.dumps(state).encode()

    def _read(self, key: str) -> dict[str, Any] | None:
        if not self.exists:
            return None
        try:
            document: dict[str, Any] = json.load(self._s3.get_object(Bucket=self.bucket, Key=key)["Body"])
        except self._s3.exceptions.NoSuchKey:
            return None
        except ValueError as error:
            raise FleetError(
                f"s3://{self.bucket}/{key} is not Terraform's JSON.",
                "Check `state.key`, or restore an earlier version of the object.",
            ) from error
        return document
