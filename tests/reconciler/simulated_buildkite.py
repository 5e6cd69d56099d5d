"""The simulation with the sandbox's Buildkite in GitHub's place, behind the real client."""

import io
import json
from collections import Counter
from contextlib import contextmanager
from types import SimpleNamespace

from provisioner.ci.buildkite import api, queue, releases
from provisioner.ci.buildkite.settings import Settings
from provisioner.ci.buildkite.stand_in.builds import branch_of, pipeline_of, variables_of
from provisioner.ci.buildkite.stand_in.stacks import ApiError, Stacks
from provisioner.ci.sandbox_jobs import JobRequest
from provisioner.contract import keys
from provisioner.contract.offers import Offer, offers_as_json
from provisioner.http_client import NoResponseError, Response
from tests.reconciler.simulated_worker import Machine
from tests.reconciler.simulation import Simulation, group

URL, TOKEN = "https://buildkite.test/v3", "bkct_of_the_cluster"
PLATFORMS = releases.Platform("linux", "x86_64"), releases.Platform("windows", "x86_64")
SUMS = "".join(f"{str(number) * 64}  {each.file}\n" for number, each in enumerate(PLATFORMS))


def pool(name, *queues, least=0, most=10, hourly=1.0, system="linux", **more):
    made = group(name, "", least, most, hourly, **more)
    made.tags["fleet:labels"] = " ".join([f"os:{system}", "arch:x86_64", *queues])
    return made


class Parameters:
    value = TOKEN

    def get_parameter(self, **_):
        return {"Parameter": {"Value": self.value}}


class Worker(Machine):
    """Its agent is started once, for one job, and no drain stops it."""

    def _start(self, low, high):
        super()._start(*self._simulation.boot_seconds or (low, high))

    @property
    def is_building(self):
        return bool(self.job and self.job.state in ("running", "canceling"))

    def power_off(self):
        job, self.job = self.job if self.is_building else None, None
        super().power_off()
        if job:
            self.clock.after(180, 180, self._simulation.buildkite.end, job, -1)

    def look_for_job(self):
        if self.is_building and self.job.state == "canceling":
            self._finish()

    def _read_inbox(self):
        if self.state != "waiting" or self._order:
            return
        if self.s3.read(self._key("inbox", "drain")):
            self._set_state("done")
        elif order := self.s3.read(self._key("inbox", "runner.json")):
            assert TOKEN not in order
            self._order = json.loads(order)
            self._later(0.5, 700 if self.clock.chance(0.002, "slow downloads") else 3, self._acquire)

    def _acquire(self):
        done = self._simulation
        if done.is_down:
            self._later(10, 10, self._acquire)
            return
        try:
            if self.clock.chance(0.003, "broken agents"):
                raise ApiError(0, "its download is corrupt")
            self.job = done.buildkite.acquire(self._order["token"], self._order["job"])
        except ApiError as error:
            self.clock.counts[f"agents that got {error.status}"] += 1
            self._set_state("done", **({} if error.status == 422 else {"error": str(error)}))
            return
        done.starts.append(SimpleNamespace(job=self.job, at=self.clock.now, worker=self, order=self._order))
        self._set_state("busy")
        self._later(*done.job_seconds, self._finish)

    def _finish(self):
        if self.is_building:
            self._simulation.buildkite.end(self.job, 0)
            if not self.clock.chance(0.003, "wedged agents"):
                self._set_state("done")


class BuildkiteSimulation(Simulation):
    def __init__(self, monkeypatch, groups, *, queues=None, **options):
        self.starts, self.boot_seconds, self.is_down, self.calls = [], None, False, Counter()
        self.refuses, self.sums = {}, SUMS  # the former: a status for each path that ends so
        super().__init__(monkeypatch, repositories=1, groups=groups, **options)
        named = {name: [name, *own.tags["fleet:labels"].split()[2:]] for name, (own, *_) in self._pools()}
        self.settings, self.ssm = Settings(URL, "/token", named, "https://releases.test"), Parameters()
        self.buildkite = Stacks(TOKEN, self.clock.time)
        self.buildkite.queues = dict.fromkeys(self.settings.queue_keys if queues is None else queues, False)
        self.invariants = SimpleNamespace(count=lambda _: None, check=self._check, note_hold=lambda: None)
        monkeypatch.setattr(api, "time", self.clock)
        for module in (api, releases):
            monkeypatch.setattr(module, "request", self._http)

    def new_machine(self, group):
        return Worker(self, group)

    def open_queue(self):
        return queue.BuildkiteSession(self.clients, self.ssm, self.settings)

    def store_offers(self, **changes):
        offers = [
            Offer(name, platform=own.tags["fleet:labels"].split()[:2], **changes.get(name, {}))
            for name, (own, *_) in self._pools()
        ]
        self.admissions = {}
        self.s3.write(keys.OFFERS, offers_as_json(offers))

    def build(self, *queues, priority=0, **fields):
        """Schedules a job in each queue. `fields` are a JobRequest's."""
        asked, number = JobRequest([], "make", **{"repository": "acme/app"} | fields), next(self.clock.serial)
        of_build = {"branch": branch_of(asked), "pipeline": pipeline_of(asked), "build": f"build-{number}"}
        variables = variables_of(asked, number)
        return [self.buildkite.schedule(each, variables, priority=priority, **of_build) for each in queues]

    def _pools(self):
        return self.compute.pools().items()

    def _check(self):
        assert not self.compute.launches_above_max
        assert self.clock.counts["killed builds"] == 0

    @contextmanager
    def _http(self, method, url, *, timeout, headers=None, body=None):
        self.clock.call(0.002 if "/jobs/0" in url else 0.05)
        if not url.startswith(URL):
            assert headers is None
            yield Response(url, 200 if self.sums else 404, {}, io.BytesIO(self.sums.encode()).read, None)
            return
        path = url.removeprefix(URL)
        status = 503 if self.is_down else self.refuses.get(path.partition("?")[0].rpartition("/")[2])
        if status:
            wait = {"Retry-After": "30"} if status == 429 else {}
            self.calls[status] += 1
            yield Response(url, status, wait, io.BytesIO(b"<html>").read, None)
            return
        answer = self.buildkite.answer(method, path, headers["Authorization"], body and json.loads(body))
        self.calls[answer.status] += 1
        if self.clock.chance(0.002, "lost answers") and self.has_accidents:
            raise NoResponseError("Connection reset by peer")
        yield Response(
            url, answer.status, answer.headers, io.BytesIO(json.dumps(answer.body).encode()).read, None
        )
