"""CI systems, each in a folder of its own, and the interfaces by which all other code reaches them.

A system's block in the spec (spec/ci/block.py) tells what it needs. registry.py names the modules of its folder.
Its workers are scaled by the reconciler, from its JobQueue (queue.py), or by its own Scheduler (scheduler.py).
"""
