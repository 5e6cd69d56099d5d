"""What the simulated machines really did, noted by the machines themselves and by no part of the product."""

from collections import Counter, defaultdict

from tests.reconciler import simulation
from tests.reconciler.simulated_aws import DISK_GB, SPOT_HOURLY
from tests.reconciler.simulated_worker import Machine

# g6.xlarge in us-east-1, a public address, and gp3.
ON_DEMAND_HOURLY, ADDRESS_HOURLY, DISK_HOURLY = 0.8048, 0.005, DISK_GB * 0.08 / 730


class Truth:
    """Make it before the simulation."""

    def __init__(self, monkeypatch):
        self.seconds = defaultdict(Counter)  # by pool, and by what the machines did
        self.waits = defaultdict(list)
        self._machines = {}  # to what each does, and since when
        truth = self

        class Watched(Machine):
            def __init__(self, *arguments):
                super().__init__(*arguments)
                truth._change(self, "booting")

            def wake(self):
                super().wake()
                truth._change(self, "booting" if self.id in self.compute.machines else None)

            def power_off(self):
                super().power_off()
                truth._change(self, "stopped" if self.id in self.compute.machines else None)

            def _finish(self):
                # Also where its runner is wedged, and goes on saying that it is busy.
                truth._change(self, "idle")
                super()._finish()

            def _set_state(self, state, **more):
                super()._set_state(state, **more)
                truth._change(
                    self, "busy" if state == "busy" else "booting" if self.id in self.group.warm else "idle"
                )
                if state == "busy":
                    truth.waits[self.tags["fleet:pool"]].append(self.clock.now - self.job["queued_at"])

        monkeypatch.setattr(simulation, "Machine", Watched)

    def figures(self, pool):
        for machine, (doing, _) in list(self._machines.items()):
            self._change(machine, doing)
        hours = Counter({doing: seconds / 3600 for doing, seconds in self.seconds[pool].items()})
        running, waits = hours["booting"] + hours["idle"] + hours["busy"], sorted(self.waits[pool])
        instances = hours["spot"] * SPOT_HOURLY + (running - hours["spot"]) * ON_DEMAND_HOURLY
        return {
            "jobs": len(waits),
            "median_wait_seconds": waits[(len(waits) - 1) // 2],
            "p95_wait_seconds": waits[(len(waits) * 95 - 1) // 100],
            "machine_hours": running,
            "stopped_hours": hours["stopped"],
            "idle_share": hours["idle"] / running,
            "spot_share": hours["spot"] / running,
            "cost": instances + running * ADDRESS_HOURLY + (running + hours["stopped"]) * DISK_HOURLY,
        }

    def _change(self, machine, doing):
        if machine in self._machines:
            did, since = self._machines.pop(machine)
            seconds = self.seconds[machine.tags["fleet:pool"]]
            seconds[did] += machine.clock.now - since
            seconds["spot"] += (machine.clock.now - since) * machine.group.is_spot
        if doing:
            self._machines[machine] = doing, machine.clock.now
