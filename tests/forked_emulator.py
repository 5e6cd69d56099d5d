"""Forks the sandbox of a forked command from a server that has loaded moto, which is most of a sandbox's work.

The fork runs the product's own `serve`. A command that starts Python anew also starts its sandbox anew.
"""

import gc
import os
import select
import sys
import tempfile
from functools import cache
from pathlib import Path

from provisioner.sandbox import images, server
from tests.forked import Server

SERVICES = ("autoscaling", "cloudwatch", "ec2", "events", "iam", "lambda", "logs", "s3", "sns", "ssm", "sts")


def _warm_up():
    for name in [name for name in os.environ if name.startswith(("AWS_", "MOTO_"))]:
        del os.environ[name]
    os.environ.update(AWS_EC2_METADATA_DISABLED="true", AWS_CONFIG_FILE=os.devnull)
    server.tune()
    with tempfile.TemporaryDirectory() as folder:
        images.announce(Path(folder))
        from provisioner.sandbox import patches
    from moto.core.base_backend import AccountSpecificBackend
    from moto.core.routing import get_service_router
    from moto.core.utils import get_service_model
    from moto.moto_server import werkzeug_app

    # `serve` calls both again. The patches come first, since an app makes its service's backend.
    patches.patch_moto = cache(patches.patch_moto)
    werkzeug_app.create_backend_app = cache(werkzeug_app.create_backend_app)
    patches.patch_moto()
    for service in SERVICES:
        werkzeug_app.create_backend_app("awslambda" if service == "lambda" else service)
        get_service_router(service)._get_router(get_service_model(service).protocol)
        AccountSpecificBackend.get_session().get_available_regions(service)
    gc.freeze()


def _serve():
    from moto.moto_api._internal import mock_random

    os.setsid()
    # Or every sandbox would make the same ids.
    mock_random.seed()
    server.serve(Path(sys.argv[1]), sys.argv[2])


if __name__ == "__main__":
    forking = Server(_serve)
    # Most runs of the tests never ask for a sandbox.
    while not select.select([forking], [], [], 1)[0]:
        forking.service_actions()
    _warm_up()
    forking.serve_forever()
