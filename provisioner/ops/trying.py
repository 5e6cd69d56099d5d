"""`fleet try`: builds a Linux pool's worker in a local container, and runs a command in it."""

import re
import time
from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path

from provisioner import catalog
from provisioner.containers import job
from provisioner.containers.build import Builder, Progress, StepError, base_image_id
from provisioner.containers.cache import StepCache, owner_of
from provisioner.containers.container import Container, check_gpu, has_local_gpu, running
from provisioner.containers.engine import Engine, EngineError, find_engine
from provisioner.containers.kept_work import kept_work, remove_kept_work
from provisioner.containers.plan import Plan
from provisioner.errors import FleetError
from provisioner.hosts.mirror import results
from provisioner.hosts.mirror.send import mirror
from provisioner.hosts.mirror.tree import CopyOptions, Tree
from provisioner.ops.specs import pick_pool
from provisioner.sandbox.conda import cache_folder
from provisioner.spec.diagnostics import quote
from provisioner.text import columns, counted
from provisioner.toolchain.picks import Fleet, ResolvedPool
from provisioner.workspace import local_folder

_NAME = r"[a-z0-9]+(?:(?:[._]|__|-+)[a-z0-9]+)*"
_TAG = re.compile(
    rf"(?:[a-zA-Z0-9][a-zA-Z0-9.-]*(?::\d+)?/)?{_NAME}(?:/{_NAME})*(?::\w[\w.-]{{0,127}})?", re.ASCII
)


@dataclass(frozen=True)
class Options:
    image: str | None = None  # default: the OS's bare image
    tag: str | None = None
    engine: str | None = None
    gpu: bool | None = None  # default: if the pool's workers have one, and this machine too
    use_cache: bool = True
    copy: CopyOptions = field(default_factory=CopyOptions)
    pull: Sequence[str] = ()


def try_pool(
    file: Path, fleet: Fleet, name: str, command: list[str], options: Options, progress: Progress
) -> int:
    """Return the command's exit code, or 0 without a command."""
    began, pool = time.monotonic(), pick_pool(fleet, name)
    _check_request(pool, options)
    tree = Tree.around(Path.cwd().resolve(), options.copy) if command else None
    if tree and (warning := tree.warning()):
        progress.warn(warning)
    patterns = results.pull_patterns(tree.root, options.pull) if tree else []
    engine = find_engine(options.engine)
    _check_engine(pool, engine, progress)

    plan = Plan.of(fleet, pool)
    base = options.image or str(catalog.systems()[pool.spec.os].container_image)
    progress.note(f"Trying {name} in {engine.title}, from {base}.")
    if plan.skipped_by_try:
        progress.note(f"Skipped:\n{columns(list(plan.skipped_by_try.items()), indent='  ')}")
    # An image of the user's own may exist only here.
    base = base_image_id(engine, base, progress, pull=not (options.use_cache or options.image))
    with_gpu = passes_gpu(engine, base, progress, workers_have_one=plan.workers_have_gpu, wanted=options.gpu)

    cache = step_cache(engine)
    builder = Builder(cache, owner_of(file, name), local_folder(file, "try") / f"{name}.log", progress)
    stages = plan.stages(base)
    # With a GPU, the self-test runs each time: the driver may have changed, and its files must stay out of images.
    image = builder.build(base, stages[:-1] if with_gpu else stages, use_cache=options.use_cache)

    def announce() -> None:
        progress.note(f"{name} passed its self-test after {time.monotonic() - began:.0f} s.")
        if options.tag:
            job.keep_image(cache, image, options.tag)
            progress.note(f"Kept as {options.tag}: `{engine.name} run --rm -it {options.tag}`")

    if not with_gpu:
        announce()
        if not tree:
            return 0
    flags = [engine.shared_memory_flag, *(engine.gpu_flags if with_gpu else [])]
    with ExitStack() as stack:
        volumes = []
        if tree:
            kept = kept_work(
                cache, owner_of(file, name), tree.root, stages[-1].key, fresh=not options.use_cache
            )
            if not (volumes := stack.enter_context(kept)):
                progress.note("Another try has this pool's build folder, so this one starts from nothing.")
        container = stack.enter_context(running(engine, image, [*flags, *volumes]))
        if volumes:
            container.output("chown", f"{job.USER}:", *job.WORK_FOLDERS)
        if with_gpu:
            _test_gpu(builder, container, plan)
            announce()
        return _run_in_copy(file, container, tree, command, patterns, progress) if tree else 0


def clear_cache(engine: str | None) -> str:
    """Remove the images of finished steps and the build folders, and say how that went."""
    cache = step_cache(find_engine(engine))
    remove_kept_work(cache.engine)
    removed, left = cache.clear()
    return f"Removed {counted(removed, 'cached step')}." + (f" Containers still use {left}." if left else "")


def step_cache(engine: Engine) -> StepCache:
    folder = cache_folder() / "try"
    folder.mkdir(parents=True, exist_ok=True)
    return StepCache(engine, folder)


def _check_request(pool: ResolvedPool, options: Options) -> None:
    if pool.spec.is_windows:
        raise FleetError(
            f"{pool.name} is a Windows pool, and only Linux pools can be tried in a container.",
            f"Try it on a host in AWS: `fleet run {pool.name} -- COMMAND`.",
        )
    if options.tag is not None and not _TAG.fullmatch(options.tag):
        raise FleetError(
            f"--tag {quote(options.tag)} is not a name for an image.",
            "Write it in lower case, such as ci-dev or acme/ci:cuda-12.",
        )
    check_image_name(options.image)


def check_image_name(image: str | None) -> None:
    if image is not None and not re.fullmatch(r"\w\S*", image):
        raise FleetError(
            f"--image {quote(image)} is not the name of an image.",
            "Name one of the pool's OS, such as docker.io/library/debian:12.",
        )


def _check_engine(pool: ResolvedPool, engine: Engine, progress: Progress) -> None:
    if (arch := pool.toolchain.arch) != engine.arch:
        raise FleetError(
            f"{pool.name} is an {arch} pool, but {engine.title} runs {engine.arch} containers here.",
            f"Try it on an {arch} machine, or on a host in AWS: `fleet run {pool.name} -- COMMAND`.",
        )
    warn_of_slow_storage(engine, progress)


def warn_of_slow_storage(engine: Engine, progress: Progress) -> None:
    if engine.storage_driver == "vfs":
        progress.warn(
            f"{engine.title} stores images with vfs, which copies all of an image for each step. "
            "Its overlay driver is much faster, and takes far less space."
        )


def passes_gpu(
    engine: Engine, image: str, progress: Progress, *, workers_have_one: bool, wanted: bool | None = None
) -> bool:
    if wanted is False:
        return False
    if not wanted:
        is_here = has_local_gpu()
        if is_here and not workers_have_one:
            progress.note("This pool's workers have no GPU, so yours stays out. --gpu passes it in.")
        if workers_have_one and not is_here:
            progress.note("This machine has no NVIDIA GPU, so CUDA code can be compiled but not run.")
        if not (is_here and workers_have_one):
            return False
    try:
        check_gpu(engine, image)
    except EngineError as error:
        if wanted:
            raise
        progress.warn(f"{error.message}\n{error.hint} Going on without the GPU.")
        return False
    return True


def _test_gpu(builder: Builder, container: Container, plan: Plan) -> None:
    try:
        with builder.progress.working("selftest, on this machine's GPU") as show:
            builder.run(container, plan.selftest_on_gpu(), show)
    except StepError as error:
        error.hint += " If this machine's GPU or driver does not suit the pool, pass --no-gpu."
        raise


def _run_in_copy(
    file: Path, container: Container, tree: Tree, command: list[str], patterns: list[str], progress: Progress
) -> int:
    copy, cache = job.work_folder(container), local_folder(file, "mirror")
    with progress.working(f"Copying {counted(len(tree.files), 'file')}"):
        mirror(tree, copy, cache, progress.warn)
    code = job.run_command(container, command, tree.folder)
    try:
        if patterns:
            results.pull(copy, tree.root, patterns, cache, progress, has_failed=bool(code))
    except results.EditsKeptError as error:
        error.hint = "Move them away, and pull again with the command `true`. The build folder is kept."
        raise
    return code
