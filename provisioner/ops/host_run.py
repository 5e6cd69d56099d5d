"""`fleet run`, where no connection is open yet: finds the host, or starts one for the command."""

from provisioner.errors import FleetError
from provisioner.hosts import lifecycle
from provisioner.hosts.lifecycle import Host
from provisioner.hosts.mirror.program import ConnectionLostError
from provisioner.ops.host_work import Run
from provisioner.ops.hosts import DEFAULT_TTL, Hosts, NewHost
from provisioner.workers import inventory


def run_on(hosts: Hosts, target: str, run: Run, new: NewHost, *, keep: bool) -> int:
    """Gives the command's exit code. `target` names a host, which stays, or the pool of a new one."""
    operator = hosts.operator
    run.line(windows=False)
    run.patterns()
    hosts.require_ssh()
    if host := _named_host(hosts, target):
        if new.instance or new.idle is not None:
            raise FleetError(
                f"--instance and --idle are for a new host, and {host.name} is there already.",
                f"`fleet stop {host.name}`, and give them to `fleet start`.",
            )
        hosts.warn_if_outdated(host)
        if new.ttl != DEFAULT_TTL:
            operator.warn(f"--ttl is for a new host. `fleet extend {host.name}` moves this one's deadline.")
        return hosts.work_on(host, target).run(run)
    hosts.require_ssh(target)
    # Whatever is wrong with these is said before anything is paid for.
    run.line(hosts.is_windows(target))
    tree, stays = run.tree(operator), keep or run.detach
    try:
        with hosts.launcher() as launcher:
            host = hosts.launch(launcher, target, new)
            if stays:
                launcher.keep(host.id)
                operator.note(f"It stays up: {hosts.login_command(host)}")
            if (status := hosts.follow(host)).state == "failed":
                raise FleetError(
                    lifecycle.boot_failure(host.id, status), f"`fleet logs {host.id}` has the whole log."
                )
            work, has_run = hosts.work_on(host, host.name), False
            if stays:
                hosts.entries.offer(work.connection, operator)
            try:
                code, has_run = work.execute(run, tree), True
                work.pull(run, code)
            except (FleetError, OSError, KeyboardInterrupt) as error:
                # Also for a path that --pull did not find, which may have been mistyped.
                if not stays and (has_run or isinstance(error, ConnectionLostError)):
                    launcher.keep(host.id)
                    operator.warn(
                        f"{host.name} stays, so that `fleet cp` can fetch its results. "
                        f"`fleet down {host.name}` ends it."
                    )
                    stays = True
                raise
            return code
    finally:
        if host and not stays:
            hosts.forget(host)


def _named_host(hosts: Hosts, name: str) -> Host | None:
    """None for a pool. One that was applied after a host took its name must not start a second machine."""
    named = [host for host in hosts.all() if name in (host.name, host.id)]
    if named and name in inventory.groups(hosts.account.autoscaling, hosts.spec.name):
        raise FleetError(
            f"{name} is the name of a pool and of a host.",
            f"For the host, write its id, {named[0].id}. For a new one, `fleet up {name}` starts it.",
        )
    return hosts.find(name) if named else None
