"""The archive that a booted sandbox gives its workers as Buildkite's agent."""
