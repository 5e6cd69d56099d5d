"""Where the set-up stands, and what is left for the user to do."""

from dataclasses import dataclass
from typing import Any

from provisioner.ci.github.setup.spec_edit import inline
from provisioner.ci.github.setup.wanted import Wanted


@dataclass(frozen=True)
class SetupStep:
    text: str
    url: str | None = None
    lines: str | None = None  # of the spec


@dataclass(frozen=True)
class SetupState:
    """It holds no secret."""

    app_id: int
    created: bool
    installed: bool
    key_parameter: str
    webhook_secret_parameter: str | None
    webhook_url: str | None  # set if the App's events now go to the fleet
    add_to_spec: dict[str, Any]  # both under ci.github
    remove_from_spec: list[str]
    steps: list[SetupStep]
    written_to: str | None  # the spec, if this run has made those changes in it

    @property
    def install_page(self) -> str | None:
        return next((step.url for step in self.steps if step.url), None)

    @property
    def facts(self) -> list[str]:
        app = f"{'Created the' if self.created else 'The'} App {self.app_id}"
        key = f"{', with' if self.created else ' has'} its key in {self.key_parameter}."
        hook = [f"Its events go to {self.webhook_url}"] if self.webhook_url else []
        written = [f"Wrote it into {self.written_to}."] if self.written_to else []
        return [app + key, *written, *hook]


def spec_step(wanted: Wanted, file: str) -> SetupStep | None:
    additions, removals = wanted.additions(), wanted.removals()
    if not additions:
        return SetupStep(f"Remove token_parameter from {file}.") if removals else None
    lines = [f"{key}: {inline(value)}" for key, value in additions.items()]
    if wanted.written is None:
        instead = ", in place of its empty ci" if wanted.has_ci_key else ""
        return SetupStep(f"Add this to {file}{instead}:", lines="\n    ".join(["ci:\n  github:", *lines]))
    replaced = [*removals, *(key for key in additions if key in wanted.written)]
    instead = f", in place of {' and '.join(replaced)}" if replaced else ""
    return SetupStep(f"Put this under ci.github in {file}{instead}:", lines="\n".join(lines))
