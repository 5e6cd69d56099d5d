"""Renders settings.json, which tells a pool's workers what to install and in which steps."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import cast

from provisioner import catalog
from provisioner.catalog import CudaRelease, Download, LibraryBuild, System, Toolset
from provisioner.ci.system import ci_system
from provisioner.contract import settings as contract
from provisioner.render.job_access import ecr_registries, has_permissions
from provisioner.spec.models import Conda, Pool
from provisioner.toolchain import build_tools
from provisioner.toolchain.container_toolkit import wanted_toolkit
from provisioner.toolchain.known_faults import mending_env
from provisioner.toolchain.part_types import Part, Step, Strings
from provisioner.toolchain.parts import parts_of
from provisioner.toolchain.picks import LIBRARIES, DriverPick, Fleet, ResolvedPool
from provisioner.toolchain.target import conda_platform, machine

FORMAT = contract.FORMAT


def worker_settings(fleet: Fleet, pool: ResolvedPool, setup: list[str]) -> contract.PoolSettings:
    """Describe what the pool installs. `setup` holds the paths of its setup scripts in the bundle."""
    spec, toolchain, facts = pool.spec, pool.toolchain, catalog.load()
    tools, cache = facts.tools[conda_platform(spec.os, toolchain.arch)], toolchain.cache
    settings: contract.PoolSettings = {
        "format": FORMAT,
        "fleet": fleet.spec.name,
        "pool": pool.name,
        "os": spec.os,
        "arch": toolchain.arch,
        "mirror": fleet.spec.mirror,
        "driver": _driver(toolchain.driver) if toolchain.driver else None,
        "cuda": _cuda(spec, toolchain.cuda, toolchain.cuda_arch) if toolchain.cuda else None,
        "other_cudas": [
            {**_cuda(spec, other.release, other.archs), "name": _step_name(other.release)}
            for other in toolchain.other_cudas
            if other.release
        ],
        "gcc": toolchain.gcc,
        "msvc": _msvc(toolchain.msvc) if toolchain.msvc else None,
        "conda": _conda(spec.conda, fleet.spec.mirror) if spec.conda else None,
        "packages": sorted(spec.packages),
        "docker": bool(spec.docker),
        "container_toolkit": toolchain.container_toolkit,
        "replace_container_toolkit": bool(
            toolchain.container_toolkit and spec.image and wanted_toolkit(spec)
        ),
        "cache": {"tool": cache, "version": facts.caches[cache]} if cache else None,
        "tools": {name: _download(download) for name, download in tools.items()},
        "ci": ci_system(fleet.spec).worker_settings(),
        "env": spec.env,
        "setup": setup,
        **_machine(fleet, pool),
    }
    picked = toolchain.libraries
    libraries = {name: _library(picked[name]) if name in picked else None for name in LIBRARIES}
    return cast(contract.PoolSettings, {**settings, **libraries})


def _machine(fleet: Fleet, pool: ResolvedPool) -> contract.MachineSettings:
    spec, limits = pool.spec, pool.toolchain.image_driver
    return {
        "image_driver": cast(contract.ImageDriverSettings, asdict(limits)) if limits else None,
        "sudo": spec.sudo,
        "local_disk": spec.local_disk,
        "registry_mirror": spec.registry_mirror,
        "aws_cli": _aws_cli(spec) if has_permissions(spec.permissions) else None,
        "job_tools": _job_tools() if spec.is_windows and fleet.spec.ci else {},
        "own_python": _download(catalog.load().tools["win-64-agent"]["python"]) if spec.is_windows else None,
        "ecr_registries": ecr_registries(spec.permissions, fleet.spec.region),
        "cuda_builds": _cuda_builds(pool),
        "gpu_counts": {
            each.name: each.instance.gpu_count if each.has_nvidia_gpu else 0
            for each in map(machine, spec.instance)
            if each.known
        },
    }


def _step_name(other: CudaRelease) -> str:
    # Without dots, which part the names of a setting's path.
    return f"cuda-{other.series.replace('.', '-')}"


def _cuda_builds(pool: ResolvedPool) -> dict[str, contract.CudaBuildSettings]:
    toolchain = pool.toolchain
    builds = {"cuda": _cuda_build(pool, toolchain.cuda, toolchain.cuda_arch)} if toolchain.cuda else {}
    for other in toolchain.other_cudas:
        if other.release:
            builds[_step_name(other.release)] = _cuda_build(pool, other.release, other.archs)
    return builds


def _cuda_build(pool: ResolvedPool, release: CudaRelease, archs: Sequence[str]) -> contract.CudaBuildSettings:
    env = build_tools.environment(archs, release.series) | mending_env(pool.spec, pool.toolchain, release)
    # Windows ignores the letter case of a variable's name.
    own = {name.upper() if pool.spec.is_windows else name for name in pool.spec.env}
    return {
        "env": {name: value for name, value in env.items() if name not in own},
        "gencode": build_tools.gencode(archs),
    }


def with_bootstrap(settings: contract.PoolSettings, image: contract.ImageSettings) -> contract.WorkerSettings:
    """Add the ordered steps, and the facts that their scripts need, to a pool's settings."""
    system = catalog.systems()[settings["os"]]
    steps = [(part, step) for part in parts_of(settings) if (step := part.step(system.kind))]
    return {
        **settings,
        "steps": [_step(part, step, settings) for part, step in steps],
        "libraries": [part.library for part, _ in steps if part.library],
        "system": _system(system),
        "image": image,
    }


def _step(part: Part, step: Step, settings: contract.PoolSettings) -> contract.StepSettings:
    def for_pool(strings: Strings) -> list[str]:
        return list(strings(settings) if callable(strings) else strings)

    return {
        "name": part.name,
        "script": step.script or part.name,
        "args": for_pool(step.args),
        "wanted": bool((step.wanted or part.wanted)(settings)),
        "wanted_on": part.wanted_on,
        "reads": for_pool(step.reads),
        "files": for_pool(step.files),
        "after": for_pool(step.after),
        "per_machine": part.per_machine,
        "per_boot": part.per_boot,
        "minutes": step.minutes,
        "downloads": step.downloads,
        "fresh_boot": step.fresh_boot,
    }


def _system(system: System) -> contract.SystemSettings:
    return {
        "os_release": system.os_release,
        "package_manager": system.package_manager,
        "nvidia_repository": system.nvidia_repository,
        "has_ssm_agent": system.has_ssm_agent,
        "runner_packages": system.runner_packages,
    }


def _download(download: Download) -> contract.DownloadSettings:
    return {"url": download.url, "sha256": download.sha256, "signer": download.signer}


def _driver(driver: DriverPick) -> contract.DriverSettings:
    return {
        "branch": driver.branch,
        "version": driver.version,
        "flavour": driver.flavour,
        "gsp_off": driver.gsp_off,
        "fabric_manager": driver.fabric_manager,
        "nvlsm": driver.nvlsm,
        "installer": _download(driver.installer) if driver.installer else None,
    }


def _cuda(spec: Pool, release: CudaRelease, archs: Sequence[str]) -> contract.CudaSettings:
    uses_installer = spec.is_windows and spec.cuda_source == "nvidia"
    installer = release.windows_installer if uses_installer else None
    return {
        "version": release.version,
        "series": release.series,
        "source": spec.cuda_source,
        "archs": archs,
        "installer": _download(installer) if installer else None,
        "packages": catalog.load().cuda[release.series].windows_packages if installer else [],
    }


def _conda(conda: Conda, mirror: str | None) -> contract.CondaSettings:
    settings: contract.CondaSettings = {"python": conda.python, "packages": sorted(conda.packages)}
    if conda.channels:
        settings["channels"] = [mirrored_channel(channel, mirror) for channel in conda.channels]
    return settings


def mirrored_channel(channel: str, mirror: str | None) -> str:
    """Return a channel's address at the mirror. A name stays, since conda itself looks it up there."""
    is_mirrored = mirror and channel.startswith("https://") and not channel.startswith(f"{mirror}/")
    return f"{mirror}/{channel.removeprefix('https://')}" if is_mirrored else channel


def _job_tools() -> dict[str, contract.DownloadSettings]:
    return {name: _download(download) for name, download in catalog.load().tools["win-64-jobs"].items()}


def _aws_cli(spec: Pool) -> contract.AwsCliSettings:
    cli = catalog.load().aws_cli["windows" if spec.is_windows else "linux"]
    return {"version": cli.version, "installer": _download(cli.installer) if cli.installer else None}


def _msvc(toolset: Toolset) -> contract.MsvcSettings:
    return {
        "year": toolset.year,
        "toolset": toolset.toolset,
        "sdk": toolset.sdk,
        "installer": _download(toolset.installer),
        "components": toolset.components,
    }


def _library(build: LibraryBuild) -> contract.LibrarySettings:
    return {
        "version": build.version,
        "archive": _download(build.archive) if build.archive else None,
        "apt": build.apt,
        "conda": build.conda,
    }
