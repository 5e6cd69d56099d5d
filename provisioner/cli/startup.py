"""The `fleet` command's entry. It sets its own process up for a short run, before anything slow is imported."""

import atexit
import gc
import os


def run() -> None:
    # Most of a short run is imports, which make many objects and no garbage; nor need they be collected at exit.
    gc.set_threshold(300_000)
    atexit.register(gc.freeze)
    # Pydantic would read every installed package's metadata to find them.
    os.environ.setdefault("PYDANTIC_DISABLE_PLUGINS", "__all__")
    from provisioner.cli.main import main

    main()
