"""The Python API."""

from concurrent.futures import ThreadPoolExecutor
from importlib import import_module

import pytest

import provisioner
from tests.support import REPOSITORY, spec_of

CPU = {"os": "debian-12", "instance": "c5.large", "size": 1}


def test_it_exports_what_the_api_documents():
    assert provisioner.__all__ == import_module("provisioner.api").__all__
    assert all(getattr(provisioner, name).__doc__ for name in provisioner.__all__)
    assert {f"`{name}" for name in provisioner.__all__ if name.islower()} <= {
        line[2:].partition("(")[0] for line in (REPOSITORY / "docs/python.md").read_text().splitlines()
    }


def test_a_spec_is_loaded_checked_and_compared(project):
    project.commit(spec_of({"a": CPU}))
    assert provisioner.load(str(project.file)).pools["a"].toolchain.gcc == "12"
    project.write(spec_of({"b": CPU}))
    assert provisioner.diff(project.file, "main").destroys
    assert provisioner.diff(project.file, "main", head="main").is_empty

    project.write(spec_of({"a": CPU | {"gcc": 99}}))
    (diagnostic,) = provisioner.validate(project.file)
    for refuses in (provisioner.load, lambda file: provisioner.apply(file, approve=True, sandbox=True)):
        with pytest.raises(provisioner.InvalidSpecError) as raised:
            refuses(project.file)
        assert raised.value.diagnostics == [diagnostic]


@pytest.mark.slow
def test_apply_has_the_commands_guards(project, monkeypatch):
    monkeypatch.setenv("FLEET_SANDBOX", "1")
    project.write(spec_of({"a": CPU, "b": CPU}))
    shown = []
    with pytest.raises(provisioner.FleetError, match="Not confirmed"):
        provisioner.apply(project.file, approve=shown.append)
    assert (list(shown[0].pools), project.client("s3").list_buckets()["Buckets"]) == (["a", "b"], [])

    with ThreadPoolExecutor(1) as thread:
        thread.submit(provisioner.apply, project.file, approve=True).result()
    assert [len(pool.workers) for pool in provisioner.status(project.file).pools.values()] == [1, 1]

    project.write(spec_of({"a": CPU}))
    saved = project.folder / "reviewed.plan"
    assert provisioner.plan(project.file, out=saved).destroys
    with pytest.raises(provisioner.FleetError, match="nothing was changed"):
        provisioner.apply(project.file, approve=True, saved_plan=saved)
    assert project.groups().keys() == {"a", "b"}
