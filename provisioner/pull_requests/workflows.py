"""GitHub workflows that review, apply and watch a fleet."""

import json
import re
import shlex
from collections.abc import Iterable
from importlib import metadata, resources
from pathlib import Path

from provisioner.errors import FleetError
from provisioner.pull_requests import repository, wheel
from provisioner.pull_requests.wheel import DISTRIBUTION
from provisioner.spec.machine import SSM_PREFIX
from provisioner.spec.models import Pool, Spec


def own_requirement() -> str | None:
    """The https address that this release was installed from, if any. It may need a password."""
    origin = json.loads(metadata.distribution(DISTRIBUTION).read_text("direct_url.json") or "{}")
    # A query may be a signature or a token.
    if not re.fullmatch(r"https://[^@/]+/[^?]*", url := origin.get("url", "")):
        return None
    vcs, folder = origin.get("vcs_info"), origin.get("subdirectory")
    address = f"{vcs['vcs']}+{url}@{vcs['commit_id']}" if vcs else url
    return f"{DISTRIBUTION} @ {address}{f'#subdirectory={folder}' if folder else ''}"


def workflow_files(file: Path, spec: Spec, requirement: str | None, terraform: str) -> dict[Path, str]:
    """The workflows and their action, by path. With no `requirement`, they install the wheel beside it."""
    root = repository.root_of(file)
    values = {
        "SPEC": file.resolve().relative_to(root).as_posix(),
        # GitHub reads it as a pattern. git allows no other of its special characters in a name.
        "BRANCH": re.sub(r"[+!]", r"\\\g<0>", repository.default_branch(root)),
        "REGION": spec.region,
        "TERRAFORM": terraform,
    }
    if "${{" in values["SPEC"]:
        raise FleetError("GitHub would read the spec's path as an expression.", "Rename the spec.")

    def filled(template: str) -> str:
        text = resources.files(__package__).joinpath("templates", template).read_text("utf-8")
        # Not as ASCII: YAML does not join the surrogate pairs that JSON would write.
        return re.sub(r'"@(\w+)@"', lambda token: json.dumps(values[token[1]], ensure_ascii=False), text)

    folder, names = root / ".github" / "workflows", ("review", "apply", "drift")
    return {
        **{folder / f"{file.stem}-{name}.yml": filled(f"{name}.yml") for name in names},
        root / wheel.ACTION / "action.yml": filled("setup-action.yml"),
        root / wheel.REQUIREMENTS: f"{requirement or wheel.packed_requirement()}\n",
    }


def spec_named_in(workflow: str) -> str | None:
    """The path of the spec that a generated workflow works on."""
    line = re.search(r'^  SPEC: (".*")$', workflow, re.MULTILINE)
    try:
        return str(json.loads(line[1])) if line else None
    except ValueError:
        return None


def role_commands(file: Path, spec: Spec, pools: Iterable[Pool]) -> list[str]:
    """The shell commands that create the workflows' roles and tell the repository of them."""
    name = repository.github_name(repository.root_of(file)) or "OWNER/NAME"
    images = {pool.image_source or "" for pool in pools}
    lists = {
        "state_buckets": [spec.state.bucket] if spec.state else [],
        "image_parameters": sorted(
            each.removeprefix(SSM_PREFIX) for each in images if each.startswith(SSM_PREFIX)
        ),
    }
    flags = [word for key, items in lists.items() if items for word in ("-var", f"{key}={json.dumps(items)}")]
    return [
        shlex.join(["fleet", "render", "-f", str(file), "--out", "out"]),
        f"AWS_REGION={spec.region} {shlex.join(['bash', 'out/github-oidc/setup.sh', name, *flags])}",
    ]
