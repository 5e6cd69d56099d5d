"""Starts the agent. Python's embeddable build leaves a script's own folder off its path."""

import os
import sys
from pathlib import Path

BUNDLE = Path(__file__).absolute().parent
sys.path.insert(0, str(BUNDLE))

from agent.aws import Metadata  # noqa: E402
from agent.main import main  # noqa: E402
from agent.os.windows import WindowsMachine  # noqa: E402

machine = WindowsMachine(BUNDLE, os.environ, Metadata().get)
# A pool's `env` is machine-wide. A proxy there is for jobs and downloads: the bootstrap reaches S3 without it too.
for name in [name for name in os.environ if name.endswith("_PROXY")]:
    del os.environ[name]
main(machine)
