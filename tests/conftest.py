import atexit
import gc
import os
import shutil
import signal
import tempfile

import pytest
from hypothesis import HealthCheck, settings

from tests.forked import share_botocores_files
from tests.support import Project

# It needs an account, and `make test-aws` names it.
collect_ignore = ["aws/test_smoke.py"]

settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


def pytest_addoption(parser):
    parser.addoption("--quick", action="store_true", help="Sample each long sweep.")


@pytest.fixture
def quick(request):
    return request.config.getoption("quick")


def pytest_configure(config):
    # The collector would otherwise go over every test, and all that moto imports, again and again.
    gc.set_threshold(100_000)
    share_botocores_files()
    isolate_environment()


def pytest_collection_finish():
    gc.freeze()


def pytest_sessionstart(session):
    # pytest would take its own width from the COLUMNS that is meant for the commands under test.
    session.config.get_terminal_writer().fullwidth = 120


def isolate_environment():
    """No test may find real credentials, a metadata service or the CI system that runs it."""
    for name in list(os.environ):
        inherited = name.startswith(("AWS_", "GITHUB_", "GH_", "TF_", "FLEET_", "CHANGE_"))
        if inherited and name != "FLEET_CACHE_DIR":
            del os.environ[name]
    os.environ.update(
        AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull, AWS_SHARED_CREDENTIALS_FILE=os.devnull
    )
    # `fleet` keeps its SSH entries there.
    os.environ["XDG_STATE_HOME"] = tempfile.mkdtemp(prefix="fleet-state-")
    atexit.register(shutil.rmtree, os.environ["XDG_STATE_HOME"], ignore_errors=True)
    # So that a test finds a message on one line. tests/cli/test_width.py has the narrow output.
    os.environ["COLUMNS"] = "2000"
    # Or each of the many commands that tests start would compile the product again.
    os.environ.pop("PYTHONDONTWRITEBYTECODE", None)
    # A shell's background job ignores Ctrl-C, and would pass that on to the commands that tests interrupt.
    signal.signal(signal.SIGINT, signal.default_int_handler)


@pytest.fixture
def project(tmp_path, request):
    with Project(tmp_path) as made:
        yield made
    started_sandbox = (tmp_path / ".fleet/sandbox/server.log").exists()
    assert request.node.get_closest_marker("slow") or not started_sandbox, "Mark this test as slow."


@pytest.fixture(scope="module")
def shared_project(tmp_path_factory):
    with Project(tmp_path_factory.mktemp("fleet")) as made:
        yield made


@pytest.fixture(scope="session")
def minio(tmp_path_factory):
    from tests.cache_service.minio import running_minio

    with running_minio(tmp_path_factory.mktemp("minio")) as started:
        yield started
