"""The reconciler's function as an apply leaves it, without the minute that an apply takes."""

import io
import json
import zipfile

from provisioner import names
from provisioner.ci.github.system import settings_fields


def deploy_function(client, spec):
    """Gives the webhook's address, if the spec has one."""
    name = names.reconciler(spec)
    trust = {"Statement": [{"Effect": "Allow", "Action": "sts:AssumeRole", "Principal": {"Service": "x"}}]}
    role = client("iam").create_role(RoleName=name, AssumeRolePolicyDocument=json.dumps(trust))
    zipfile.ZipFile(package := io.BytesIO(), "w").close()
    client("lambda").create_function(
        FunctionName=name,
        Role=role["Role"]["Arn"],
        Code={"ZipFile": package.getvalue()},
        Environment={"Variables": {"FLEET_GITHUB": json.dumps(settings_fields(spec))}},
    )
    if not spec.ci_block.webhook_secret:
        return None
    return client("lambda").create_function_url_config(FunctionName=name, AuthType="NONE")["FunctionUrl"]
