"""Checks that the reconciler will be able to see GitHub's jobs, and to register runners for them."""
