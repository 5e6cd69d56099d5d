"""What each released commit wrote, as record.py kept it."""

import io
import json
import shutil
import zipfile
from dataclasses import dataclass
from pathlib import Path

VARIABLES = "fleet.auto.tfvars.json"


@dataclass(frozen=True)
class Release:
    commit: str

    def __str__(self):
        return self.commit

    @property
    def folder(self):
        return Path(__file__).parent / self.commit

    def recorded(self, name):
        return json.loads((self.folder / name).read_text())

    def rendered_file(self, name):
        """A file as the release rendered it, from its saved plan."""
        with zipfile.ZipFile(self.folder / "reviewed.plan") as plan:
            return plan.read(f"files/{name}")

    def bundle(self, pool):
        return self.rendered_file(json.loads(self.rendered_file(VARIABLES))["pools"][pool]["bundle"]["file"])

    def lay_out(self, project):
        for name in ("fleet.yaml", "jenkins.yaml", "setup.sh"):
            shutil.copy(self.folder / name, project.folder)

    def apply_saved_plan(self, project):
        """Makes the fleet with the release's own modules. Only the sandbox's port is changed in the plan."""
        self.lay_out(project)
        with (
            zipfile.ZipFile(self.folder / "reviewed.plan") as old,
            zipfile.ZipFile(project.folder / "old.plan", "w") as new,
        ):
            manifest = json.loads(old.read("plan.json"))
            manifest["target"]["sandbox"] = project.sandbox_variables()["AWS_ENDPOINT_URL"]
            for name in old.namelist():
                new.writestr(name, json.dumps(manifest) if name == "plan.json" else old.read(name))
        project.run("apply", "--sandbox", "--yes", "--plan", "old.plan")


RELEASES = (Release("a995634"), Release("71ae757"))
OLDEST, LATEST = RELEASES[0], RELEASES[-1]


def unzipped(data):
    with zipfile.ZipFile(io.BytesIO(data)) as archive:
        return {name: archive.read(name) for name in archive.namelist()}
