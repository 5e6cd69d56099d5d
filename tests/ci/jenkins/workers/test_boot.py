"""The controller's real user data and settings, under cloud-init and systemd in a throwaway root.

It needs root, so only naming this folder runs it. apt, Java, Jenkins and Parameter Store are stand-ins.
The tests run in this order.
"""

import base64
import hashlib
import importlib
import io
import json
import shutil
import tempfile
import zipfile
from functools import partial
from pathlib import Path

import pytest

from tests.ci.jenkins.specs import POOLS, jenkins_spec
from tests.support import tags_of
from tests.workers.linux.aws import CREDENTIALS, S3, Instance, Metadata
from tests.workers.linux.image import install_host_tools
from tests.workers.linux.mirror import Mirror
from tests.workers.linux.network import Handler, Network
from tests.workers.linux.worker import METADATA_PORT, MIRROR_PORT, MIRROR_URL, S3_PORT, Worker

SETTINGS = "bundles/jenkins/settings.json"
KEY = "the private half"
PARAMETERS = {}


def war(version):
    archive = io.BytesIO()
    with zipfile.ZipFile(archive, "w") as made:
        made.writestr("META-INF/MANIFEST.MF", f"Jenkins-Version: {version}\r\n")
    return archive.getvalue()


FILES = {"/war": war("2.580.1"), "/plugin_manager": b"jar"}


class Outside(Handler):
    """The downloads, and Parameter Store."""

    def do_GET(self):
        self.reply(200, FILES[self.path])

    def do_POST(self):
        asked = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
        if asked["Name"] in PARAMETERS and asked["WithDecryption"]:
            self.reply(200, json.dumps({"Parameter": {"Value": PARAMETERS[asked["Name"]]}}).encode())
        else:
            self.reply(400, b'{"__type": "ParameterNotFound"}')


@pytest.fixture(scope="module")
def fleet(shared_project):
    install_host_tools()
    shared_project.write(jenkins_spec({"linux": POOLS["linux"]}, controller=True))
    shared_project.run("apply", "--yes", "--sandbox")
    pins = {
        path[1:]: {"url": MIRROR_URL + path, "sha256": hashlib.sha256(data).hexdigest(), "version": "2.580.1"}
        for path, data in FILES.items()
    }
    change_settings(shared_project, **pins)
    return shared_project


def change_settings(fleet, **changes):
    settings = json.loads(fleet.objects(fleet.bucket(), SETTINGS)[SETTINGS]) | changes
    fleet.client("s3").put_object(Bucket=fleet.bucket(), Key=SETTINGS, Body=json.dumps(settings))


def applied_instance(fleet):
    ec2 = fleet.client("ec2")
    found = ec2.describe_instances(Filters=[{"Name": "tag:fleet:role", "Values": ["jenkins"]}])
    described = found["Reservations"][0]["Instances"][0]
    given = ec2.describe_instance_attribute(InstanceId=described["InstanceId"], Attribute="userData")
    policy = fleet.client("iam").get_role_policy(RoleName=tags_of(described)["Name"], PolicyName="boot")
    user_data = base64.b64decode(given["UserData"]["Value"]).decode()
    return Instance(described["InstanceId"], user_data, "", policy["PolicyDocument"], fleet.sandbox.url)


def install_stand_ins(machine):
    machine.write("/usr/local/bin/java", Path(__file__).with_name("java.py").read_text(), mode=0o755)
    machine.write("/usr/local/bin/apt-get", "#!/bin/sh\n", mode=0o755)
    for name in ("boto3", "botocore", "dateutil", "jmespath", "s3transfer", "urllib3"):
        folder = Path(importlib.import_module(name).__file__).parent
        shutil.copytree(folder, machine.path(f"/opt/python/{name}"))
    environment = {
        "PYTHONPATH": "/opt/python",
        "AWS_EC2_METADATA_DISABLED": "true",
        "AWS_ENDPOINT_URL_S3": f"http://127.0.0.1:{S3_PORT}",
        "AWS_ENDPOINT_URL_SSM": MIRROR_URL,
        "AWS_ACCESS_KEY_ID": CREDENTIALS.access_key,
        "AWS_SECRET_ACCESS_KEY": CREDENTIALS.secret_key,
        "AWS_SESSION_TOKEN": CREDENTIALS.token,
    }
    lines = "".join(f"Environment={name}={value}\n" for name, value in environment.items())
    for unit in ("jenkins", "jenkins-reload"):
        machine.write(f"/etc/systemd/system/{unit}.service.d/tests.conf", f"[Service]\nRestartSec=1\n{lines}")


@pytest.fixture(scope="module")
def machine(fleet):
    instance = applied_instance(fleet)
    with tempfile.TemporaryDirectory(prefix="fleet-") as folder:
        made = Worker(None, Path(folder), instance, Mirror(Path(folder, "mirror")))
        try:
            made.network.close()
            aws = {METADATA_PORT: partial(Metadata, instance), S3_PORT: partial(S3, instance)}
            made.network = Network({**aws, MIRROR_PORT: Outside})
            install_stand_ins(made)
            made.boot()
            yield made
        finally:
            made.remove()


def events(machine, kind):
    log = machine.path("/var/tmp/java.log")
    lines = log.read_text().split("\n")[:-1] if log.exists() else []
    return [event for event in map(json.loads, lines) if kind in event]


def journal(machine):
    return machine.run("journalctl --no-pager -u jenkins -u jenkins-reload")


def test_it_waits_for_the_key_and_then_starts(machine):
    machine.wait_for(lambda: "Main process exited" in journal(machine))
    assert "cannot be read from the parameter /fleet/test/jenkins-key" in journal(machine)
    PARAMETERS["/fleet/test/jenkins-key"] = KEY
    (started,) = machine.wait_for(lambda: events(machine, "loaded"))
    assert started["uid"] == 2000
    assert "--httpListenAddress=127.0.0.1" in started["arguments"]
    assert "labelString: linux gpu" in started["loaded"]
    (plugins,) = events(machine, "installed")
    assert any(each.startswith("ec2-fleet:") for each in plugins["installed"])


def test_secrets_are_in_the_files_that_jenkins_is_told_of_and_in_no_log(machine):
    password = machine.run("cat /var/lib/jenkins/admin-password").strip()
    assert len(password) >= 32
    assert "readFile:/var/lib/jenkins/admin-password" in events(machine, "loaded")[0]["loaded"]
    assert machine.run("cat /run/jenkins/ssh-key /run/jenkins/credentials-id") == f"{KEY}\nfleet-ssh"
    assert machine.run("stat -c %a /run/jenkins /var/lib/jenkins").split() == ["700", "700"]
    logs = machine.run("journalctl --no-pager; cat /var/log/cloud-init*")
    assert password not in logs
    assert KEY not in logs


def test_new_settings_are_loaded_with_no_restart_and_refused_ones_are_reported(fleet, machine):
    assert machine.succeeds("systemctl is-active jenkins-reload.timer")
    change_settings(fleet, configuration="unsound")
    machine.wait_for(lambda: not machine.succeeds("systemctl start jenkins-reload"))
    machine.wait_for(lambda: "Jenkins refused the configuration" in journal(machine))
    change_settings(fleet, configuration="one more pool")
    machine.wait_for(lambda: machine.succeeds("systemctl start jenkins-reload"))
    machine.run("systemctl start jenkins-reload")
    first, second = events(machine, "loaded")
    assert (second["loaded"], second["pid"]) == ("one more pool", first["pid"])


def test_a_restart_keeps_the_password_the_plugins_and_a_newer_jenkins(machine):
    password, newer = machine.run("cat /var/lib/jenkins/admin-password"), war("2.1000.1")
    machine.path("/var/lib/jenkins/jenkins.war").write_bytes(newer)
    machine.run("systemctl restart jenkins")
    machine.wait_for(lambda: len(events(machine, "arguments")) == 2)
    assert machine.run("cat /var/lib/jenkins/admin-password") == password
    assert machine.path("/var/lib/jenkins/jenkins.war").read_bytes() == newer
    assert len(events(machine, "installed")) == 1


def test_a_download_with_another_checksum_is_not_run(fleet, machine):
    change_settings(fleet, war={"url": f"{MIRROR_URL}/war", "sha256": "0" * 64, "version": "3.0"})
    machine.run("systemctl restart jenkins")
    machine.wait_for(lambda: "does not have the pinned SHA-256" in journal(machine))
    assert len(events(machine, "arguments")) == 2
