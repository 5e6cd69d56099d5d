"""What `fleet run` says and refuses before it copies anything."""

import pytest

from provisioner.errors import FleetError
from provisioner.hosts.mirror.tree import CopyOptions
from provisioner.ops.host_run import run_on
from provisioner.ops.host_work import Run
from provisioner.ops.hosts import Hosts, NewHost
from provisioner.ops.operator import Operator
from tests.reconciler.bare import BareFleet
from tests.support import spec_of


@pytest.mark.slow
def test_run_names_what_is_not_as_the_user_would_think(project, monkeypatch, caplog):
    class ReachedError(Exception):
        pass

    def connect(*_):
        raise ReachedError

    def run(target):
        hosts = Hosts(project.file, bare.spec, bare.account, Operator())
        run_on(hosts, target, Run(["make"], CopyOptions()), NewHost(), keep=False)

    project.commit(spec_of({"gpu": {"os": "debian-12", "instance": "c5.large"}}))
    (project.folder / "token").touch()
    monkeypatch.chdir(project.folder)
    monkeypatch.setattr(Hosts, "require_ssh", lambda *_: None)
    monkeypatch.setattr(Hosts, "connect", connect)
    bare = BareFleet(project)
    (id,) = bare.add_pool("gpu", 1)

    # There is no state to say what differs.
    with pytest.raises(FleetError, match="Not confirmed"):
        run("gpu")
    assert "may hold a secret: token." in caplog.text
    assert "uses the pool gpu as it was last applied" in caplog.text

    own = {"fleet:purpose": "host", "fleet:host": "gpu"}
    bare.clients.ec2.create_tags(Resources=[id], Tags=[{"Key": k, "Value": v} for k, v in own.items()])
    with pytest.raises(FleetError, match="the name of a pool and of a host"):
        run("gpu")
    bare.change_bundle("gpu")
    with pytest.raises(ReachedError):
        run(id)
    assert "was started before the last change to the pool gpu" in caplog.text
