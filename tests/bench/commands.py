"""Each command and each function of the Python API, on a small fleet, a large one, and one of ten times its size."""

import sys
from collections import defaultdict
from functools import partial

from provisioner.contract import keys
from provisioner.workers.inventory import groups
from tests.bench.measure import head, once, row, side_by_side
from tests.bench.repository import distinct_pools, write_repository
from tests.bench.usage import write_month
from tests.reconciler.bare import BareFleet, report
from tests.support import FLEET, Project

# A function of the API has its arguments after the spec's path. WORKER and POOL stand for one of the fleet's.
OFFLINE = (
    "init -f NEW",
    "schema",
    "validate",
    "explain",
    "cost --sandbox",
    "render --out .fleet/out",
    "import . --region us-east-1",
    "jobs",
    "diff --base HEAD",
    "proof --base HEAD",
    "validate()",
    "load()",
    "diff('HEAD')",
)
ON_GROUPS = (
    "status --sandbox",
    "status(sandbox=True)",
    "usage --sandbox",
    "logs WORKER --sandbox",
    "roll POOL --sandbox",
    "cache clear --sandbox",
    "lock --no-solve --sandbox",
)
# In this order. An apply of ten times the pools would take the emulator longer than all the rest.
WITH_TERRAFORM = (
    "apply --yes --sandbox",
    "plan --sandbox",
    "plan(sandbox=True)",
    "apply(approve=True, sandbox=True)",
    "reconcile --sandbox",
    "doctor --sandbox",
    "bake POOL --yes --sandbox",
    "destroy --yes --sandbox",
)


def measure(project, scale):
    large = len(scale.spec["pools"])
    sizes = scale.pick((2, large, 10 * large), (2,))
    costs = defaultdict(dict)
    for count in sizes:
        is_largest = count > max(2, large)
        for part in (_offline, _on_groups) if is_largest else (_offline, _on_groups, _with_terraform):
            (folder := project.folder / f"{count}{part.__name__}").mkdir()
            with Project(folder) as own:
                rounds = 1 if is_largest else scale.pick(3, 1)
                for line, cost in part(own, scale.spec, count, rounds).items():
                    costs[line][count] = cost
    head("Seconds", *(f"{count} pools" for count in sizes))
    for line, found in costs.items():
        name = line.partition("(")[0] + "()" if "(" in line else line.split()[0]
        row(f"`{name}`", *(f"{found[count].seconds:.2f}" if count in found else "" for count in sizes))
    peak = max(cost.megabytes for line in OFFLINE + ON_GROUPS for cost in costs[line].values())
    print(f"\nWithout Terraform, none passes {peak:.0f} MB. {_against_imports(project, scale)}")


def _against_imports(project, scale):
    project.write(scale.spec)
    lines = [sys.executable, "-c", "import typer, yaml, pydantic"], [*FLEET, "validate"]
    runs = {number: partial(once, [line], project.folder) for number, line in enumerate(lines)}
    imports, validate = (cost.seconds for cost in side_by_side(scale.pick(21, 1), runs).values())
    return f"`validate` takes {validate / imports:.1f} times the baseline's {imports:.2f} s."


def _offline(project, spec, count, rounds):
    write_repository(project, spec, count)
    return _timed(project, OFFLINE, rounds)


def _on_groups(project, spec, count, _):
    """Each pool has one worker, of which no pass has told, so that every report is read."""
    project.write(spec := distinct_pools(spec, count))
    bare = BareFleet(project)
    for pool in spec["pools"]:
        bare.create_group(pool, 1)
    for group in groups(bare.clients.autoscaling, bare.spec.name).values():
        (worker,) = group.instances
        report(bare.clients.s3, group, worker)
    bare.clients.s3.put_object(**group.place(keys.WORKERS, worker, keys.LOG), Body="A line.\n" * 10_000)
    write_month(bare.clients, spec, 23 * count)
    return _timed(project, ON_GROUPS, 1, WORKER=worker, POOL=pool)


def _with_terraform(project, spec, count, _):
    project.write(spec := distinct_pools(spec, count))
    project.sandbox_variables()
    return _timed(project, WITH_TERRAFORM, 1, POOL=next(iter(spec["pools"])))


def _timed(project, lines, rounds, **values):
    def run(line):
        function, is_call, arguments = line.partition("(")
        if is_call:
            command = [
                sys.executable,
                "-c",
                f"import provisioner as p; p.{function}('fleet.yaml', {arguments}",
            ]
        else:
            command = [*FLEET, *(values.get(word, word) for word in line.split())]
        (project.folder / "NEW").unlink(missing_ok=True)
        return once([command], project.folder)

    return side_by_side(rounds, {line: partial(run, line) for line in lines})
