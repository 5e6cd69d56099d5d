"""Commands that review a spec with no Terraform."""

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from provisioner.cli import options, output
from provisioner.cli.options import DEFAULT_FILE, File, Format, Output, ReportFormat
from provisioner.cli.terminal import Terminal
from provisioner.text import listed_briefly, table

if TYPE_CHECKING:
    from provisioner.cost.estimate import Monthly
    from provisioner.cost.images import Bake
    from provisioner.cost.prices import Prices
    from provisioner.spec.models import Pool
    from provisioner.toolchain.picks import Fleet

app = typer.Typer()
_PANEL = "Spec"


@app.command(rich_help_panel=_PANEL, epilog="Example: fleet cost --format json")
def cost(
    file: File = DEFAULT_FILE,
    format: Output = Format.text,
    offline: Annotated[
        bool,
        typer.Option(
            "--offline",
            "--sandbox",
            envvar="FLEET_SANDBOX",
            help="Use only the shipped prices, even with --live.",
        ),
    ] = False,
    live: Annotated[bool, typer.Option("--live", help="Ask AWS for the region's own prices.")] = False,
) -> None:
    """Show what a worker costs an hour, and the fleet a month from idle to its maximum."""
    from provisioner.cost.caches import caches_cost
    from provisioner.cost.estimate import (
        CONTROLLER,
        alerts_cost,
        dollars,
        fleet_costs,
        over_budget,
        polling_cost,
        total,
        usages,
    )
    from provisioner.cost.prices import shipped
    from provisioner.ops.specs import load_fleet

    fleet = load_fleet(file, Terminal(), budget=False)
    why = "" if offline else "--live asks AWS for those"
    prices, used = shipped(fleet.spec.region, why), usages(fleet)
    if live and not offline:
        from provisioner.aws.account import Account, regional_prices

        region, types = fleet.spec.region, {name for usage in used.values() for name in usage.types}
        prices = _with_reservations(regional_prices(lambda: Account(region), region, types), fleet)
    costs, alerts = fleet_costs(fleet, prices), alerts_cost(fleet)
    reserved = {name: len(usage.reserved_types(prices)) for name, usage in used.items()}
    caches, polling = caches_cost(fleet), polling_cost(fleet.spec.ci_block)
    bakes, images = _images(fleet, prices)
    together = total([*costs.values(), *filter(None, [alerts, polling, images])])
    if format is Format.json:
        pools = {
            name: asdict(costs[name]) | _capacity(pool.spec, reserved[name])
            for name, pool in fleet.pools.items()
        }
        parts = {"pools": pools, "controller": asdict(costs[CONTROLLER]) if CONTROLLER in costs else None}
        parts["alerts"] = asdict(alerts) if alerts else None
        parts["polling"] = asdict(polling) if polling else None
        parts["images"] = asdict(images) | {"bakes": [*map(asdict, bakes)]} if images else None
        parts["caches"] = asdict(caches) if caches else None
        output.result_json(
            {**parts, "total": asdict(together), "prices": prices.source, "budget": fleet.spec.budget}
        )
    else:
        rows = [("POOL", "TYPE", "WORKERS", "AN HOUR", "IDLE MONTH", "FULL MONTH", "")]
        for name, each in costs.items():
            pool, hourly = fleet.pools.get(name), "unknown" if each.hourly is None else f"${each.hourly:.4f}"
            usage, remark = used[name], _remark(pool.spec, reserved[name]) if pool else ""
            months = dollars(each.monthly_min), dollars(each.monthly_max)
            rows.append((name, usage.types[0], f"{usage.fewest}-{usage.most}", hourly, *months, remark))
        if alerts:
            months = dollars(alerts.monthly_min), dollars(alerts.monthly_max)
            rows.append(("(alerts)", "CloudWatch", "", "", *months, ""))
        if polling:
            months = dollars(polling.monthly_min), dollars(polling.monthly_max)
            rows.append(("(polling)", "Lambda", "", "", *months, ""))
        if images:
            months = dollars(images.monthly_min), dollars(images.monthly_max)
            rows.append(("(images)", "EBS", "", "", *months, ""))
        rows.append(("total", "", "", "", dollars(together.monthly_min), dollars(together.monthly_max), ""))
        addresses = "disks" if fleet.spec.network else "disks and public addresses"
        basis = f"On demand, at {prices.source}. Months include Windows licences, {addresses}."
        for bake in bakes:
            basis += f"\nEach bake of {listed_briefly(bake.pools, 3)} takes {bake.estimate}."
        if caches:
            basis += (
                f"\nThe shared caches add {caches} in S3, if a full month keeps {caches.assumed_gb:,} GB."
            )
        if any({*usage.reservations} - prices.reserved.keys() for usage in used.values()):
            basis += "\nEach reservation is taken to hold one instance. With credentials, --live looks it up."
        output.result(f"{table(rows, output.width())}\n\n{basis}")
    if refusal := over_budget(fleet, prices):
        raise refusal


def _images(fleet: "Fleet", prices: "Prices") -> "tuple[list[Bake], Monthly | None]":
    from provisioner.cost.estimate import Usage
    from provisioner.cost.images import Bake, Image, images_cost
    from provisioner.render.images import billed_image

    sharing: dict[Image, dict[str, Usage]] = {}
    for name, pool in fleet.pools.items():
        if image := billed_image(fleet, pool):
            sharing.setdefault(image, {})[name] = Usage.of(fleet, pool)
    bakes = [Bake.of(image, pools, prices) for image, pools in sharing.items()]
    return bakes, images_cost(sharing, prices) if sharing else None


def _capacity(pool: "Pool", reserved: int) -> dict[str, object]:
    return {
        "spot": bool(pool.spot),
        "spot_percent": pool.spot_percent,
        "spot_fallback": pool.prefers_spot,
        "spare": pool.size.spare,
        "warm": pool.warm,
        "reserved": reserved,
    }


def _with_reservations(prices: "Prices", fleet: "Fleet") -> "Prices":
    from botocore.exceptions import BotoCoreError

    from provisioner.aws.account import Account
    from provisioner.ops.reservations import targets_of, with_reserved_places

    try:
        targets = targets_of(fleet)
        return with_reserved_places(Account(fleet.spec.region), prices, targets) if targets else prices
    except BotoCoreError:
        return prices


def _remark(pool: "Pool", reserved: int) -> str:
    market = "spot" if pool.spot is True else "spot first" if pool.prefers_spot else f"{pool.spot} spot"
    remarks = (
        pool.size.spare and f"{pool.size.spare} spare",
        pool.warm and f"{pool.warm} warm: disks only",
        reserved and f"{reserved} reserved: billed while idle",
        pool.spot and f"{market}: at most this",
    )
    return ", ".join(each for each in remarks if each)


@app.command(rich_help_panel=_PANEL, epilog="Example: fleet diff --base origin/main --comment")
def diff(
    base: Annotated[str, typer.Option("--base", help="The git revision to compare with.")],
    head: Annotated[str | None, typer.Option(help="A revision in place of the working tree.")] = None,
    file: File = DEFAULT_FILE,
    format: options.ReportOutput = ReportFormat.text,
    comment: options.Comment = False,
    quiet: Annotated[bool, typer.Option("--quiet", help="With no changes, start no new comment.")] = False,
    repo: options.Repository = None,
    pr: options.PullNumber = None,
    api_url: options.ApiUrl = None,
    token: options.Token = None,
) -> None:
    """Compare pools, toolchains, rules and cost with a git revision. It needs no credentials."""
    from provisioner.cli.reporting import Reporter, pull_request
    from provisioner.ops.diff import diff as compare

    pull = pull_request(repo, pr, api_url, token, file) if comment else None
    audience = Reporter(file, format, comment=comment, pull=pull, quiet=quiet)
    with audience.reporting_failure("diff"):
        report = compare(file, Terminal(), base, head)
    audience.show(report)


_RUNNER = "The label of the runners that build {} pools, or none."


@app.command(rich_help_panel=_PANEL, epilog="Example: fleet proof --base origin/main")
def proof(
    base: Annotated[
        str | None, typer.Option(help="The git revision to compare with. Default: all pools are changed.")
    ] = None,
    file: File = DEFAULT_FILE,
    format: options.ReportOutput = ReportFormat.text,
    results: Annotated[
        Path | None, typer.Option(help="The folder with the exit code and the log of each `fleet try`.")
    ] = None,
    commit: Annotated[str | None, typer.Option(help="The commit that was built, for the comment.")] = None,
    x86_64_runner: Annotated[
        str, typer.Option(envvar="FLEET_X86_64_RUNNER", help=_RUNNER.format("x86_64"))
    ] = "ubuntu-latest",
    arm64_runner: Annotated[
        str, typer.Option(envvar="FLEET_ARM64_RUNNER", help=_RUNNER.format("arm64"))
    ] = "ubuntu-24.04-arm",
    comment: options.Comment = False,
    repo: options.Repository = None,
    pr: options.PullNumber = None,
    api_url: options.ApiUrl = None,
    token: options.Token = None,
) -> None:
    """List the changed pools that a pull request builds with `fleet try`, or report how those builds ended."""
    from provisioner.cli.reporting import Reporter, pull_request
    from provisioner.ops.diff import builds

    pull = pull_request(repo, pr, api_url, token, file) if comment else None
    found = builds(file, Terminal(), base, {"x86_64": x86_64_runner, "arm64": arm64_runner}, results)
    Reporter(file, format, comment=comment, pull=pull).show_builds(found, commit)
