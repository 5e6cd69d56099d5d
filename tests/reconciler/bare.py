"""A fleet's groups made straight in the emulator, for tests that Terraform would only slow down."""

import base64
import json

from provisioner import names
from provisioner.aws.account import Account, fleet_clients
from provisioner.aws.ec2 import tag_list
from provisioner.aws.storage import read_tail
from provisioner.spec.load import load
from provisioner.workers import inventory


class BareFleet:
    def __init__(self, project):
        self.project, self.spec = project, load(project.file).spec
        self.account = Account(self.spec.region, project.sandbox_variables()["AWS_ENDPOINT_URL"])
        self.clients = fleet_clients(self.account, self.spec)
        self.clients.s3.create_bucket(Bucket=self.clients.bucket)
        self.image = self.clients.ec2.describe_images()["Images"][0]["ImageId"]
        self._subnet = self.clients.ec2.describe_subnets()["Subnets"][0]["SubnetId"]

    def add_pool(self, pool, *sizes, **more):
        self.create_group(pool, *sizes, **more)
        return self.group(pool).instances

    def create_group(
        self, pool, size, most=None, labels=None, least=0, types=(), stub="fleet-purpose:worker:0 grace_ends"
    ):
        name = names.pool_resource(self.spec, pool)
        data = {
            "ImageId": self.image,
            "InstanceType": "c5.large",
            "UserData": base64.b64encode(stub.encode()).decode(),
            "TagSpecifications": [
                {
                    "ResourceType": "instance",
                    "Tags": tag_list({"fleet:name": self.spec.name, "fleet:pool": pool}),
                }
            ],
        }
        self.clients.ec2.create_launch_template(LaunchTemplateName=name, LaunchTemplateData=data)
        inherited = {"fleet:name": self.spec.name, "fleet:pool": pool, "fleet:bundle": "old"}
        own = {
            "fleet:reports": f"{self.clients.bucket}/workers/ROLE{name[-8:]}",
            "fleet:labels": labels or "",
        }
        template = {"LaunchTemplateName": name, "Version": "1"}
        mixed = {
            "LaunchTemplateSpecification": template,
            "Overrides": [{"InstanceType": each} for each in types],
        }
        self.clients.autoscaling.create_auto_scaling_group(
            AutoScalingGroupName=name,
            **(
                {"MixedInstancesPolicy": {"LaunchTemplate": mixed}} if types else {"LaunchTemplate": template}
            ),
            VPCZoneIdentifier=self._subnet,
            MinSize=least,
            MaxSize=most or size,
            DesiredCapacity=size,
            NewInstancesProtectedFromScaleIn=True,
            Tags=[
                {"Key": k, "Value": v, "PropagateAtLaunch": k in inherited}
                for k, v in (inherited | own).items()
            ],
        )

    def change_bundle(self, pool):
        tag = {"Key": "fleet:bundle", "Value": "new", "PropagateAtLaunch": True}
        self.clients.autoscaling.create_or_update_tags(Tags=[tag | {"ResourceId": self.group(pool).name}])

    def group(self, pool):
        return inventory.groups(self.clients.autoscaling, self.spec.name)[pool]


def report(s3, group, worker, job=None, state="ready", **more):
    """Writes what a worker would."""
    s3.put_object(**group.place("workers", worker, "status.json"), Body=json.dumps({"state": state}))
    if job:
        s3.put_object(**group.place("workers", worker, "job.json"), Body=json.dumps({"state": job, **more}))


def inbox(s3, group, worker, name):
    return read_tail(s3, group.place("inbox", worker, name))
