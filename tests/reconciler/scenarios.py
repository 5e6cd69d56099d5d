"""What the scenarios share."""

from provisioner.ops.status import status
from provisioner.workers.inventory import groups
from tests.reconciler.simulation import group

MINUTE, HOUR = 60, 3600


def cpu(least=0, most=10, name="cpu", **more):
    return group(name, "linux x64", least, most, 1.0, **more)


def queue(done, count=1, labels=("linux",), repository="acme/r0"):
    return done.github.start_run(repository, [list(labels)] * count)


def sizes(done):
    return [len(each.machines) for each in done.compute.groups.values()]


def shown(done):
    return status(done.clients, groups(done.compute, "test"))


def reasons(done, verb):
    return [action.why for action in done.actions if action.verb == verb]


def notes(done):
    return [text for text, _ in done.s3.folders.get("ended", {}).values()]
