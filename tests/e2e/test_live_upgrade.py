"""A release's fleet is upgraded while its workers run jobs. Both reconcilers are the real zips."""

import hashlib
import json
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from werkzeug import Response

from provisioner.aws.storage import read_tail
from provisioner.check import check
from provisioner.contract import keys
from provisioner.render.root import render
from provisioner.workers import inventory
from tests.compat.passes import run_pass
from tests.compat.release import RELEASES
from tests.reconciler.actions import TOKEN, Actions
from tests.support import serving

pytestmark = pytest.mark.slow

RUNNER = b"the runner's archive"
MOST_PASSES = 25


class GitHub(Actions):
    """Its runners are on loopback, and it can keep one caller waiting."""

    def __init__(self, downloads):
        super().__init__("acme/torch")
        self.asked, self.may_answer = threading.Event(), threading.Event()
        self.asked.set()
        self._downloads = downloads
        self.app.before_request(self._hold_one)

    def _hold_one(self):
        if not self.asked.is_set():
            self.asked.set()
            self.may_answer.wait()

    def _list_downloads(self, **_):
        digest = hashlib.sha256(RUNNER).hexdigest()
        return [
            each | {"download_url": f"{self._downloads}/{each['filename']}", "sha256_checksum": digest}
            for each in super()._list_downloads()
        ]


class Worker:
    """Does what the release's agent does, and reports in its recorded words."""

    def __init__(self, release, s3, github, group, id):
        self.id, self.state, self.job = id, "booting", None
        self._s3, self._github, self._group = s3, github, group
        self._reports = release.recorded(
            f"reports-{'windows' if 'windows' in group.labels else 'linux'}.json"
        )
        self._report_boot("booting")

    def advance(self):
        """To its next state, if it has been given what that takes."""
        if self.state == "booting":
            self._report_boot("ready")
            self._become("waiting")
        elif self.state == "busy":
            self._github.finish(self.job)
            self._become("done")
        elif self._inbox(keys.DRAIN) is not None:
            self._become("done")
        elif self.state == "waiting" and (order := self._inbox(keys.ORDER)):
            self._configuration = json.loads(order)["jitconfig"]
            self._become("idle")
        elif self.state == "idle" and self._is_registered() and self._has_queued_job():
            self.job = self._github.take(self._configuration)
            self._become("busy")

    def _is_registered(self):
        return self._github.configurations[self._configuration] in self._github.runners

    def _has_queued_job(self):
        queued = (job for job in self._github.jobs.values() if job["status"] == "queued")
        return any({*job["labels"]} <= {*self._group.labels} for job in queued)

    def _inbox(self, name):
        return read_tail(self._s3, self._group.place(keys.INBOX, self.id, name))

    def _report_boot(self, state):
        now = time.strftime("%FT%TZ", time.gmtime())
        self._report(keys.STATUS, f"status-{state}", bundle=self._group.bundle, updated=now)

    def _become(self, state):
        self.state = state
        self._report(keys.JOB, f"job-{state}", since=int(time.time()))

    def _report(self, file, recording, **fields):
        body = json.dumps(json.loads(self._reports[recording]) | fields)
        self._s3.put_object(**self._group.place(keys.WORKERS, self.id, file), Body=body.encode())


class Fleet:
    def __init__(self, release, project, github):
        self.release, self.project, self.github, self.workers = release, project, github, {}
        self._s3, self._ec2, self._autoscaling = map(project.client, ("s3", "ec2", "autoscaling"))

    def groups(self):
        return inventory.groups(self._autoscaling, "released")

    def run_pass(self, package):
        run_pass(self.project, package, self.github)
        self.look()

    def look(self):
        """Boots what has been launched, and forgets what has been terminated."""
        alive = inventory.instances(self._ec2, "released")
        for id in self.workers.keys() - alive.keys():
            assert self.workers.pop(id).state != "busy", f"{id} was terminated during its job."
        for group in self.groups().values():
            for id in {*group.instances} - self.workers.keys():
                self.workers[id] = Worker(self.release, self._s3, self.github, group, id)

    def advance(self, *states):
        for worker in [worker for worker in self.workers.values() if worker.state in states]:
            worker.advance()

    def states(self):
        return sorted(worker.state for worker in self.workers.values())

    def jobs(self):
        return [job["status"] for job in self.github.jobs.values()]


@pytest.fixture(params=RELEASES, ids=str)
def fleet(project, request):
    request.param.apply_saved_plan(project)
    project.client("ssm").put_parameter(Name="/ci/token", Value=TOKEN, Type="SecureString")
    with serving(Response(RUNNER)) as downloads:
        github = GitHub(downloads)
        with serving(github.app) as github.url:
            yield Fleet(request.param, project, github)


def put_to_work(fleet, old):
    """Leaves a worker in each state, and jobs queued: one over its pool's max, and one that no pass has seen."""
    fleet.look()
    fleet.advance("booting")
    for _ in range(4):
        fleet.github.queue("linux")
    fleet.run_pass(old)
    fleet.advance("waiting")
    fleet.advance("idle")
    fleet.run_pass(old)
    next(worker for worker in fleet.workers.values() if worker.state == "booting").advance()
    fleet.github.queue("lint")


def overtake(fleet, old, new):
    """The old pass has read the ledger and the workers when the new one runs, and acts after it."""
    fleet.github.asked.clear()
    with ThreadPoolExecutor() as threads:
        in_flight = threads.submit(run_pass, fleet.project, old, fleet.github)
        try:
            assert fleet.github.asked.wait(120), in_flight.result()
            fleet.run_pass(new)
        finally:
            fleet.github.may_answer.set()
        in_flight.result()
    fleet.look()


def test_an_upgrade_loses_no_job_and_leaves_nothing_behind(fleet):
    project, github = fleet.project, fleet.github
    old, new = (
        fleet.release.rendered_file("reconciler.zip"),
        render(check(project.file).fleet)["reconciler.zip"],
    )
    put_to_work(fleet, old)
    assert (fleet.states(), fleet.jobs().count("queued")) == (["booting", "busy", "idle", "waiting"], 4)
    released = dict(fleet.workers)

    project.run("apply", "--sandbox", "--yes")
    fleet.look()
    assert fleet.workers == released
    overtake(fleet, old, new)
    # The first job goes on while today's reconciler sees each of the others start.
    for _ in range(2):
        fleet.advance("booting", "waiting", "idle")
        fleet.run_pass(new)
    github.queue("windows")

    def is_at_rest():
        return {*fleet.jobs()} == {"completed"} and {*fleet.states()} == {"idle"}

    for _ in range(MOST_PASSES):
        fleet.advance("booting", "waiting", "idle", "busy")
        fleet.run_pass(new)
        if is_at_rest():
            break
    assert is_at_rest(), (fleet.jobs(), fleet.states())

    # Each of the release's workers is gone, and `look` has seen that none went during a job.
    assert released.keys() & fleet.workers.keys() == set()
    sizes = {pool: (group.desired, len(group.instances)) for pool, group in fleet.groups().items()}
    assert sizes == {"linux": (1, 1), "windows": (1, 1), "lint": (0, 0)}
    assert len(github.runners) == len(fleet.workers)
    ledger = json.loads(project.objects(project.bucket(), keys.LEDGER)[keys.LEDGER])
    assert (ledger["runners"].keys(), ledger["problems"]) == (fleet.workers.keys(), [])
    assert github.mismatches == []
