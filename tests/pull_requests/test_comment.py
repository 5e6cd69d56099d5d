import json

import flask
import pytest

from provisioner.errors import FleetError
from provisioner.github_api import GitHubClient
from provisioner.pull_requests.comment import PullRequest, find_pull_request, publish
from tests.pull_requests.gitea import gitea
from tests.support import serving, spec_of

GPU = {"os": "ubuntu-24.04", "instance": "g5.xlarge", "cuda": "12.6"}
MARK = "<!-- fleet:0 -->"


@pytest.mark.slow
def test_gitea_keeps_one_updated_comment(project, tmp_path_factory):
    scratch = tmp_path_factory.mktemp("server")
    project.commit(spec_of({"gpu": GPU}))
    with gitea(scratch / "gitea") as (url, tokens):
        project.env = {
            "GITHUB_API_URL": url,
            "GITHUB_TOKEN": tokens["bot"],
            "GITHUB_REPOSITORY": "bot/ci",
            "GITHUB_REF": "refs/pull/1/merge",
            "GITHUB_STEP_SUMMARY": str(scratch / "summary.md"),
        }
        other, route = GitHubClient(url, tokens["other"]), "/repos/bot/ci/issues/1/comments"

        def post(pool, *flags, expect=0):
            project.write(spec_of({"gpu": pool}))
            project.run("diff", "--base", "main", "--comment", *flags, expect=expect)
            return [(comment["user"]["login"], comment["body"]) for comment in other.items(route)]

        assert post(GPU, "--quiet") == []
        ((_, first),) = post(GPU | {"cuda": "12.8"})
        assert "12.6.3 → 12.8.1" in first
        (ours,) = other.items(route)

        # Someone else's copy, marker and all, comes before ours.
        GitHubClient(url, tokens["bot"]).call("DELETE", f"/repos/bot/ci/issues/comments/{ours['id']}")
        other.call("POST", route, {"body": first})
        post(GPU | {"cuda": "12.8"})
        copy, (author, second) = post(GPU | {"cuda": "12.9"})
        assert (copy, author) == (("other", first), "bot")
        assert "12.6.3 → 12.9.1" in second

        (scratch / "none").mkdir()
        for _ in range(2):
            project.run("proof", "--base", "main", "--results", scratch / "none", "--comment")
        _, with_builds = (comment["body"] for comment in other.items(route))
        assert with_builds.startswith(second)
        assert with_builds.count("1 pool did not finish") == 1

        _, (_, failed) = post(GPU | {"cuda": "12.7"}, expect=1)
        assert "the diff failed" in failed
        assert "cuda-unknown" in failed
    assert "12.6.3 → 12.9.1" in (scratch / "summary.md").read_text()


@pytest.fixture
def github():
    """What Gitea does not do: page comments, limit the rate, and serve an app's token."""
    app = flask.Flask(__name__)
    app.refusals, app.writes = [], []
    people = [{"id": n, "body": MARK, "user": {"login": "someone", "type": "User"}} for n in range(150)]
    comments = [
        *people,
        {"id": 777, "body": f"{MARK}\nold", "user": {"login": "actions[bot]", "type": "Bot"}},
    ]

    @app.get("/user")
    def user():
        return {"message": "Resource not accessible by integration"}, 403

    @app.get("/repos/o/r/issues/1/comments")
    def listing():
        if flask.request.args.get("page") == "2":
            return comments[100:]
        return comments[:100], {"Link": '<http://127.0.0.1:1/elsewhere?per_page=100&page=2>; rel="next"'}

    @app.route("/repos/o/r/issues/<path:rest>", methods=["PATCH", "POST"])
    def write(rest):
        if app.refusals:
            return app.refusals.pop(0)
        app.writes.append((flask.request.method, rest))
        return {"html_url": "there"}

    with serving(app) as app.url:
        yield app


def test_paging_rate_limits_and_faults(github):
    github.refusals += [
        ({}, 403, {"Retry-After": "7"}),
        ({"message": "secondary rate limit"}, 403),
        ({}, 502),
    ]
    waits = []
    publish(PullRequest(GitHubClient(github.url, "t", sleep=waits.append), "o/r", 1), MARK, "new")
    assert (github.writes, waits) == ([("PATCH", "comments/777")], [7, 60, 4])


@pytest.mark.parametrize(
    ("refusal", "code", "words"),
    [
        (({"message": "Resource not accessible by integration"}, 403), 0, "may not comment"),
        (({}, 403, {"X-RateLimit-Remaining": "0", "X-RateLimit-Reset": "99999999999"}), 1, "Try again later"),
        (({"message": "Bad credentials"}, 401), 1, "Check the token"),
    ],
)
def test_a_refused_comment_still_shows_the_report(project, github, refusal, code, words):
    github.refusals.append(refusal)
    project.commit(spec_of({"gpu": GPU}))
    flags = ["--repo", "o/r", "--pr", "1", "--api-url", github.url, "--token", "hush"]
    done = project.run("diff", "--base", "main", "--comment", *flags, expect=code)
    assert "No changes" in done.stdout
    assert words in done.stderr
    assert "hush" not in done.stderr


def test_the_pull_request_is_found_from_each_ci_system(tmp_path):
    def found(**variables):
        pull = find_pull_request({"GH_TOKEN": "t", **variables}, None, None, None, None)
        return pull and (pull.repository, pull.number)

    (tmp_path / "event").write_text(json.dumps({"pull_request": {"number": 5}}))
    assert found(GITHUB_REPOSITORY="o/r", GITHUB_EVENT_PATH=str(tmp_path / "event")) == ("o/r", 5)
    assert found(CHANGE_URL="https://github.com/o/r/pull/6", CHANGE_ID="6") == ("o/r", 6)
    assert found(GITHUB_REPOSITORY="o/r", GITHUB_EVENT_NAME="push") is None
    with pytest.raises(FleetError, match="API address"):
        found(CHANGE_URL="https://git.example.com/o/r/pulls/6", CHANGE_ID="6")
    with pytest.raises(FleetError, match="which pull request"):
        found()
