"""Mirrors a working tree, with its git history, to a host or a container."""
