"""The rules outside the toolchain's that `allow` can waive."""

PLAIN_HTTP = "plain-http"
JENKINS_OPEN = "jenkins-open"
ENV_SECRET = "env-secret"
ADMINISTRATOR = "permissions-administrator"
REACH_FLEET = "permissions-reach-fleet"
LABEL_CONTRADICTS = "label-contradicts"
WARM_ABOVE_MAX = "warm-above-max"

# The top level's `allow` takes only these. A pool's also takes the toolchain's.
FLEET_RULES = (
    *(PLAIN_HTTP, JENKINS_OPEN, ENV_SECRET, ADMINISTRATOR, REACH_FLEET),
    *(LABEL_CONTRADICTS, WARM_ABOVE_MAX),
)


def is_reason(text: str) -> bool:
    """A flag is none, and `false` would read as the opposite of a waiver."""
    return text.strip().lower() not in ("", "true", "yes", "on", "false", "no", "off")
