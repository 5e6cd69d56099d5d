"""The spec's fields. The descriptions are what editors show, through `fleet schema`."""

from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field, ValidationInfo, field_validator

from provisioner import catalog
from provisioner.contract.admission import Admission
from provisioner.spec import bearing as b
from provisioner.spec import software
from provisioner.spec import values as v
from provisioner.spec.admit import Admit
from provisioner.spec.alerts import Alerts
from provisioner.spec.capacity import (
    DEFAULT_IDLE_TIMEOUT,
    PREFER_SPOT,
    Count,
    Duration,
    ScheduledSize,
    Size,
    Spot,
    distinct_times,
    fixed_size,
    spot_percent,
)
from provisioner.spec.ci import Ci
from provisioner.spec.ci.block import CiBlock, NoCi
from provisioner.spec.cuda_arch import CudaArchitectures
from provisioner.spec.job import Folders, Hooks
from provisioner.spec.machine import SSM_PREFIX, Disk, DiskSize, ImageName, ImageQuery, map_or_value
from provisioner.spec.permissions import Permissions
from provisioner.spec.reservation import Reservations
from provisioner.spec.resources import PolicyArn
from provisioner.spec.software import Conda as Conda
from provisioner.spec.software import CudaVersions, Docker, DriverChoice, Flavour, Gcc, Library, Msvc
from provisioner.spec.tags import Tags
from provisioner.spec.values import Model

FORMAT_VERSION = 1
MAX_POOLS = 2000

# Marks a pool's field that reaches infra/modules/pool as it is, under `var.options`.
TO_TERRAFORM = "to Terraform"


class Pool(Model):
    os: Annotated[v.OperatingSystem, b.OFFERS_LABELS, b.WITHDRAWS_LABELS] = Field(
        description="The operating system. The CPU architecture follows from instance."
    )
    instance: Annotated[
        tuple[v.InstanceType, ...],
        Field(min_length=1, max_length=40),
        v.ONE_OR_MORE,
        v.DISTINCT,
        b.OFFERS_LABELS,
        b.WITHDRAWS_LABELS,
    ] = Field(description="An instance type, or a list. On demand, each zone tries them in order.")
    size: Annotated[Size, BeforeValidator(fixed_size, json_schema_input_type=Count | Size), b.BY_FIELDS] = (
        Field(
            default_factory=v.all_defaults(Size),
            description="A number of workers, or {min, max, spare}. Default: 0 to 1.",
        )
    )
    warm: Annotated[Count, TO_TERRAFORM, b.NO_BEARING] = Field(
        0, description="Booted, self-tested and stopped workers that wait for jobs. On demand only."
    )
    disk: Annotated[Disk | DiskSize | None, map_or_value(Disk, DiskSize), b.BY_FIELDS] = Field(
        None,
        description="The root volume in GB, or {size, iops, throughput}. Default: what fits the toolchain.",
    )
    spot: Annotated[Spot, TO_TERRAFORM, b.NO_BEARING] = Field(
        False,
        description="Use spot instances: true, prefer (on demand while there are none) or a share (70%).",
    )
    reservation: Annotated[Reservations, TO_TERRAFORM, b.NO_BEARING] = Field(
        (), description="Capacity reservations to use first: an id, a list of ids, or a resource group's ARN."
    )
    job_timeout: Annotated[Duration | None, b.NO_BEARING] = Field(
        None, description="A worker is ended when its job has run this long. Default: the CI system's limit."
    )
    idle_timeout: Annotated[Duration, b.NO_BEARING] = Field(
        DEFAULT_IDLE_TIMEOUT,
        description="A worker is ended when it has had no job for this long. Default: 10m.",
    )
    max_jobs: Annotated[
        Annotated[int, Field(ge=1, le=1_000_000)] | None,
        b.beside_grants("jobs with grants get an earlier job's worker", b.When.REUSED),
    ] = Field(None, description="A worker is replaced after this many jobs (Jenkins). Default: no limit.")
    image: Annotated[
        ImageQuery | ImageName | None, map_or_value(ImageQuery, ImageName), b.runs_code(b.When.IMAGE_MOVED)
    ] = Field(
        None, description="Your own base image: an id, ssm:/PATH or {owner, name}. Default: the OS's latest."
    )
    bake: Annotated[bool | None, b.NO_BEARING] = Field(
        None,
        description="Whether an apply bakes the toolchain into an image. With false, every worker installs it at "
        "boot. Default: true for a pool that takes CI jobs.",
    )
    subnets: Annotated[v.Distinct[v.SubnetId], b.moves_network("subnets")] = Field(
        (), description="Subnets of the VPC under network, in place of the fleet's."
    )
    tags: Annotated[Tags, b.TESTED_TAGS] = Field(
        {}, description="Put on the pool's resources, over the fleet's."
    )
    labels: Annotated[
        v.Distinct[v.Label],
        b.OFFERS_LABELS,
        b.WITHDRAWS_LABELS,
        b.widens(
            "another pool takes jobs that are meant for one with grants", b.When.NAME_BORROWED, if_new=True
        ),
    ] = Field((), description="CI labels beside the pool's name.")
    schedule: Annotated[
        tuple[ScheduledSize, ...], Field(max_length=125), AfterValidator(distinct_times), b.CLOSES, b.CUTS
    ] = Field((), description="Times at which min and max change.")
    cuda: Annotated[CudaVersions, b.NO_BEARING] = Field(
        None, description="The CUDA toolkit, such as 12.8 or 12.8.1. In a list, the first is the default."
    )
    cuda_source: Annotated[v.CudaSource, b.runs_code(b.When.REPLACED)] = Field(
        "nvidia", description="Where CUDA comes from: nvidia or conda."
    )
    cuda_arch: Annotated[CudaArchitectures, b.NO_BEARING] = Field(
        (),
        description="What to build for: 8.6, 90a, 86-real, 12.0+PTX or all-major. Default: the pool's GPUs.",
    )
    driver: Annotated[DriverChoice, b.BY_FIELDS] = Field(
        None,
        description="The NVIDIA driver: a branch (580), a version (580.82.07), {version, url, sha256}, "
        "or image for the image's own.",
    )
    driver_flavour: Annotated[Flavour | None, b.NO_BEARING] = Field(
        None, description="The kernel modules: open or proprietary (Linux)."
    )
    gcc: Annotated[Gcc, b.NO_BEARING] = Field(
        None, description="The GCC major version, or false for no compiler (Linux)."
    )
    msvc: Annotated[Msvc, b.NO_BEARING] = Field(
        None, description="An MSVC toolset (14.39), a year (2022), or false for no compiler (Windows)."
    )
    cudnn: Annotated[Library, b.BY_FIELDS] = Field(
        None, description="A cuDNN version, true for the newest that fits, or {version, url, sha256}."
    )
    nccl: Annotated[Library, b.BY_FIELDS] = Field(
        None, description="An NCCL version, true for the newest that fits, or {version, url, sha256} (Linux)."
    )
    tensorrt: Annotated[Library, b.BY_FIELDS] = Field(
        None, description="A TensorRT version, true for the newest that fits, or {version, url, sha256}."
    )
    conda: Annotated[Conda | None, b.BY_FIELDS] = Field(
        None, description="A conda environment that jobs find active."
    )
    packages: Annotated[v.Distinct[v.OsPackage], b.runs_code()] = Field(
        (), description="Extra OS packages (Linux)."
    )
    docker: Annotated[
        Docker | bool,
        map_or_value(Docker, bool),
        b.widens("with Docker, jobs can become root and containers reach the role"),
    ] = Field(
        False,
        description="Docker, with NVIDIA's container toolkit on GPU types: "
        "true or {images, registry_mirror, container_toolkit} (Linux).",
    )
    sudo: Annotated[bool, b.widens("with sudo, jobs are root or administrators")] = Field(
        False, description="Jobs are root through sudo, or administrators on Windows."
    )
    local_disk: Annotated[bool | None, b.NO_BEARING] = Field(
        None,
        description="Put the work folder and Docker's data on the type's NVMe instance store. "
        "Default: only Docker's data, where that costs no room.",
    )
    cache: Annotated[v.Cache | None, b.NO_BEARING] = Field(
        None, description="The compiler cache. Default: ccache."
    )
    env: Annotated[dict[v.VariableName, v.FreeText], b.runs_code(b.When.VARIABLE_CHANGED, "env_values")] = (
        Field({}, description="Variables for jobs. Not for secrets.")
    )
    path: Annotated[Folders, b.runs_code(b.When.CHANGED)] = Field(
        (), description="Folders to put before the job's PATH. ~ is its home folder."
    )
    hooks: Annotated[Hooks, b.BY_FIELDS] = Field(
        default_factory=v.all_defaults(Hooks),
        description="Your own scripts, run around each job: {started, completed}.",
    )
    setup: Annotated[
        tuple[v.ScriptPath, ...], Field(max_length=99), v.ONE_OR_MORE, b.runs_code(b.When.CHANGED)
    ] = Field(
        (), description="Your own scripts, as paths from the spec's folder. They run before the self-test."
    )
    permissions: Annotated[Permissions, b.BY_FIELDS] = Field(
        default_factory=v.all_defaults(Permissions), description="What jobs may do in AWS."
    )
    admit: Annotated[Admit, b.BY_FIELDS] = Field(
        default_factory=v.all_defaults(Admit), description="Whose code may run here: {forks, refs, repos}."
    )
    allow: Annotated[dict[str, v.FreeText], b.WAIVES] = Field(
        {}, description="Rule name to reason: waives that rule for this pool."
    )

    @field_validator("packages")
    @classmethod
    def _as_the_os_spells_them(cls, packages: tuple[str, ...], info: ValidationInfo) -> tuple[str, ...]:
        # `os` is missing when it is itself wrong.
        return software.packages_spelled_for(info.data["os"], packages) if "os" in info.data else packages

    @property
    def sizes(self) -> list[Size]:
        """Each pair of limits that can be in force."""
        return [self.size, *(entry.limits(self.size) for entry in self.schedule)]

    @property
    def scripts(self) -> dict[tuple[str, str | int], str]:
        """The paths of its own scripts, by their places in the pool."""
        hooks = self.hooks.scripts.items()
        return {
            **{("setup", index): path for index, path in enumerate(self.setup)},
            **{("hooks", name): path for name, path in hooks},
        }

    @property
    def prefers_spot(self) -> bool:
        return self.spot == PREFER_SPOT

    @property
    def spot_percent(self) -> int:
        return spot_percent(self.spot)

    @property
    def volume(self) -> Disk:
        """`disk` in its long form."""
        return self.disk if isinstance(self.disk, Disk) else Disk(size=self.disk)

    @property
    def image_id(self) -> str | None:
        """`image`, if it names one image for good."""
        return self.image if isinstance(self.image, str) and not self.image.startswith(SSM_PREFIX) else None

    @property
    def image_source(self) -> str | None:
        """`image`, if it has to be looked up: ssm:/PATH or OWNER/PATTERN."""
        if isinstance(self.image, ImageQuery):
            return f"{self.image.owner}/{self.image.name}"
        return None if self.image_id else self.image

    @property
    def cudas(self) -> tuple[str, ...]:
        """`cuda` in its long form."""
        return (self.cuda,) if isinstance(self.cuda, str) else self.cuda or ()

    @property
    def default_cuda(self) -> str | None:
        return next(iter(self.cudas), None)

    @property
    def keeps_image_driver(self) -> bool:
        return self.driver == software.IMAGE_DRIVER

    @property
    def has_compiler(self) -> bool:
        return (self.msvc if self.is_windows else self.gcc) is not False

    @property
    def registry_mirror(self) -> str | None:
        return self.docker.registry_mirror if isinstance(self.docker, Docker) else None

    @property
    def docker_images(self) -> tuple[str, ...]:
        return self.docker.images if isinstance(self.docker, Docker) else ()

    def admission(self, ci: CiBlock) -> Admission:
        return self.admit.rule(ci, has_grants=not self.permissions.is_empty)

    def terraform_options(self) -> dict[str, Any]:
        marked = {name for name, field in type(self).model_fields.items() if TO_TERRAFORM in field.metadata}
        return self.model_dump(mode="json", include=marked)

    @property
    def is_windows(self) -> bool:
        return catalog.systems()[self.os].windows


class State(Model):
    bucket: Annotated[v.Bucket, b.BY_PARENT] = Field(description="An S3 bucket that exists.")
    key: Annotated[v.StateKey | None, b.BY_PARENT] = Field(
        None, description="Default: fleet/NAME/REGION/terraform.tfstate."
    )


class Network(Model):
    vpc: Annotated[v.VpcId, b.moves_network("vpc")] = Field(description="The VPC's id.")
    subnets: Annotated[
        tuple[v.SubnetId, ...], Field(min_length=1), v.ONE_OR_MORE, v.DISTINCT, b.moves_network("subnets")
    ] = Field(description="Subnets with a way out to S3 and to the vendors or the mirror.")
    # An interface takes five groups by default, and one is the fleet's own.
    security_groups: Annotated[
        tuple[v.SecurityGroupId, ...],
        Field(max_length=4),
        v.ONE_OR_MORE,
        v.DISTINCT,
        b.widens("workers join more security groups", key="security_groups", if_new=True),
        b.strands("Jenkins may no longer reach the workers through", b.When.WAY_IN_LOST, "security_groups"),
    ] = Field((), description="Groups that workers get beside the fleet's own.")


class Spec(Model):
    """The top level. Pools are checked one by one, after `defaults` is laid under each."""

    version: Annotated[int, Field(ge=1), b.NO_BEARING] = Field(
        FORMAT_VERSION, description="The format's version."
    )
    name: Annotated[v.Name, b.NO_BEARING] = Field(
        description="With region, identifies the fleet and its state."
    )
    region: Annotated[v.Region, b.NO_BEARING] = Field(description="The AWS region, such as us-east-1.")
    account: Annotated[v.Account | None, b.GUARD] = Field(
        None, description="If given, any other AWS account is refused."
    )
    tags: Annotated[Tags, b.TESTED_TAGS] = Field({}, description="Put on every resource.")
    state: Annotated[State | None, b.MOVES_STATE] = Field(
        None, description="Where Terraform's state lives. Default: a bucket of its own."
    )
    network: Annotated[Network | None, b.BY_FIELDS] = Field(
        None, description="An existing VPC. Default: a VPC of its own."
    )
    ci: Annotated[Ci | None, b.SERVES_FEWER] = Field(
        None, description="The CI system that the workers serve. Default: none."
    )
    budget: Annotated[Annotated[float, Field(ge=0, allow_inf_nan=False)] | None, b.GUARD] = Field(
        None, description="USD a month. A fleet that could cost more is refused."
    )
    alerts: Annotated[Alerts | None, b.BY_FIELDS] = Field(
        None, description="Where alarms go. Default: no alarms and no dashboard."
    )
    mirror: Annotated[v.Address | None, b.widens("workers install from another mirror", if_new=True)] = Field(
        None, description="A base URL that serves the vendors' files."
    )
    permissions_boundary: Annotated[
        PolicyArn | None, b.GUARD, b.may_widen("the roles get another permissions boundary", b.When.REPLACED)
    ] = Field(None, description="A managed policy's ARN: the boundary of every role of the fleet.")
    allow: Annotated[dict[str, v.FreeText], b.WAIVES] = Field(
        {}, description="Rule name to reason: waives that rule for the whole fleet."
    )
    defaults: Annotated[dict[str, Any], b.BY_FIELDS] = Field(
        {}, description="Any pool field. Maps merge, lists replace, null unsets."
    )
    pools: Annotated[dict[v.Name, Any], b.BY_FIELDS] = Field(min_length=1, description="Name to pool.")

    @field_validator("alerts")
    @classmethod
    def _in_the_fleets_region(cls, alerts: Alerts | None, info: ValidationInfo) -> Alerts | None:
        # `region` is missing when it is itself wrong.
        if alerts and "region" in info.data:
            alerts.require_region(info.data["region"])
        return alerts

    @property
    def ci_block(self) -> CiBlock:
        """The block of the fleet's CI system, which tells what that system needs and can do."""
        return getattr(self.ci, self.ci.system) if self.ci else NoCi()
