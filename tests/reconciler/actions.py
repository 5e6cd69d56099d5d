"""A stand-in for GitHub Actions. Every exchange is checked against GitHub's OpenAPI description."""

import itertools
import re
import secrets
import time
from collections import Counter
from urllib.parse import urlencode

from flask import Flask, abort, g, jsonify, redirect, request

from tests.reconciler import openapi

TOKEN = "ghp_" + "t0ken" * 7
HOURLY_LIMIT = 5000
# An App's own pages and calls, which take no token, or its JWT.
_OF_AN_APP = re.compile(r"/(app|app-manifests|organizations|settings|apps)(/.*)?|.*/installation")


def _org_of(job):
    return f"orgs/{job['repository'].partition('/')[0]}".lower()


class Actions:
    def __init__(self, *repositories, checked=True):
        self.repositories = repositories
        self.tokens = {TOKEN}
        self.jobs = {}
        self.run_states = {}  # by run, where its jobs do not decide it
        self.reruns = []
        self.requests = []  # the time, method and path of each
        self.runners = {}
        self.configurations = {}  # to the runner's id
        self.calls = Counter()  # by method and status
        self.remaining, self.reset = HOURLY_LIMIT, time.time() + 3600
        self.fault = None  # a status, and headers
        self.mismatches = []
        self.rights = {"actions", "runners"}  # the token's: to read the first, and to write the second
        self.public = set()
        self.renamed = {}  # an old name to the new
        self.group = {"visibility": "all", "allows_public_repositories": False}
        self.selected = []  # the repositories that may use the group, if its visibility is "selected"
        self._checked, self._ids = checked, itertools.count(1)
        self._run = openapi.example("workflow-run")
        self._job = openapi.example("job") | {"created_at": "2026-01-01T00:00:00Z"}
        self.app = app = Flask(__name__)
        app.before_request(self._admit)
        app.after_request(self._finish)
        app.get("/orgs/<org>/repos")(self._list_repositories)
        app.get("/repos/<owner>/<repo>")(self._show_repository)
        group = "/orgs/<org>/actions/runner-groups/<int:runner_group_id>"
        app.get(group)(lambda **_: openapi.example("runner-group-item") | self.group)
        app.get(f"{group}/repositories")(self._list_selected)
        app.get("/repos/<owner>/<repo>/actions/runs")(self._list_runs)
        app.get("/repos/<owner>/<repo>/actions/runs/<int:run_id>/jobs")(self._list_jobs)
        app.get("/repos/<owner>/<repo>/actions/runs/<int:run_id>")(self._show_run)
        app.post("/repos/<owner>/<repo>/actions/runs/<int:run_id>/rerun-failed-jobs")(self._rerun)
        app.post("/repos/<owner>/<repo>/actions/jobs/<int:job_id>/rerun")(self._rerun_job)
        for scope in ("/orgs/<org>", "/repos/<owner>/<repo>"):
            app.get(f"{scope}/actions/runners")(self._list_runners)
            app.get(f"{scope}/actions/runners/downloads")(self._list_downloads)
            app.post(f"{scope}/actions/runners/generate-jitconfig")(self._register)
            app.post(f"{scope}/actions/runners/registration-token")(self._make_registration_token)
            app.delete(f"{scope}/actions/runners/<int:runner_id>")(self._remove)

    def queue(self, *labels, repository=None, run=None):
        id = next(self._ids)
        place = {"repository": repository or self.repositories[0], "run_id": run or id, "run_attempt": 1}
        unstarted = {"status": "queued", "conclusion": None, "runner_id": None, "runner_name": None}
        url = f"https://github.test/{place['repository']}/actions/runs/{place['run_id']}/job/{id}"
        self.jobs[id] = {"id": id, "labels": list(labels), "html_url": url, **place, **unstarted}
        return id

    def event(self, id):
        """The payload of the workflow_job event that tells of the job as it is now."""
        job = self._job | self.jobs[id]
        repository = {"full_name": job.pop("repository")}
        return {"action": job["status"], "workflow_job": job, "repository": repository}

    def take(self, configuration):
        """What a runner with this configuration does: it gets the oldest job that it matches, once."""
        runner = self.runners[self.configurations.pop(configuration)]
        offered = {label["name"].lower() for label in runner["labels"]}
        job = next(
            job
            for job in self.jobs.values()
            if job["status"] == "queued"
            and {label.lower() for label in job["labels"]} <= offered
            and runner["scope"].lower() in (f"repos/{job['repository']}".lower(), _org_of(job))
        )
        job.update(status="in_progress", runner_id=runner["id"], runner_name=runner["name"])
        return job["id"]

    def finish(self, id, conclusion="success"):
        self.jobs[id].update(status="completed", conclusion=conclusion)
        del self.runners[self.jobs[id]["runner_id"]]

    def add_runner(self, scope, name, labels=("self-hosted",)):
        id = next(self._ids)
        named = [{"name": label, "type": "custom"} for label in labels]
        runner = {
            "id": id,
            "name": name,
            "os": "unknown",
            "status": "offline",
            "busy": False,
            "labels": named,
        }
        self.runners[id] = runner | {"scope": scope}
        return runner

    def _admit(self):
        self.requests.append((time.time(), request.method, request.full_path))
        if self.fault:
            return jsonify(message="Not now"), *self.fault
        if "Authorization" not in request.headers and request.endpoint == "_show_repository":
            return None if request.path.removeprefix("/repos/") in self.public else abort(404)
        if _OF_AN_APP.fullmatch(request.path):
            return None
        if request.headers.get("Authorization", "").removeprefix("Bearer ") not in self.tokens:
            return jsonify(message="Bad credentials"), 401
        if not self.remaining:
            return jsonify(message="API rate limit exceeded"), 403
        g.scope = request.path[1:].partition("/actions")[0]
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
        if request.method == "GET" and response.status_code == 200:
            response.add_etag(weak=True)
            response.make_conditional(request)
        self.calls[request.method, response.status_code] += 1
        self.remaining = max(0, self.remaining - (response.status_code != 304))
        limits = {"Limit": HOURLY_LIMIT, "Remaining": self.remaining, "Reset": int(self.reset)}
        response.headers.update({f"X-RateLimit-{name}": str(value) for name, value in limits.items()})
        return response

    def _paged(self, key, items, whole=lambda item: item):
        size, page = min(100, request.args.get("per_page", 30, int)), request.args.get("page", 1, int)
        shown = [whole(item) for item in items[(page - 1) * size : page * size]]
        response = jsonify({"total_count": len(items), key: shown} if key else shown)
        if page * size < len(items):
            # As GitHub's own, under the repository's number.
            query = urlencode(request.args.to_dict() | {"page": page + 1})
            response.headers["Link"] = f'<{request.host_url}repositories/1/elsewhere?{query}>; rel="next"'
        return response

    def _list_repositories(self, org):
        (known, *_) = openapi.example("minimal-repository-items")
        return self._paged(None, self.repositories, lambda name: known | self._identity(name))

    def _list_selected(self, **_):
        (known, *_) = openapi.example("minimal-repository-items")
        return self._paged("repositories", self.selected, lambda name: known | self._identity(name))

    def _show_repository(self, owner, repo):
        known = openapi.example("full-repository-default-response") | {"language": None}
        # The example's own are not as GitHub describes them.
        for related in ("parent", "source", "template_repository"):
            known.pop(related, None)
        return known | self._identity(f"{owner}/{repo}")

    def _identity(self, name):
        return {
            "full_name": name,
            "id": self.repositories.index(name) + 1,
            "private": name not in self.public,
        }

    def _make_registration_token(self, **_):
        return {"token": secrets.token_hex(14), "expires_at": "2026-01-01T01:00:00Z"}, 201

    def _runs(self, repository):
        """Newest first. As at GitHub, `updated_at` does not follow every job: here it follows those that end."""
        jobs_by_run = {}
        for job in list(self.jobs.values()):
            if job["repository"] == repository:
                jobs_by_run.setdefault(job["run_id"], []).append(job)
        runs = {}
        for id, jobs in reversed(jobs_by_run.items()):
            states = [job["status"] for job in jobs]
            status = self.run_states.get(id) or (states[0] if len(set(states)) == 1 else "in_progress")
            has_failed = any(job["conclusion"] == "failure" for job in jobs)
            runs[id] = {
                "id": id,
                "status": status,
                "conclusion": ("failure" if has_failed else "success") if status == "completed" else None,
                "run_attempt": max(job["run_attempt"] for job in jobs),
                "updated_at": time.strftime("%FT%TZ", time.gmtime(states.count("completed"))),
            }
        return runs

    def _list_runs(self, owner, repo):
        runs = self._runs(f"{owner}/{repo}").values()
        runs = [run for run in runs if request.args.get("status") in (None, run["status"])]
        return self._paged("workflow_runs", runs[:1000], lambda run: self._run | run)

    def _show_run(self, owner, repo, run_id):
        return self._run | (self._runs(f"{owner}/{repo}").get(run_id) or abort(404))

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

    def _list_jobs(self, owner, repo, run_id):
        jobs = [job for job in list(self.jobs.values()) if job["run_id"] == run_id]
        return self._paged("jobs", jobs, lambda job: self._job | job)

    def _list_runners(self, **_):
        return self._paged(
            "runners", [each for each in list(self.runners.values()) if each["scope"] == g.scope]
        )

    def _list_downloads(self, **_):
        return [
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

    def _register(self, **_):
        name = request.json["name"]
        if len(name) > 64 or any(runner["name"] == name for runner in self.runners.values()):
            return {"message": "A runner of that name cannot be added"}, 409
        runner, configuration = self.add_runner(g.scope, name, request.json["labels"]), secrets.token_hex(20)
        self.configurations[configuration] = runner["id"]
        return {"runner": runner, "encoded_jit_config": configuration}, 201

    def _remove(self, runner_id, **_):
        if runner_id not in self.runners:
            abort(404)
        if self.runners[runner_id]["busy"]:
            return {"message": "The runner is still running a job"}, 422
        del self.runners[runner_id]
        return "", 204
