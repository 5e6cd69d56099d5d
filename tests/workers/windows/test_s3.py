"""The S3 client that the user data and the bundle share."""

from pathlib import Path

import pytest
from botocore.auth import S3SigV4Auth
from botocore.awsrequest import AWSRequest
from botocore.credentials import Credentials

from tests.workers.windows.machine import Machine
from tests.workers.windows.test_adapters import evaluate

KEY = "workers/AROA:i-0first/a b+c.txt"
TEXT = "gr\u00fc\u00df\n"
CALLS = """
$key, $text = $inputs
function Write-Test([string]$Name) { Invoke-S3 'PUT' 'eusc-de-east-1' "b/$Name" -Text $text }
$env:AWS_ACCESS_KEY_ID = 'a key from the env of the pool'
Write-Test 'after-two-refusals'
$Aws.Skew = [timespan]::FromHours(-8)
Write-Test 'with-a-wrong-clock'
Get-Failure { Invoke-S3 'GET' 'eusc-de-east-1' 'b/missing' -File /c/file }
$env:AWS_ENDPOINT_URL = $env:AWS_EC2_METADATA_SERVICE_ENDPOINT
Write-Test $key
Invoke-S3 'GET' 'eusc-de-east-1' "b/$key" -File /c/file
[IO.File]::ReadAllText('/c/file')
"""


@pytest.fixture(scope="module")
def used(tmp_path_factory: pytest.TempPathFactory) -> Machine:
    machine = Machine.create(tmp_path_factory.mktemp("s3"))
    machine.update("machine", domain="amazonaws.eu")
    machine.line_up("s3-busy", True, True)
    evaluate(machine, CALLS, [KEY, TEXT])
    return machine


def test_an_object_comes_back_unchanged_and_a_missing_one_gives_the_reason(used: Machine) -> None:
    assert used.read("result") == ["The specified key does not exist.", TEXT]


@pytest.mark.parametrize("name", ["after-two-refusals", "with-a-wrong-clock"])
def test_a_refusal_that_may_pass_is_tried_again(used: Machine, name: str) -> None:
    assert Path(used.world, "s3/b", name).read_text("utf-8") == TEXT


def test_the_host_is_in_the_domain_of_the_machines_partition(used: Machine) -> None:
    assert used.events("s3")[0]["Host"] == "s3.eusc-de-east-1.amazonaws.eu"


def test_requests_are_signed_as_botocore_signs_them_with_the_machines_role(used: Machine) -> None:
    signer = S3SigV4Auth(Credentials("ASIASTANDIN", "stand-in/secret"), "s3", "eusc-de-east-1")
    requests = [event["request"] for event in used.events("s3") if event["Key"] == KEY]
    assert [method for method, _, _ in requests] == ["PUT", "GET"]
    for method, path, headers in requests:
        assert path == "/b/workers/AROA%3Ai-0first/a%20b%2Bc.txt"
        signed = {name: value for name, value in headers.items() if name.startswith("x-amz-")}
        request = AWSRequest(method, f"http://{headers['Host']}{path}", signed)
        request.context["timestamp"] = headers["x-amz-date"]
        signature = signer.signature(
            signer.string_to_sign(request, signer.canonical_request(request)), request
        )
        assert headers["Authorization"] == (
            f"AWS4-HMAC-SHA256 Credential={signer.scope(request)}, "
            f"SignedHeaders={signer.signed_headers(signer.headers_to_sign(request))}, Signature={signature}"
        )
