"""Starts a stopped host, as another instance type if its zone has no room for its own."""

from collections.abc import Callable, Mapping, Sequence

from botocore.exceptions import ClientError

from provisioner.aws.account import Account
from provisioner.aws.errors import error_code
from provisioner.aws.shortages import shortage_of
from provisioner.errors import FleetError
from provisioner.hosts.lifecycle import POLL_SECONDS, Host, require_alive
from provisioner.waiting import polls
from provisioner.workers.inventory import Instance

# Windows can take minutes to shut down.
_CHANGE_SECONDS = 15 * 60
# For some seconds EC2 may go on listing the state before a start.
_STALE_POLLS = 10


def await_stopped(account: Account, host: Host) -> Host:
    for _ in polls(POLL_SECONDS, _CHANGE_SECONDS):
        if (found := require_alive(account, host.instance)).power == "stopped":
            return Host(found)
    raise FleetError(f"{host.name} is still stopping.", "Repeat the command in a few minutes.")


def start(
    account: Account,
    host: Host,
    types: Sequence[str],
    tell: Callable[[str], None],
    questions: Mapping[str, str],
    confirm: Callable[[str], None],
) -> Instance:
    """A disk cannot leave its zone, so only the type can give way. If none starts, the host is as it was.

    A type in `questions` needs a yes, once its turn has come.
    """
    current, is_over_quota = host.instance.type, False

    def become(instance_type: str) -> None:
        nonlocal current
        if instance_type != current:
            account.ec2.modify_instance_attribute(InstanceId=host.id, InstanceType={"Value": instance_type})
            current = instance_type

    for instance_type in types:
        if instance_type in questions:
            become(host.instance.type)  # in case of a no
            confirm(questions[instance_type])
        try:
            become(instance_type)
            account.ec2.start_instances(InstanceIds=[host.id])
            if started := _once_running(account, host):
                return started
            why = "EC2 stopped it again"
        except ClientError as error:
            why = error_code(error)
            if not (shortage := shortage_of(why)):
                become(host.instance.type)
                raise
            is_over_quota |= shortage == "quota"
        tell(f"No {instance_type} in {host.instance.zone} ({why}).")
    become(host.instance.type)
    lacking = "The account's vCPU quota" if is_over_quota else host.instance.zone
    raise FleetError(
        f"{lacking} has no room for {' or '.join(types)} now. {host.name} stays stopped, with its disk.",
        f"Try again later, or as another type: `fleet start {host.name} --instance TYPE`.",
    )


def _once_running(account: Account, host: Host) -> Instance | None:
    """EC2 can accept a start, and then find no room."""
    was_pending = False
    for number in polls(POLL_SECONDS, _CHANGE_SECONDS):
        found = require_alive(account, host.instance)
        if found.power == "running":
            return found
        was_pending |= found.power == "pending"
        if found.power == "stopped" and (was_pending or number >= _STALE_POLLS):
            return None
    raise FleetError(f"{host.name} is still starting.", "`fleet hosts` shows when it runs.")
