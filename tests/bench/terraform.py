"""`diff` and `plan` against bare Terraform."""

import os
from functools import partial

from provisioner.sandbox import tools
from tests.bench.measure import head, once, row, side_by_side
from tests.support import FLEET


def multiplied(spec, times):
    pools = {
        f"{name}.{n}" if n else name: dict(pool) for n in range(times) for name, pool in spec["pools"].items()
    }
    return spec | {"pools": pools}


def measure(project, scale):
    spec = scale.spec
    project.write(spec)
    # As against AWS: no --sandbox, and the whole provider in a mirror.
    terraform, configuration = tools.terraform_program(), project.folder / "terraformrc"
    tools.write_configuration(configuration, tools.provider_mirror())
    env = os.environ | project.sandbox_variables("--terraform")
    env |= {
        "TF_CLI_CONFIG_FILE": str(configuration),
        "FLEET_TERRAFORM": str(terraform),
        "CHECKPOINT_DISABLE": "1",
    }
    steps = [["init"], ["plan", "-out=plan"], ["show", "-json", "plan"]]
    runs = {
        "bare": partial(once, [[terraform, *step] for step in steps], project.folder / "out", env),
        "diff": partial(once, [[*FLEET, "diff", "--base", "HEAD"]], project.folder),
        "plan": partial(once, [[*FLEET, "plan"]], project.folder, env),
    }
    head("Pools", "`init`, `plan`, `show`", "`fleet diff`", "Times faster", "Repeated `fleet plan`", "Share")
    for times, rounds in scale.pick([(1, 3), (10, 1)], [(1, 1)]):
        whole = multiplied(spec, times)
        project.commit(whole | {"defaults": whole.get("defaults", {}) | {"spot": "true"}})
        project.write(whole)
        project.run("render", "--out", "out")
        # The first run of each fills its caches.
        if rounds > 1:
            side_by_side(1, runs)
        bare, diff, plan = side_by_side(rounds, runs).values()
        row(
            len(whole["pools"]),
            bare,
            diff,
            f"{bare.seconds / diff.seconds:.0f}",
            plan,
            f"{plan.seconds / bare.seconds:.2f}",
        )
