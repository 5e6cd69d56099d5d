"""The checks that `fleet lock` makes before it writes the lock file."""

from provisioner.errors import FleetError
from provisioner.images.checksums import download_checksums, missing_checksums, with_earlier_checksums
from provisioner.images.served import check_served
from provisioner.images.solve import SKIP, check_job_environments, check_tool_environments
from provisioner.images.tally import Tally
from provisioner.images.web import Web, aws_is_local
from provisioner.ops.session import Session
from provisioner.text import counted
from provisioner.toolchain.picks import Fleet

_ENVIRONMENT = "conda environment"
_NOT_SERVED = (
    "Correct the spec or the mirror. If the vendor has withdrawn a pinned version, run `fleet lock --update`. "
    "`fleet lock --no-downloads` skips the downloads."
)


def check_pools(session: Session, fleet: Fleet, *, solve: bool, downloads: bool | None) -> Fleet:
    """Return the fleet with its unlisted builds' checksums, or raise FleetError for what would stop a worker.

    What cannot be found out is only a warning.
    Unless `downloads` is given, a run against an emulator asks only for the downloads that are on this machine.
    """
    operator = session.operator
    is_emulated = session.sandbox or aws_is_local()
    errors: list[str] = []
    hints: dict[str, None] = {}

    def show(found: Tally, noun: str, passed: str, hint: str) -> None:
        if found.passed:
            operator.note(passed.format(counted(found.passed, noun)))
        for warning in found.all_warnings(noun):
            operator.warn(warning)
        if found.errors:
            errors.extend(found.errors)
            hints[hint] = None

    web = Web(local_only=is_emulated and not downloads)
    fleet, warnings = (fleet, []) if downloads is False else download_checksums(fleet, web, operator.note)
    fleet = with_earlier_checksums(fleet)
    for warning in warnings:
        operator.warn(warning)
    if downloads is not False:
        if not web.local_only:
            operator.note("Checking that the downloads are served...")
        show(files := check_served(fleet, web), "download", "Found {}.", _NOT_SERVED)
        tools = check_tool_environments(fleet, web) if solve else Tally()
        show(tools, _ENVIRONMENT, "Solved {} of the workers' own tools.", _NOT_SERVED)
        if skipped := files.not_asked + tools.not_asked:
            operator.note(
                f"The sandbox asks no vendor, so it left {counted(skipped, 'download')} unchecked. "
                "Add --downloads to check them all."
            )
    if solve and any(pool.spec.conda for pool in fleet.pools.values()):
        operator.note("Solving the pools' conda packages...")
        hint = f"Change `conda` in the spec. {SKIP}"
        show(check_job_environments(fleet, Web()), _ENVIRONMENT, "Solved {}.", hint)
    if errors:
        raise FleetError("\n".join(errors), " ".join(["The lock file was not written.", *hints]))
    if missing := missing_checksums(fleet):
        operator.warn(f"{missing} Until one is, the fleet cannot be applied on AWS.")
    return fleet
