"""Runs commands as a script would, and keeps each one's exit code and JSON keys.

record.py took the same tours with the latest release.
"""

import json

from provisioner.workers.inventory import groups
from tests.compat.release import LATEST
from tests.compat.surface import json_keys


class Tour:
    def __init__(self, project):
        self.project, self.seen = project, {}

    def run(self, line, label=None, **words):
        """`words` fill the line's {placeholders}, so that its label is the same in every run."""
        with self.project.start(*line.format(**words).split()) as running:
            stdout, stderr = running.communicate("")
        assert "Traceback" not in stderr, stderr
        is_json = "--format json" in line or line.endswith(("schema", "--policy"))
        self.seen[label or line] = {"exit": running.returncode}
        if is_json and line != "schema":
            self.seen[label or line]["keys"] = json_keys(json.loads(stdout))
        return json.loads(stdout) if is_json else stdout + stderr


def offline_tour(project):
    LATEST.lay_out(project)
    project.commit()
    tour, spec = Tour(project), project.file.read_text()
    (project.folder / "runs-on.yml").write_text(
        "runners: {gpu: {family: [g6.xlarge], image: ubuntu24-full-x64}}"
    )
    for line in (
        "explain --format json",
        "cost --sandbox --format json",
        "cost -f jenkins.yaml --sandbox --offline --format json",
        "jenkins config -f jenkins.yaml --sandbox --policy",
        "proof --format json",
        "render --out rendered",
        "import runs-on.yml --region us-west-2 --name imported --repo acme/torch",
        "import no-such-file.yml --region us-west-2",
        "init",
        "no-such-command",
    ):
        tour.run(line)
    changes = {"max: 3": "max: 5", "cuda: 12.8": "cuda: 12.6", "team: ci": "team: ml", "  lint:": "  new:"}
    for old, new in changes.items():
        spec = spec.replace(old, new)
    project.write(spec)
    tour.run("diff --base main --format json")
    project.write(spec.replace("gcc: 13", "gcc: 99"))
    tour.run("validate --format json")
    tour.run("diff --base main --format json", "diff of an invalid spec")
    return tour.seen


def account_tour(project):
    """On the fleet of fleet.yaml, applied in the sandbox. It ends with that fleet destroyed."""
    tour, s3 = Tour(project), project.client("s3")
    group = groups(project.client("autoscaling"), "released")["linux"]
    worker, reports = group.instances[0], LATEST.recorded("reports-linux.json")
    for name, body in {"status.json": reports["status-failed"], "log.txt": "a line\n"}.items():
        s3.put_object(**group.place("workers", worker, name), Body=body.encode())
    (project.folder / "plain.yaml").write_text(
        "{name: plain, region: us-east-1, pools: {cpu: {os: debian-12, instance: c5.large}}}"
    )
    for line in (
        "status --sandbox --format json",
        "status --sandbox --check",
        "usage --sandbox --format json",
        "logs {worker} --sandbox --format json",
        "roll lint --sandbox --yes --format json",
        "up linux --name debug --sandbox --yes --format json",
        "hosts --sandbox --format json",
        "extend debug --ttl 8h --sandbox",
        "down debug --sandbox --yes",
        "down debug --sandbox",
        "unlock none --sandbox --yes",
        "doctor -f plain.yaml --sandbox --format json",
    ):
        tour.run(line, worker=worker)
    for name, body in {
        "status.json": reports["status-ready"],
        "job.json": reports["job-busy"],
        "health.json": reports["health-good"],
    }.items():
        s3.put_object(**group.place("workers", worker, name), Body=body.encode())
    tour.run("hold {worker} --name held --sandbox --yes --format json", worker=worker)

    # An expired host and an opened port, so that the lists of actions and of drift have an item.
    ec2, host = project.client("ec2"), project.json("up", "linux", "--sandbox", "--yes")["id"]
    ec2.create_tags(Resources=[host], Tags=[{"Key": "fleet:expires", "Value": "2020-01-01T00:00:00+00:00"}])
    (firewall,) = project.template("linux")["SecurityGroupIds"]
    ec2.authorize_security_group_ingress(
        GroupId=firewall, IpProtocol="tcp", FromPort=22, ToPort=22, CidrIp="10.0.0.0/8"
    )
    tour.run("reconcile --sandbox --dry-run --format json")
    project.write(project.file.read_text().partition("  windows:")[0].replace("max: 3", "max: 5"))
    tour.run("plan --sandbox --check --format json")
    tour.run("destroy --sandbox --yes --format json")
    return tour.seen
