"""The pinned Terraform and AWS provider that the sandbox runs, cut off from everything but the emulator."""

import json
import os
import subprocess
import sys
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path

from filelock import FileLock

from provisioner.aws.account import SANDBOX_KEY
from provisioner.errors import FleetError
from provisioner.sandbox import conda
from provisioner.terraform.engine import GO_SETTINGS, Engine

TERRAFORM_VERSION = "1.15.5"
PROVIDER_VERSION = "6.46.0"


def client_variables(url: str, region: str) -> dict[str, str]:
    """The environment variables that point any AWS client at the sandbox."""
    return {
        "AWS_ENDPOINT_URL": url,
        "AWS_ACCESS_KEY_ID": SANDBOX_KEY,
        "AWS_SECRET_ACCESS_KEY": SANDBOX_KEY,
        "AWS_REGION": region,
        "AWS_DEFAULT_REGION": region,
        "AWS_EC2_METADATA_DISABLED": "true",
    }


def terraform_variables(folder: Path, url: str) -> dict[str, str]:
    """The further variables that Terraform needs. Also writes the CLI configuration for the pinned provider."""
    mirror = provider_mirror()
    provider = next(mirror.glob("*/*/*/*/*/terraform-provider-aws*"))
    configuration = folder / "terraformrc"
    write_configuration(
        configuration, _launcher_mirror(provider.relative_to(mirror)) if os.name == "posix" else mirror
    )
    return {
        "TF_CLI_CONFIG_FILE": str(configuration),
        "FLEET_SANDBOX_PROVIDER": str(provider),
        # S3 Control is called at ACCOUNT.HOST, which only a proxy reaches. That also stops all other traffic.
        "AWS_ENDPOINT_URL_S3_CONTROL": "http://s3-control.localhost",
        "HTTP_PROXY": url,
        "HTTPS_PROXY": url,
    }


def write_configuration(file: Path, mirror: Path) -> None:
    # Terraform links to an unpacked mirror, and the provider is too large to copy for each folder.
    path = json.dumps(mirror.as_posix(), ensure_ascii=False)
    file.write_text(
        f"provider_installation {{\n  filesystem_mirror {{\n    path = {path}\n  }}\n}}\n", "utf-8"
    )


def _launcher_mirror(provider: Path) -> Path:
    """Creates a mirror that holds a tiny launcher script in the provider's place.

    Every Terraform command hashes its provider. This one is 1.3 GB, and was verified when it was downloaded.
    """
    mirror = conda.cache_folder() / "tools" / "launcher"
    launcher = mirror / provider
    launcher.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(f"{mirror}.lock"):
        if not os.access(launcher, os.X_OK):
            launcher.write_text('#!/bin/sh\nexec "$FLEET_SANDBOX_PROVIDER" "$@"\n')
            launcher.chmod(0o755)
    return mirror


def terraform_program() -> Path:
    prefix = conda.install(f"terraform={TERRAFORM_VERSION}")
    return next(
        path
        for path in prefix.rglob("terraform*")
        if path.name in ("terraform", "terraform.exe") and path.is_file()
    )


def provider_mirror() -> Path:
    try:
        return conda.install(f"terraform-provider-aws={PROVIDER_VERSION}") / "plugins"
    except conda.NoBuildError:
        return _from_registry()


def sandbox_engine(folder: Path, url: str, region: str) -> Engine:
    program = terraform_program()
    environment = {
        name: value
        for name, value in os.environ.items()
        if not name.startswith(("AWS_", "TF_")) and not name.upper().endswith("_PROXY")
    }
    environment |= client_variables(url, region) | terraform_variables(folder, url)
    environment |= {"AWS_CONFIG_FILE": os.devnull, "AWS_SHARED_CREDENTIALS_FILE": os.devnull}
    return Engine(program, f"Terraform v{TERRAFORM_VERSION}", environment)


@contextmanager
def with_one_provider(engine: Engine, workdir: Path, state_types: Iterable[str] = ()) -> Iterator[Engine]:
    """The sandbox's engine, with one provider for all its runs in `workdir` during the block. relay.py says why."""
    # Only a Unix socket keeps the machine's other users from the provider.
    if os.name != "posix":
        yield engine
        return
    cache = conda.cache_folder() / "tools" / f"answers-aws-{PROVIDER_VERSION}"
    cache.mkdir(exist_ok=True)
    log = workdir.parent / "provider.log"
    with tempfile.TemporaryDirectory() as private, log.open("wb") as errors:
        program, socket = engine.environment["FLEET_SANDBOX_PROVIDER"], f"{private}/relay"
        # In a session of its own, since Terraform needs it after a Ctrl-C.
        with subprocess.Popen(
            [
                sys.executable,
                "-P",
                "-m",
                "provisioner.sandbox.relay",
                program,
                socket,
                cache,
                " ".join(state_types),
            ],
            cwd=workdir,
            env={**GO_SETTINGS, **engine.environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
            stderr=errors,
            start_new_session=True,
        ) as relay:
            assert relay.stdout is not None
            if not relay.stdout.readline():
                raise FleetError("The sandbox's AWS provider did not start.", f"Its log is {log}.")
            # With `Test`, Terraform leaves the provider running.
            running = {"Protocol": "grpc", "ProtocolVersion": 5, "Pid": relay.pid, "Test": True}
            providers = {"hashicorp/aws": running | {"Addr": {"Network": "unix", "String": socket}}}
            yield replace(
                engine, environment={**engine.environment, "TF_REATTACH_PROVIDERS": json.dumps(providers)}
            )


def _from_registry() -> Path:
    """Fetches the provider from Terraform's registry into a plugin cache, which has a mirror's layout."""
    mirror = conda.cache_folder() / "tools" / f"registry-aws-{PROVIDER_VERSION}"
    if not (mirror / ".complete").exists():
        print(f"Fetching the AWS provider {PROVIDER_VERSION} from Terraform's registry", file=sys.stderr)
        mirror.mkdir(parents=True, exist_ok=True)
        wanted = {"aws": {"source": "hashicorp/aws", "version": PROVIDER_VERSION}}
        engine = Engine(
            terraform_program(), TERRAFORM_VERSION, {**os.environ, "TF_PLUGIN_CACHE_DIR": str(mirror)}
        )
        with tempfile.TemporaryDirectory() as scratch:
            Path(scratch, "main.tf.json").write_text(
                json.dumps({"terraform": {"required_providers": wanted}})
            )
            engine.run(Path(scratch), "init", listen=lambda _: None)
        (mirror / ".complete").touch()
    return mirror
