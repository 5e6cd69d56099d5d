"""`status` and the reconciler's pass on a busy GitHub fleet in the emulator."""

import json
import logging
import os
import time
from collections import Counter
from pathlib import Path

from provisioner.ci.github.session import GitHubSession
from provisioner.ci.github.settings import Settings
from provisioner.ci.github.tracker import runner_prefix
from provisioner.ops.status import status
from provisioner.reconciler.run_pass import run_pass
from provisioner.sandbox.process import ADDRESS_FILE
from provisioner.workers.inventory import groups
from tests.bench.measure import head, row
from tests.reconciler.actions import TOKEN, Actions
from tests.reconciler.bare import BareFleet, report
from tests.support import serving

JOBS_A_RUN = 25
# Of every 30 workers.
STATES = ["busy"] * 28 + ["idle"] * 2
GITHUB_SECONDS = 0.15


def measure(project, scale):
    logging.getLogger("werkzeug").setLevel(logging.ERROR)
    project.write(scale.spec)
    bare, actions = BareFleet(project), Actions("acme/torch", checked=False)
    clients, ssm, pools = bare.clients, bare.account.client("ssm"), list(scale.spec["pools"])
    workers, queued = scale.pick((1500, 100), (2, 1))
    _populate(bare, actions, pools, workers, queued)
    ssm.put_parameter(Name="/token", Value=TOKEN, Type="SecureString")
    actions.app.before_request(lambda: time.sleep(GITHUB_SECONDS))
    calls = Counter()
    for client in (clients.autoscaling, clients.ec2, clients.s3, ssm):
        client.meta.events.register("before-call", lambda model, **_: calls.update([model.name]))
    github = _Metered(actions.app)

    def clocks():
        return time.process_time() - sum(github.seconds), _emulators_seconds(project)

    head("", "Our CPU", "The emulator's", "Calls to AWS", "To GitHub")
    with serving(github) as url:
        settings = Settings(["acme/torch"], "acme", url, "/token", None)

        def make_pass():
            return run_pass(clients, lambda: GitHubSession(clients, ssm, settings))

        # The first passes launch for the queued jobs, and fill the caches.
        while make_pass().actions:
            pass
        for name, work in (
            ("A quiet pass", make_pass),
            ("`status`", lambda: status(clients, groups(clients.autoscaling, clients.fleet))),
        ):
            calls.clear()
            actions.calls.clear()
            began = clocks()
            work()
            row(
                name,
                *(f"{now - then:.1f} s" for now, then in zip(clocks(), began, strict=True)),
                calls.total(),
                ", ".join(f"{count} {method} {code}" for (method, code), count in actions.calls.items())
                or "None",
            )


class _Metered:
    """Counts the CPU time of a stand-in that shares our process."""

    def __init__(self, application):
        self.seconds, self._application = [], application

    def __call__(self, environ, start_response):
        began = time.thread_time()
        body = list(self._application(environ, start_response))
        self.seconds.append(time.thread_time() - began)
        return body


def _emulators_seconds(project):
    pid = json.loads((project.folder / ".fleet/sandbox" / ADDRESS_FILE).read_text())["pid"]
    user, system = Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[11:13]
    return (int(user) + int(system)) / os.sysconf("SC_CLK_TCK")


def _populate(bare, actions, pools, workers, queued):
    for index, pool in enumerate(pools):
        # The jobs that wait do so in pools that are full.
        size = len(range(index, workers, len(pools)))
        bare.create_group(pool, size, size, "self-hosted linux x64")
    members = [
        (name, g, id)
        for name, g in groups(bare.clients.autoscaling, bare.spec.name).items()
        for id in g.instances
    ]
    full = set(pools)
    for number, (pool, group, id) in enumerate(members):
        report(bare.clients.s3, group, id, state := STATES[number % len(STATES)])
        runner = actions.add_runner("orgs/acme", f"{runner_prefix(bare.clients.bucket)}-{id}-0")
        if state == "busy":
            job = actions.jobs[actions.queue(pool, run=1 + number // JOBS_A_RUN)]
            job.update(status="in_progress", runner_name=runner["name"])
        else:
            full.discard(pool)
    for number in range(queued):
        actions.queue(sorted(full)[number % len(full)], run=workers + number // JOBS_A_RUN)
