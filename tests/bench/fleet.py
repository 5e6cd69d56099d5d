"""`status` and the reconciler's pass on a busy GitHub fleet in the emulator, for the release and for today's code."""

import json
import logging
import os
import subprocess
import sys
import time
from pathlib import Path

from provisioner.aws.inventory import groups
from provisioner.ci.github.tracker import runner_prefix
from tests.bench.measure import head, row
from tests.bench.releases import RELEASED, TODAY, released_product
from tests.reconciler.actions import TOKEN, Actions
from tests.reconciler.bare import BareFleet, report
from tests.support import REPOSITORY, serving

WORKERS, QUEUED, JOBS_A_RUN = 1500, 100, 25
# Of every 30 workers.
STATES = ["busy"] * 28 + ["idle"] * 2
GITHUB_SECONDS = 0.15


def measure(project, spec):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    project.write(spec)
    bare, actions = BareFleet(project), Actions("acme/torch", checked=False)
    _populate(bare, actions, list(spec["pools"]))
    bare.account.client("ssm").put_parameter(Name="/token", Value=TOKEN, Type="SecureString")
    actions.app.before_request(lambda: time.sleep(GITHUB_SECONDS))
    releases = {RELEASED: released_product(project.folder / RELEASED), TODAY: REPOSITORY}
    variables = os.environ | project.sandbox_variables()

    def run(release, what):
        actions.calls.clear()
        command = [
            sys.executable,
            Path(__file__).with_name("passes.py"),
            what,
            bare.cloud.fleet,
            bare.cloud.bucket,
            url,
        ]
        # -P keeps this folder's modules out of the way.
        command.insert(1, "-P")
        return json.loads(
            subprocess.check_output(command, env=variables | {"PYTHONPATH": str(releases[release])})
        )

    head(
        f"{len(spec['pools'])} pools, {WORKERS:,} workers",
        "Release",
        "Time",
        "Calls to S3",
        "Share",
        "Calls to GitHub",
    )
    released = {}
    with serving(actions.app) as url:
        for release in releases:
            # The first passes launch for the queued jobs, and fill the caches.
            while run(release, "pass")["actions"]:
                pass
            for name, what in (("A quiet pass", "pass"), ("`status`", "status")):
                measured = run(release, what)
                total = sum(measured["s3"].values())
                kinds = ", ".join(f"{count:,} `{call}`" for call, count in measured["s3"].items())
                github = ", ".join(
                    f"{count} {method} {code}" for (method, code), count in actions.calls.items()
                )
                share = total / released.setdefault(name, total)
                row(name, release, f"{measured['seconds']:.0f} s", kinds, f"{share:.2f}", github or "None")


def _populate(bare, actions, pools):
    for index, pool in enumerate(pools):
        # The jobs that wait do so in pools that are full.
        size = len(range(index, WORKERS, len(pools)))
        bare.add_pool(pool, size, size, "self-hosted linux x64")
    members = [
        (name, g, id)
        for name, g in groups(bare.cloud.autoscaling, bare.spec.name).items()
        for id in g.instances
    ]
    full = set(pools)
    for number, (pool, group, id) in enumerate(members):
        report(bare.cloud.s3, group, id, state := STATES[number % len(STATES)])
        runner = actions.add_runner("orgs/acme", f"{runner_prefix(bare.cloud.bucket)}-{id}-0")
        if state == "busy":
            job = actions.jobs[actions.queue(pool, run=1 + number // JOBS_A_RUN)]
            job.update(status="in_progress", runner_name=runner["name"])
        else:
            full.discard(pool)
    for number in range(QUEUED):
        actions.queue(sorted(full)[number % len(full)], run=WORKERS + number // JOBS_A_RUN)
