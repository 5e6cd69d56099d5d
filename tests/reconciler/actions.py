"""The sandbox's GitHub API, with faults, rights and limits, and held to GitHub's OpenAPI description."""

import re
import secrets
import time
from collections import Counter
from functools import cache

from flask import abort, g, jsonify, redirect, request

from provisioner.ci.github.stand_in.api import RestApi
from provisioner.ci.sandbox_jobs import JobRequest
from tests.reconciler import openapi

TOKEN = "ghp_" + "t0ken" * 7
HOURLY_LIMIT = 5000
# An App's own pages and calls, which take no token, or its JWT.
_OF_AN_APP = re.compile(
    r"/(app|app-manifests|organizations|settings|apps)(/.*)?|.*/installation|/users/[^/]+"
)


@cache
def _examples():
    """GitHub's own, for the keys that the stand-in leaves out."""
    repository = openapi.example("full-repository-default-response") | {"language": None}
    # The example's own are not as GitHub describes them.
    for related in ("parent", "source", "template_repository"):
        repository.pop(related, None)
    return {
        "run": openapi.example("workflow-run"),
        "job": openapi.example("job"),
        "repository": repository,
        "tag": openapi.example("tag-items")[0],
        "listed repository": openapi.example("minimal-repository-items")[0],
        "group": openapi.example("runner-groups-org")["runner_groups"][0],
    }


def _over(example, fields):
    both = {key for key, value in fields.items() if isinstance(value, dict) and example.get(key)}
    return example | fields | {key: _over(example[key], fields[key]) for key in both}


class Actions(RestApi):
    def __init__(self, *repositories, checked=True):
        super().__init__(TOKEN, repositories)
        self.run_states = {}  # by run, where its jobs do not decide it
        self.reruns = []
        self.requests = []  # the time, method and path of each
        self.calls = Counter()  # by method and status
        self.remaining, self.reset = HOURLY_LIMIT, time.time() + 3600
        self.fault = None  # a status, and headers
        self.mismatches = []
        self.rights = {"actions", "runners"}  # the token's: to read the first, and to write the second
        self.public = set()
        self.renamed = {}  # an old name to the new
        self.group = {"visibility": "all", "allows_public_repositories": False}
        self.selected = []  # the repositories that may use the group, if its visibility is "selected"
        self.downloads = [
            {
                "os": system,
                "architecture": arch,
                "download_url": f"https://example.test/actions-runner-{system}-{arch}-2.337.0",
                "filename": f"actions-runner-{system}-{arch}-2.337.0",
                "sha256_checksum": "5a" * 32,
            }
            for system in ("osx", "linux", "win")
            for arch in ("arm64", "x64")
        ]
        self._checked, self._examples, app = checked, _examples(), self.app
        group = "/orgs/<org>/actions/runner-groups/<int:runner_group_id>"
        app.get(group)(lambda **_: openapi.example("runner-group-item") | self.group)
        app.get(f"{group}/repositories")(self._list_selected)
        app.post("/repos/<owner>/<repo>/actions/runs/<int:run_id>/rerun-failed-jobs")(self._rerun)
        app.post("/repos/<owner>/<repo>/actions/jobs/<int:job_id>/rerun")(self._rerun_job)
        for scope in ("/orgs/<org>", "/repos/<owner>/<repo>"):
            app.post(f"{scope}/actions/runners/registration-token")(self._make_registration_token)

    def queue(self, *labels, repository=None, **origin):
        """`origin` has more fields of a JobRequest: run, ref, is_fork and event."""
        return self.add_job(JobRequest(list(labels), "", repository or self.repositories[0], **origin))

    def _now(self):
        return "2026-01-01T00:00:00Z"

    def _whole(self, kind, fields):
        return _over(self._examples[kind], (self.group if kind == "group" else {}) | fields)

    def _repository(self, name):
        known = {"id": self.repositories.index(name) + 1} if name in self.repositories else {}
        return super()._repository(name) | known | {"private": name not in self.public}

    def _status_of(self, run, of_its_jobs):
        return self.run_states.get(run) or super()._status_of(run, of_its_jobs)

    def _admit(self):
        self.requests.append((time.time(), request.method, request.full_path))
        if self.fault:
            return jsonify(message="Not now"), *self.fault
        if "Authorization" not in request.headers and request.endpoint == "_show_repository":
            return None if request.path.removeprefix("/repos/") in self.public else abort(404)
        if _OF_AN_APP.fullmatch(request.path):
            return None
        if refusal := super()._admit():
            return refusal
        if not self.remaining:
            return jsonify(message="API rate limit exceeded"), 403
        name = g.scope.removeprefix("repos/")
        if name in self.renamed:
            moved = request.full_path.replace(name, self.renamed[name], 1)
            return redirect(moved, 301 if request.method == "GET" else 307)
        if g.scope.startswith("repos/") and name not in self.repositories:
            abort(404)
        is_denied = ("/actions/runs" in request.path and "actions" not in self.rights) or (
            request.method != "GET" and "runners" not in self.rights
        )
        if is_denied:
            return jsonify(message="Resource not accessible by personal access token"), 403
        return None

    def _finish(self, response):
        if self._checked and response.status_code < 300 and response.mimetype != "text/html":
            template = re.sub(r"<(?:int:)?(\w+)>", r"{\1}", request.url_rule.rule)
            sent = request.get_json(silent=True)
            try:
                openapi.check_exchange(
                    request.method,
                    template,
                    request.args,
                    sent,
                    response.status_code,
                    response.get_json(silent=True),
                )
            except Exception as error:
                self.mismatches.append(f"{request.method} {template}: {str(error)[:400]}")
        response = super()._finish(response)
        self.calls[request.method, response.status_code] += 1
        self.remaining = max(0, self.remaining - (response.status_code != 304))
        limits = {"Limit": HOURLY_LIMIT, "Remaining": self.remaining, "Reset": int(self.reset)}
        response.headers.update({f"X-RateLimit-{name}": str(value) for name, value in limits.items()})
        return response

    def _list_selected(self, **_):
        return self._paged(
            "repositories",
            self.selected,
            lambda name: self._whole("listed repository", self._repository(name)),
        )

    def _make_registration_token(self, **_):
        return {"token": secrets.token_hex(14), "expires_at": "2026-01-01T01:00:00Z"}, 201

    def _rerun_job(self, owner, repo, job_id):
        return self._rerun(owner, repo, self.jobs[job_id]["run_id"], job_id)

    def _rerun(self, owner, repo, run_id, only=None):
        run = self._show_run(owner, repo, run_id)
        if run["status"] != "completed":
            return {"message": "This workflow is already running"}, 403
        self.reruns.append(run_id)
        for job in list(self.jobs.values()):
            if job["run_id"] == run_id and job["conclusion"] == "failure" and only in (None, job["id"]):
                del self.jobs[job["id"]]
                again = self.queue(*job["labels"], repository=job["repository"], run=run_id)
                self.jobs[again]["run_attempt"] = run["run_attempt"] + 1
        return {}, 201
