import pytest
from werkzeug.utils import redirect
from werkzeug.wrappers import Response

from provisioner.ci.jenkins.api import JenkinsClient, connect
from provisioner.ci.scheduler import Node
from provisioner.errors import FleetError
from tests.ci.jenkins.controller import TOKEN, USER, Agent, Controller
from tests.ci.jenkins.specs import resolved
from tests.support import serving

A, B, C, D = (f"i-0123456789abcdef{n}" for n in range(4))


@pytest.fixture
def controller():
    made = Controller()
    with serving(made) as made.url:
        yield made


@pytest.fixture
def jenkins(controller):
    return JenkinsClient(controller.url, USER, TOKEN)


def test_nodes_are_known_by_instance(controller, jenkins):
    controller.agents = {A: Agent(B), B: Agent(builds=1), C: Agent(flyweights=1), D: Agent(connected=False)}
    assert jenkins.nodes() == {
        A: Node(idle=True, offline=False, held=False),
        B: Node(idle=False, offline=False, held=False),
        C: Node(idle=False, offline=False, held=False),
        D: Node(idle=True, offline=True, held=False),
    }


def test_holding_twice_leaves_the_node_held_and_its_build_running(controller, jenkins):
    controller.agents = {A: Agent(builds=1)}
    for instance in (A, A, B):
        jenkins.hold(instance, "stale & old")
    assert jenkins.nodes() == {A: Node(idle=False, offline=True, held=True)}
    assert controller.agents[A].held == "stale & old"


def test_each_waiting_job_counts_for_one_pool(controller, jenkins):
    pools = {"linux": ["gpu"], "windows": ["gpu", "msvc"], "cpu": []}
    assert jenkins.queued(pools) == {"linux": 0, "windows": 0, "cpu": 0}
    assert len(controller.requests) == 1
    controller.queue = ["gpu", "linux", "windows", "mac"]
    assert jenkins.queued(pools) == {"linux": 2, "windows": 1, "cpu": 0}
    controller.agents = {A: Agent(builds=1)}
    controller.queue += ["gpu&&msvc", "gpu&&msvc", "gpu&&mac"]
    assert jenkins.queued(pools) == {"linux": 2, "windows": 3, "cpu": 0}


@pytest.mark.parametrize("token", ["", "wrong\nsecret"])
def test_a_refused_login_names_the_variables_and_not_the_token(controller, token):
    with pytest.raises(FleetError, match=r"answered 40[13]") as raised:
        JenkinsClient(controller.url, USER, token).nodes()
    assert "JENKINS_TOKEN" in raised.value.hint
    assert "secret" not in raised.value.message + raised.value.hint


def test_a_redirect_is_neither_followed_nor_taken_for_success(controller):
    with serving(redirect(f"{controller.url}/login")) as url, pytest.raises(FleetError, match="answered 302"):
        JenkinsClient(url, USER, TOKEN).hold(A, "stale")
    assert controller.requests == []


@pytest.mark.parametrize(
    ("answer", "message"),
    [
        (Response("<html>"), "does not answer as Jenkins"),
        (Response("[]"), "does not answer as Jenkins"),
        (Response(status=503), "answered 503"),
        (lambda _, start: start("200 OK", [("Content-Length", "9")]) and [b"{"], "gave no answer"),
    ],
)
def test_other_answers_are_explained(answer, message):
    with serving(answer) as url, pytest.raises(FleetError, match=message):
        JenkinsClient(url).nodes()


def test_the_address_comes_from_the_spec_or_for_the_managed_controller_from_the_environment(
    controller, monkeypatch
):
    for name, value in controller.env.items():
        monkeypatch.setenv(name, value)
    monkeypatch.delenv("JENKINS_URL", raising=False)
    managed = resolved(controller=True).spec
    assert connect(managed) is None
    assert connect(resolved(url=controller.url).spec).nodes() == {}
    monkeypatch.setenv("JENKINS_URL", controller.url + "/")
    assert connect(resolved().spec) is None
    assert connect(managed).nodes() == {}
    monkeypatch.setenv("JENKINS_URL", controller.url.replace("//", "//me:secret@"))
    with pytest.raises(FleetError, match=r"^JENKINS_URL is not a base URL\.$"):
        connect(managed)
