"""The comment on a pull request, and the generated workflows that review and apply a fleet."""
