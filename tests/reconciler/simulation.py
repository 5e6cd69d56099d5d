"""The whole reconciler, from the webhook's signature to its calls to AWS and GitHub, in a simulated world."""

import hashlib
import hmac
import json
from concurrent.futures import Future
from functools import cache, partial
from types import SimpleNamespace

from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from provisioner import github_api
from provisioner.aws import connection
from provisioner.aws.connection import FleetClients
from provisioner.bucket import ledger, records
from provisioner.ci.github import auth, polling, queue, reader
from provisioner.ci.github.session import GitHubSession
from provisioner.ci.github.settings import Settings
from provisioner.contract import keys
from provisioner.contract.offers import MachineType, Offer, offers_as_json
from provisioner.ops import status
from provisioner.reconciler import run_pass
from provisioner.reconciler.machine_prices import PriceFinder
from provisioner.reconciler.monitor import Monitor
from provisioner.workers import control, zone_walk
from tests.reconciler.clock import Clock, Killed
from tests.reconciler.invariants import Invariants
from tests.reconciler.simulated_aws import BUCKET, S3, CloudWatch, Compute, Group
from tests.reconciler.simulated_github import GitHub
from tests.reconciler.simulated_worker import Machine

WISHES = ["cpu"] * 4 + ["linux gpu"] * 2 + ["gpu", "linux", "big", "windows", "hosted", "described"]
SECRET = "secret"


def group(pool, labels, least, most, hourly, *, baked=True, spare=0, **more):
    tags = {"pool": pool, "bundle": "b", "labels": f"self-hosted {labels}", "hourly": hourly, "spare": spare}
    tags |= {"reports": f"{BUCKET}/workers/{pool}", "boot-minutes": 90} | ({"baked": "true"} if baked else {})
    return Group(
        pool, {f"fleet:{key}": str(value) for key, value in tags.items()}, least, most, least, **more
    )


def offer_of(own, **more):
    """Its platform is its first three labels, and it has one type with 4 vCPUs."""
    name, platform = own.tags["fleet:pool"], own.tags["fleet:labels"].split()[:3]
    os = "windows-2022" if "windows" in platform else "ubuntu-24.04"
    types = [MachineType(f"{name}.xlarge", 4, 16)]
    return Offer(**{"name": name, "platform": platform, "os": os, "arch": "x86_64", "types": types} | more)


def fallback_of(own):
    tags = {key: value for key, value in own.tags.items() if key != "fleet:reports"}
    return Group(f"{own.name}-on-demand", tags | {"fleet:fallback-for": own.name}, 0, own.max, 0)


def usual_groups():
    gpu = group("gpu", "linux x64 cuda", 0, 100, 1.0, is_spot=True)
    gpu.tags["fleet:labels"] += " gpu"
    return [
        group("cpu", "linux x64", 1, 150, 0.2, spare=2),
        gpu,
        fallback_of(gpu),
        group("big", "linux x64 gpu", 0, 60, 4.0, baked=False),
        group("win", "windows x64 gpu", 2, 50, 1.5, warm_size=3),
    ]


class InTurn:
    """In place of a pool of threads, so that a seed decides everything."""

    map = staticmethod(map)

    def __init__(self, _):
        pass

    def __enter__(self):
        return self

    def __exit__(self, *_):
        pass

    def submit(self, function, *arguments):
        (done := Future()).set_result(function(*arguments))
        return done


@cache
def app_key():
    key = rsa.generate_private_key(65537, 2048)
    form = (
        serialization.Encoding.PEM,
        serialization.PrivateFormat.TraditionalOpenSSL,
        serialization.NoEncryption(),
    )
    return key.private_bytes(*form).decode()


class Simulation:
    def __init__(
        self, monkeypatch, *, repositories=200, org="acme", groups=None, has_webhook=True, faults=None, seed=7
    ):
        self.clock = clock = Clock(seed)
        clock.faults = faults
        names = [f"acme/r{number}" for number in range(repositories)]
        self.github = GitHub(clock, names, self._deliver if has_webhook else lambda _: None)
        self.s3 = S3(clock, self._notice_inbox)
        self.compute = Compute(clock, groups or usual_groups(), self.new_machine)
        self.store_offers()
        self.clients = FleetClients("test", BUCKET, self.compute, self.compute, self.s3)
        self.settings = Settings([] if org else names, org, "https://github.test", None, "/hook", 1, "/key")
        self.ssm = SimpleNamespace(get_parameter=lambda **_: {"Parameter": {"Value": app_key()}})
        self.cloudwatch = CloudWatch(clock)
        self.monitor = Monitor(self.clients, PriceFinder(self.compute, "us-east-1"), self.cloudwatch, "test")
        self.tick_seconds, self.look_seconds = (
            60,
            5,
        )  # between full passes, and between AWS's and workers' looks
        self.broken, self.actions, self.errors = set(), [], []
        self.is_reconciler_down, self.invariants = False, Invariants(self)
        self._heartbeat = None, clock.now  # what workers read, and since when
        self.has_accidents, self.job_seconds = False, (20, 900)
        self._next_tick, self._next_pass = clock.now, None
        for module in (run_pass, control, reader, status, ledger, zone_walk):
            monkeypatch.setattr(module, "time", clock)
        for module in (connection, polling, status):
            monkeypatch.setattr(module, "ThreadPoolExecutor", InTurn)
        monkeypatch.setattr(zone_walk, "random", clock.random)
        monkeypatch.setattr(auth, "_tokens", {})
        monkeypatch.setattr(github_api.GitHubClient, "_request", self._request())
        clock.after(0, 0, self._go_on)

    def new_machine(self, group):
        return Machine(self, group)

    def open_queue(self):
        return GitHubSession(self.clients, self.ssm, self.settings)

    def _request(self):
        return lambda client, method, path, body=None, etag=None: self.github.answer(
            client._token, method, path, body, etag
        )

    def store_offers(self, **changes):
        """`changes` has fields of an offer for some pools."""
        pools = self.compute.pools().items()
        offers = [offer_of(own, **changes.get(name, {})) for name, (own, *_) in pools]
        self.admissions = {each.name: each.admission for each in offers}  # of the workers to come
        self.s3.write(keys.OFFERS, offers_as_json(offers))

    def is_broken(self, group):
        return group.tags["fleet:pool"] in self.broken

    def submit(self, jobs, *, a_minute):
        """Runs of 1 to 20 jobs, most of them in a few repositories. Gives the seconds until the last."""
        at, random, names = 0, self.clock.random, self.github.repositories
        while jobs > 0:
            size = random.choice([1, 1, 2, 4, 20])
            at += random.expovariate(a_minute / 60 / 5.6)
            repository = random.choice(names if random.random() < 0.5 else names[:3])
            later = [self._wish()] if self.clock.chance(0.3, "dependent jobs") else []
            is_limited = size == 20 and self.clock.chance(0.1, "runs with max-parallel")
            start = partial(self.github.start_run, max_parallel=10) if is_limited else self.github.start_run
            start = partial(self._start_pull_request, start) if self.clock.chance(0.2, "forks") else start
            self.clock.after(at, at, start, repository, [self._wish() for _ in range(size)], later)
            jobs -= size + len(later)
        return at

    def _start_pull_request(self, start, *arguments):
        """Someone cancels what is left of it, if a pool refuses forks."""
        run = start(*arguments, event="pull_request", fork="eve/fork")
        if not all(each.forks for each in self.admissions.values()):
            self.clock.after(1800, 1800, self.github.cancel, run)
            self.clock.after(3000, 3000, self.github.cancel, run)

    def _wish(self):
        wish = self.clock.random.choice(WISHES)
        if wish == "described":
            family = self.clock.random.choice(["cpu", "gpu"])
            return [f"runs-on={next(self.clock.serial)}/family={family}/cpu=4"]
        return ["ubuntu-latest"] if wish == "hosted" else ["self-hosted", *wish.split()]

    def cause_troubles(self, seconds):
        """One after another, for a quarter of an hour each."""
        self.has_accidents = True
        groups = self.compute.groups
        troubles = {
            "spot droughts": lambda is_on: setattr(groups["gpu"], "has_capacity", not is_on),
            "broken pools": lambda is_on: setattr(self, "broken", {"cpu"} if is_on else set()),
            "outages": lambda is_on: setattr(self.github, "is_down", is_on),
            "suspensions by AWS": lambda is_on: (
                is_on and setattr(groups["big"], "suspension", "Administrative")
            ),
            "a reconciler that is down": lambda is_on: setattr(self, "is_reconciler_down", is_on),
            "new toolchains": lambda is_on: [
                each.tags.update({"fleet:bundle": f"b{is_on}"}) for each in groups.values()
            ],
            "revoked tokens": lambda _: self.github.tokens.clear(),
            "sold-out types": lambda is_on: setattr(groups["big"], "has_capacity", not is_on),
        }
        for number, (name, switch) in enumerate(troubles.items()):
            at = seconds * (number + 0.3) / len(troubles)
            self.clock.counts[name] += 1
            self.clock.after(at, at, switch, True)
            self.clock.after(at + 900, at + 900, switch, False)

    def run(self, seconds):
        """Makes passes as the lease's holder would: one at a time, at each minute, and when one is called for."""
        end = self.clock.now + seconds
        while self.clock.now < end:
            if self.is_reconciler_down:
                self.clock.sleep(min(10, end - self.clock.now))
            elif self.clock.now >= self._next_tick:
                self._next_tick += self.tick_seconds * (
                    1 + (self.clock.now - self._next_tick) // self.tick_seconds
                )
                self.make_pass(quick=False)
            elif self._next_pass is not None and self.clock.now >= self._next_pass:
                self.make_pass(quick=True)
            else:
                # In whole seconds, up to whatever could call for a pass.
                due = min(end, self._next_tick, self._next_pass or end) - self.clock.now
                self.clock.sleep(max(1, min(due, self.clock.seconds_to_next_event()) // 1))
        self.invariants.check()
        return self

    def make_pass(self, *, quick):
        self._next_pass = None
        if self.has_accidents and self.clock.chance(0.02, "killed passes"):
            self.clock.calls_to_live = self.clock.random.randrange(80)
        try:
            outcome = run_pass.run_pass(
                self.clients,
                self.open_queue,
                quick=quick,
                monitor=self.monitor,
            )
        except Killed:
            auth._tokens.clear()
            records._written.clear()
        else:
            self.actions += outcome.actions
            self.errors += outcome.errors
            if outcome.is_heartbeat:
                self.compute.heartbeat = self.clock.now
            delays = [each for each in (outcome.next_pass_in, outcome.poll_seconds) if each is not None]
            if delays and self._next_pass is None:
                self._next_pass = self.clock.now + min(delays)
        self.clock.calls_to_live = None
        if self.has_accidents:
            # Lambda takes its time to start the next.
            self.clock.sleep(60 if self.clock.chance(0.01, "slow starts") else 6)

    def _deliver(self, event):
        body = json.dumps(event)
        signature = hmac.new(SECRET.encode(), body.encode(), hashlib.sha256).hexdigest()
        headers = {"x-github-event": "workflow_job", "x-hub-signature-256": f"sha256={signature}"}
        queue.answer(
            {"headers": headers, "body": body}, SECRET, self.clients, self._start_pass, self.clock.now
        )

    def _start_pass(self, at):
        self._next_pass = at

    def _notice_inbox(self, key):
        if machine := self.compute.machines.get(key.split("/")[1].partition(":")[2]):
            machine.notice_inbox()

    def _go_on(self):
        self.compute.scale()
        if (text := self.s3.read(keys.HEARTBEAT)) != self._heartbeat[0]:
            self._heartbeat = text, self.clock.now
        for machine in list(self.compute.machines.values()):
            machine.look_for_job()
            machine.watch_heartbeat(self._heartbeat[1])
        self.invariants.count(self.look_seconds)
        self.clock.after(self.look_seconds, self.look_seconds, self._go_on)
