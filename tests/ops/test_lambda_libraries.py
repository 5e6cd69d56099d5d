"""The wheels in the Lambda's package. tests/e2e/test_github_actions.py signs with them."""

import os
import re
import zipfile

import pytest

from provisioner.ci.system import ci_system
from provisioner.render.function import PYTHON_VERSION
from tests.support import REPOSITORY, check_spec, spec_of

POOLS = {"cpu": {"os": "debian-12", "instance": "c5.large"}}
WITH_APP = spec_of(POOLS, ci={"github": {"org": "acme", "app": {"id": 1, "key_parameter": "/ci/key"}}})
WITH_TOKEN = spec_of(POOLS, ci={"github": {"repos": "acme/torch", "token_parameter": "/ci/token"}})


@pytest.fixture
def offline(tmp_path):
    """An empty cache, and a folder in the place of the package index."""
    (tmp_path / "index").mkdir()
    return {
        "FLEET_CACHE_DIR": str(tmp_path / "cache"),
        "PIP_CONFIG_FILE": os.devnull,
        "PIP_NO_INDEX": "1",
        "PIP_FIND_LINKS": str(tmp_path / "index"),
    }


def test_the_lambda_has_the_releases_and_the_python_that_are_tested():
    pins = re.findall(
        r"(?m)^\S+==\S+", ci_system(check_spec(WITH_APP).fleet.spec).lambda_requirements().decode()
    )
    assert pins
    assert set(pins) <= set((REPOSITORY / "constraints.txt").read_text().split())
    module = (REPOSITORY / "infra/modules/reconciler/main.tf").read_text()
    assert re.search(r'runtime *= "python(.*)"', module)[1] == PYTHON_VERSION


def test_only_the_package_of_a_fleet_with_an_app_needs_a_download(project, offline):
    project.write(WITH_TOKEN)
    project.run("render", "--out", "out", env=offline)
    project.write(WITH_APP)
    project.run("validate", env=offline)
    project.run("cost", "--sandbox", env=offline)
    said = project.run("render", "--out", "out", env=offline, expect=1).stderr
    assert "No matching distribution found for cffi==" in said
    assert "PIP_INDEX_URL" in said


@pytest.mark.slow
def test_wheels_are_verified_and_kept_and_give_the_same_package_from_any_index(project, offline, tmp_path):
    def package(env):
        project.run("render", "--out", "out", env=env)
        return (tmp_path / "out/reconciler.zip").read_bytes()

    project.write(WITH_APP)
    (constraints := tmp_path / "constraints.txt").write_text("cryptography<3\n")
    first_cache = {"FLEET_CACHE_DIR": str(tmp_path / "first")}
    first = package(first_cache | {"PIP_CONSTRAINT": str(constraints)})
    assert len(first) < 50_000_000
    assert "jwt/__init__.py" in zipfile.ZipFile(tmp_path / "out/reconciler.zip").namelist()
    assert package(offline | first_cache) == first

    wheels = {tmp_path / "index" / path.name: path.read_bytes() for path in tmp_path.glob("first/*/*/*.whl")}
    for path, data in wheels.items():
        path.write_bytes(data + b"changed")
    assert "sha256" in project.run("render", "--out", "out", env=offline, expect=1).stderr
    for path, data in wheels.items():
        path.write_bytes(data)
    assert package(offline) == first
    next(tmp_path.glob("cache/*/*/*.whl")).unlink()
    assert package(offline) == first
