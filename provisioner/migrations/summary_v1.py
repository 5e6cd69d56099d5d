"""Version 1 of the summaries in Terraform's state, which has no `rendered` key and leaves some fields out."""

# It has these keys whenever they had a value.
_KEPT = {
    "name", "region", "account", "state", "tags", "vpc", "subnets", "security_groups", "mirror", "ci",
    "allow_from", "jenkins_key", "controller", "repos", "org", "api_url", "token_parameter", "webhook",
    "budget", "os", "arch", "instance", "cuda", "cuda_source", "cuda_arch", "driver", "driver_version",
    "driver_flavour", "fabric_manager", "gcc", "msvc", "cudnn", "nccl", "tensorrt", "python", "cache",
    "disk", "size", "schedule", "range", "public_address", "labels", "spot", "image", "baked", "conda",
    "packages", "docker", "env", "setup", "bundle", "ami",
}  # fmt: skip
# Its spec had none of these fields.
_UNSET = {"app", "github.runner_group", "sudo", "channels", "docker.registry_mirror", "other_repos"}
_UNSET_PREFIXES = (
    "permissions", "alerts.", "alarms", "size.spare", "warm", "job_timeout", "idle_timeout", "max_jobs", "admit.",
    "docker.images", "reservation",
)  # fmt: skip


def tells_of(key: str) -> bool:
    """Whether such a summary shows what the key's value was, if only by its absence. It kept its waivers."""
    return key in _KEPT or key in _UNSET or key.startswith(("allow ", *_UNSET_PREFIXES))
