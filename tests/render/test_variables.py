"""Terraform drops an attribute that a variable's type lacks, without a word. So the types are held to Python's."""

import io
import json
import re
import zipfile

from provisioner.render.root import VARIABLES_FILE, render
from provisioner.spec.models import Pool
from tests.support import REPOSITORY, check_spec, spec_of

FILES = render(check_spec(spec_of({"a": {"os": "debian-12", "instance": "c5.large", "spot": True}})).fleet)
VARIABLES = json.loads(FILES[VARIABLES_FILE])
TERRAFORM_TYPES = {
    "boolean": "bool",
    "integer": "number",
    "number": "number",
    "string": "string",
    "array": "list",
}


def attributes(file, variable):
    """Those of an object variable, with the first word of each one's type."""
    block = re.search(rf'^variable "{variable}" \{{$(.*?)^\}}', (REPOSITORY / file).read_text(), re.S | re.M)[
        1
    ]
    return dict(re.findall(r"^    (\w+) += (?:optional\()?(\w+)", block.partition("  validation {")[0], re.M))


def test_every_rendered_variable_is_declared():
    declared = re.findall(r'^variable "(\w+)"', (REPOSITORY / "infra/variables.tf").read_text(), re.M)
    assert VARIABLES.keys() <= set(declared)
    assert VARIABLES["pools"]["a"].keys() == attributes("infra/variables.tf", "pools").keys()


def test_each_field_marked_for_terraform_is_an_option_of_the_same_type_that_the_module_uses():
    options, schema = VARIABLES["pool_options"]["a"], Pool.model_json_schema()["properties"]
    declared = attributes("infra/modules/pool/variables.tf", "options")
    module = "".join(path.read_text() for path in (REPOSITORY / "infra/modules/pool").glob("*.tf"))
    assert options["spot"] is True
    assert declared.keys() == options.keys()
    for name, kind in declared.items():
        shapes = schema[name].get("anyOf", [schema[name]])
        assert kind in {TERRAFORM_TYPES.get(shape.get("type")) for shape in shapes} | {"object", "map"}, name
        assert f"var.options.{name}" in module


def test_the_lambdas_package_has_only_the_parts_that_it_needs():
    names = zipfile.ZipFile(io.BytesIO(FILES["reconciler.zip"])).namelist()
    parts = {name.split("/")[1] for name in names if name.endswith(".py")}
    modules = {"__init__.py", "errors.py", "github_api.py", "http_client.py", "waiting.py"}
    assert parts == {
        *modules,
        "aws",
        "bucket",
        "ci",
        "contract",
        "cost",
        "migrations",
        "reconciler",
        "workers",
    }
    # Which only a function imports.
    assert "provisioner/ci/github/app_key.py" in names
    assert [name.rpartition("/")[2] for name in names if "/catalog/" in name] == [
        "instances.csv",
        "prices.csv",
    ]
    assert "provisioner/aws/account.py" not in names
