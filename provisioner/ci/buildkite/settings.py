"""What the deployed reconciler is told about Buildkite."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Settings:
    api_url: str
    token_parameter: str
    queues: dict[str, list[str]]  # by pool: the keys that it would serve, of which the cluster may lack some
    releases_url: str = "https://github.com/buildkite/agent/releases/download"

    @property
    def queue_keys(self) -> list[str]:
        return sorted({key for keys in self.queues.values() for key in keys})
