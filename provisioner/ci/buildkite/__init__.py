"""Buildkite, through its Stacks API. The fleet is one stack, which serves the queues of all its pools."""
