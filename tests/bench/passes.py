"""Counts the calls of one `status` or pass. It uses only released names, so that it runs on either release."""

import json
import sys
import time
from collections import Counter

import boto3
from provisioner.cloud.workers import status
from provisioner.reconciler.github import Settings
from provisioner.reconciler.inventory import groups
from provisioner.reconciler.store import Cloud

from provisioner.reconciler.act import reconcile

what, fleet, bucket, github = sys.argv[1:]
clients, calls = {name: boto3.client(name) for name in ("autoscaling", "ec2", "s3", "ssm")}, Counter()
clients["s3"].meta.events.register("before-call", lambda model, **_: calls.update([model.name]))
cloud = Cloud(fleet, bucket, clients["autoscaling"], clients["ec2"], clients["s3"])
began, actions = time.perf_counter(), []
if what == "status":
    status(cloud, groups(cloud.autoscaling, fleet))
else:
    actions = reconcile(cloud, clients.get, Settings(["acme/torch"], "acme", github, "/token", None)).actions
print(json.dumps({"seconds": time.perf_counter() - began, "s3": calls, "actions": len(actions)}))
