"""Reads the `scale-config.yml` of PyTorch's autoscaler (pytorch/test-infra)."""

import re
from collections.abc import Iterator

from provisioner.importers.draft import DEFAULT_MAX, MAX_WORKERS, Draft, Notes, PoolDraft, UnusableRunnerError
from provisioner.importers.instances import Requirements, choose_types
from provisioner.importers.source import Section, refusal, shown_key, with_lower_case_keys
from provisioner.importers.systems import AMAZON_LINUX, system_named_in
from provisioner.spec.diagnostics import Position, quote
from provisioner.spec.document import Node
from provisioner.spec.machine import ImageQuery
from provisioner.spec.values import ImageId, Label
from provisioner.toolchain.target import machine

FORMAT = "a PyTorch-style scale-config.yml"

# The scaler takes its default images from its Terraform variables. These are the systems of PyTorch's own.
_SYSTEMS = {"linux": AMAZON_LINUX, "windows": "windows-2019"}
# The defaults that the file's own header documents.
_DEFAULT_TYPE, _DEFAULT_OS = "m4.large", "linux"
# A variant's name goes after these prefixes, which mark the Linux Foundation's and the canary's runners.
_FLEET_PREFIX = re.compile(r"(lf\.)?(c\.)?")
_ONE_JOB = "A worker takes one job and ends."
_LACKING = {"ami_experiment": "A pool has one image. Try the other in a pool of its own."}


def recognises(root: Node) -> bool:
    return "runner_types" in root.entries


def read(root: Node, draft: Draft, region: str) -> None:
    top = Section(root, draft.notes)
    pools = []
    for name, at, node in _runner_types(top):
        try:
            pools.append(_pool(name, at, node, region, draft.notes))
        except UnusableRunnerError as error:
            draft.notes.left_out(error.at, name, error.why)
    draft.add_pools(pools)
    top.skip_anchor_holders()
    top.report_rest({})


def _runner_types(top: Section) -> Iterator[tuple[str, Position, Node]]:
    """Each runner type, followed by its variants. A variant's keys replace the type's, with no deeper merge."""
    for name, at, node in top.named("runner_types"):
        yield name, at, node
        prefix = match[0] if (match := _FLEET_PREFIX.match(name)) else ""
        section = Section(node, top.notes, f"runner_types.{shown_key(name)}.")
        for variant, variant_at, changes in section.named("variants"):
            full_name = f"{prefix}{variant}.{name.removeprefix(prefix)}"
            if not isinstance(changes.value, dict):
                top.notes.left_out(
                    variant_at, full_name, "Write a map of the settings that the variant changes."
                )
                continue
            changes = with_lower_case_keys(changes)
            if "variants" in changes.entries:
                top.notes.lost(variant_at, f"the variants of {quote(full_name)}", "Variants do not nest.")
            positions = section.node.key_positions | changes.key_positions
            entries = section.node.entries | changes.entries
            yield (
                full_name,
                variant_at,
                Node(entries, variant_at, key_positions=positions, braces=changes.braces),
            )


def _pool(name: str, at: Position, node: Node, region: str, fleet_notes: Notes) -> PoolDraft:
    if not isinstance(node.value, dict):
        raise UnusableRunnerError(at, "Write a map of its settings, such as instance_type and os.")
    pool = PoolDraft(name, at)
    runner = Section(node, pool.notes)
    runner.take("variants")
    platform = _required(runner, "os", _DEFAULT_OS)
    if platform not in _SYSTEMS:
        raise UnusableRunnerError(runner.at("os"), f"Its os is {quote(platform)}. Write linux or windows.")
    windows = platform == "windows"
    wanted = Requirements((_required(runner, "instance_type", _DEFAULT_TYPE),), region, windows)
    if "." not in wanted.patterns[0] or "*" in wanted.patterns[0]:
        why = f"{quote(wanted.patterns[0])} is not an instance type. Write one such as c7i.2xlarge."
        raise UnusableRunnerError(runner.at("instance_type"), why)
    types = choose_types(wanted, runner.at("instance_type"), pool.notes)
    pool.put("instance", types, runner.at("instance_type"))
    _read_image(runner, pool, platform, fleet_notes)
    if windows and "image" in pool.fields:
        # On Windows the scaler installs nothing, so the image has the compiler and the driver.
        pool.fields["msvc"] = False
        if machine(types[0]).has_nvidia_gpu:
            pool.keep_image_driver(runner.at("ami"), fleet_notes)
    # On Linux its user data installs a compiler, Docker and the driver, whatever the image.
    pool.fields |= {"sudo": True} if windows else {"docker": True, "sudo": True}
    if (size := runner.integer("disk_size")) is not None:
        pool.put("disk", size, runner.at("disk_size"))
    _read_size(runner, pool, fleet_notes)
    _read_labels(runner, pool)
    if not runner.has("is_ephemeral"):
        fleet_notes.lost(at, "the reuse of runners that do not set is_ephemeral", _ONE_JOB)
    if runner.boolean("is_ephemeral") is False:
        runner.lose("is_ephemeral", _ONE_JOB)
    runner.report_rest(_LACKING)
    return pool


def _required(runner: Section, key: str, default: str) -> str:
    if text := runner.text(key):
        return text.lower()
    if runner.has(key):
        raise UnusableRunnerError(runner.at(key), f"Write one value for {key}, such as {default}.")
    runner.notes.check(runner.at(key), f"it has no {key}, so {default} is assumed.")
    return default


def _read_image(runner: Section, pool: PoolDraft, platform: str, fleet_notes: Notes) -> None:
    """`ami` is NAME or NAME|ACCOUNT. Without an account, the image is one of Amazon's."""
    pool.fields["os"] = usual = _SYSTEMS[platform]
    if not (ami := runner.text("ami")):
        why = f"The file does not name it, so those pools start from the vendor's {usual}, without your software."
        fleet_notes.lost(runner.at("os"), f"the scaler's default {platform} image", why)
        return
    name, _, owner = (part.strip() for part in ami.partition("|"))
    is_id = not refusal(ImageId, name)
    image = name.lower() if is_id else {"owner": owner.lower() or "amazon", "name": name}
    if not is_id and (why_not := refusal(ImageQuery, image)):
        raise UnusableRunnerError(runner.at("ami"), why_not)
    system = system_named_in(name)
    if system is None or system.is_windows != (platform == "windows"):
        pool.notes.check(runner.at("ami"), f"os is taken to be {usual}. It must be the image's own.")
    else:
        pool.fields["os"] = system.nearest
        if not system.is_supported:
            runner.lose("ami", f"fleet lacks {system.name}, so the pool has the vendor's {system.nearest}.")
            return
    pool.put("image", image, runner.at("ami"))


def _read_size(runner: Section, pool: PoolDraft, fleet_notes: Notes) -> None:
    low, high = max(runner.integer("min_available") or 0, 0), runner.integer("max_available")
    # To the scaler, a maximum of 0 or less stands for none.
    if high is None or high <= 0:
        high = max(DEFAULT_MAX, low)
        text = f"a pool needs a limit, so size.max is {DEFAULT_MAX} where max_available sets none."
        fleet_notes.check(runner.at("max_available"), text)
    elif runner.boolean("is_ephemeral"):
        text = (
            "max_available became size.max, also for ephemeral runners, which the scaler does not hold to it."
        )
        fleet_notes.check(runner.at("max_available"), text)
    if high > MAX_WORKERS:
        pool.notes.lost(
            runner.at("max_available"), f"a size of {high}", f"A pool has at most {MAX_WORKERS} workers."
        )
        high = MAX_WORKERS
    if low > high:
        runner.lose("min_available", f"It is above the maximum, so size.spare is {high}.")
        low = high
    if low:
        text = "min_available became size.spare, which also starts that many free workers. They are billed."
        pool.notes.check(runner.at("min_available"), text)
    pool.put("size", {"min": 0, "max": high} | ({"spare": low} if low else {}), runner.at("max_available"))


def _read_labels(runner: Section, pool: PoolDraft) -> None:
    labels = []
    for label in runner.texts("labels"):
        if why_not := refusal(Label, label):
            pool.notes.lost(runner.at("labels"), "a label", why_not)
        else:
            labels.append(label)
    if labels:
        pool.put("labels", labels, runner.at("labels"))
