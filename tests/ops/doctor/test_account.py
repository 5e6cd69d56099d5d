"""doctor's checks of an AWS account. Each answer is held to botocore's description of the API."""

from types import SimpleNamespace

import pytest
from botocore.exceptions import ClientError
from botocore.validate import validate_parameters

from provisioner.aws.account import Account
from provisioner.ops.doctor import account_checks
from provisioner.terraform.errors import explain
from tests.ci.jenkins.specs import jenkins_spec
from tests.support import check_spec, spec_of

GPU = {"os": "ubuntu-24.04", "instance": "g5.xlarge", "disk": 100, "image": "ami-0123456789abcdef0"}
GITHUB = {"github": {"org": "acme", "token_parameter": "/token"}}
NETWORK = {"vpc": "vpc-01234567", "subnets": ["subnet-01234567"]}
ON_DEMAND_G, SPOT_G, STANDARD = ("ec2", "L-DB2E81BA"), ("ec2", "L-3819A6DF"), ("ec2", "L-1216C47A")
GP3, GROUPS, VPCS = ("ebs", "L-7A658B76"), ("autoscaling", "L-CDE20ADC"), ("vpc", "L-F678F1CE")
QUOTAS = {ON_DEMAND_G: 10_000, SPOT_G: 10_000, STANDARD: 5, GP3: 50, GROUPS: 500, VPCS: 5}
OURS = {"Tags": [{"Key": "fleet:name", "Value": "test"}]}
NO_URLS = "Unable to determine service/operation name to be authorized"


def refusal(code, message="No"):
    return {"Error": {"Code": code, "Message": message}}


ANSWERS = {
    "GetCallerIdentity": {"Account": "123456789012", "Arn": "arn:aws:iam::123456789012:user/ada"},
    "GetAccountPlanState": {"accountPlanType": "PAID"},
    "DescribeInstanceTypes": {"InstanceTypes": [{"InstanceType": "t3.small"}]},
    "GetAccountSettings": {"AccountLimit": {"UnreservedConcurrentExecutions": 1000}},
    "DescribeVolumes": {"Volumes": []},
    "DescribeAutoScalingGroups": {"AutoScalingGroups": []},
    "DescribeVpcs": {"Vpcs": [{}]},
    "GetEbsDefaultKmsKeyId": {"KmsKeyId": "alias/aws/ebs"},
    "DescribeInstanceTypeOfferings": {
        "InstanceTypeOfferings": [
            {"InstanceType": name, "Location": "a"} for name in ("g5.xlarge", "t3.small")
        ]
    },
    "DescribeImages": {"Images": [{"ImageId": GPU["image"], "State": "available"}]},
    "DescribeParameters": {"Parameters": [{"Type": "SecureString", "KeyId": "alias/aws/ssm"}]},
}


class CannedAccount(Account):
    """Answers every call before it is sent."""

    def __init__(self, region, quotas, answers):
        super().__init__(region, "http://127.0.0.1:1")
        self.sandbox_url = None
        self._quotas, self._answers = QUOTAS | quotas, ANSWERS | answers
        self.calls = []  # each one's name and parameters

    def client(self, service, region=None):
        client = super().client(service, region)
        client.meta.events.register("before-parameter-build", self._note)
        client.meta.events.register_first("before-call.*.*", self._answer)
        return client

    def _note(self, params, **_):
        self._asked = dict(params)

    def _answer(self, model, **_):
        self.calls.append((model.name, self._asked))
        if model.name == "GetServiceQuota":
            answer = {"Quota": {"Value": self._quotas[self._asked["ServiceCode"], self._asked["QuotaCode"]]}}
        elif model.name == "DescribeImages" and self._asked.get("Owners") == ["self"]:
            answer = {"Images": []}
        else:
            answer = self._answers[model.name]
        if "Error" in answer:
            raise ClientError(answer, model.name)
        assert answer.keys() <= model.output_shape.members.keys()
        if not model.output_shape.required_members and model.name != "DescribeKey":
            validate_parameters(answer, model.output_shape)
        return SimpleNamespace(status_code=200), answer


def problems(spec, quotas=None, **answers):
    fleet = check_spec(spec).fleet
    checks = account_checks(CannedAccount(fleet.spec.region, quotas or {}, answers), fleet)
    return [f"{c.status}: {c.message}. {c.hint}" for c in checks if c.status != "ok"]


def test_an_account_with_room_passes():
    assert problems(spec_of({"a": GPU, "b": GPU | {"spot": True}})) == []


def test_a_spot_pool_needs_on_demand_quota_for_its_hosts_and_builders():
    spec = spec_of({"a": GPU | {"spot": True}})
    (found,) = problems(spec, {ON_DEMAND_G: 0})
    assert found.startswith("warning: on-demand G and VT: 0 vCPUs allowed, 4 needed for `fleet bake`")
    assert "--spot" in found
    assert found.endswith("--quota-code L-DB2E81BA --desired-value 4")
    assert problems(spec, {ON_DEMAND_G: 4}) == []


def quota_problems(pool, quotas):
    spec = spec_of({"a": GPU | pool}, ci=GITHUB)
    found = problems(spec, quotas, GetParameter=refusal("ParameterNotFound"))
    return [each for each in found if "--quota-code" in each]


@pytest.mark.parametrize(
    ("pool", "needed", "asked"),
    [
        ({"spot": "prefer"}, (5, 5), (10, 10)),
        ({"spot": "70%"}, (2, 3), (4, 6)),
        ({"warm": 2}, (7, 0), (12, 0)),
    ],
)
def test_each_market_is_held_to_its_own_quota_with_room_for_gpus_that_shut_down(pool, needed, asked):
    def found(on_demand, spot):
        texts = quota_problems(pool | {"size": {"max": 5}}, {ON_DEMAND_G: 4 * on_demand, SPOT_G: 4 * spot})
        return {(*each.split()[:2], int(each.split()[-1]) // 4) for each in texts}

    assert found(*asked) == set()
    for allowed, status in (((0, 0), "error:"), (needed, "warning:")):
        markets = zip(("on-demand", "spot"), asked, strict=True)
        assert found(*allowed) == {(status, market, workers) for market, workers in markets if workers}


@pytest.mark.parametrize(("concurrency", "warnings"), [(10, 1), (1000, 0)])
def test_a_webhook_needs_more_of_lambda_than_a_new_account_has(concurrency, warnings):
    github = GITHUB["github"] | {"webhook_secret_parameter": "/hook"}
    found = problems(
        spec_of({"a": GPU}, ci={"github": github}),
        GetAccountSettings={"AccountLimit": {"UnreservedConcurrentExecutions": concurrency}},
        GetParameter=refusal("ParameterNotFound"),
        GetFunctionUrlConfig=refusal("ResourceNotFoundException"),
    )
    assert sum("--service-code lambda --quota-code L-B99A9384" in each for each in found) == warnings


def test_a_fallback_takes_a_second_group():
    (found,) = quota_problems({"spot": "prefer"}, {GROUPS: 1})
    assert found.endswith("--quota-code L-CDE20ADC --desired-value 2")


def test_the_jenkins_controller_takes_quota_too():
    (found,) = problems(jenkins_spec({"a": GPU}, controller=True), {STANDARD: 1})
    assert found.startswith("error: on-demand standard: 1 vCPUs allowed, 2 needed")


def test_disks_count_with_the_accounts_others_but_not_twice():
    spec = spec_of({"a": GPU | {"size": {"max": 512}}})
    assert problems(spec, DescribeVolumes={"Volumes": [{"Size": 100} | OURS]}) == []
    (found,) = problems(spec, DescribeVolumes={"Volumes": [{"Size": 100}]})
    assert found.endswith("--service-code ebs --quota-code L-7A658B76 --desired-value 51")


def test_each_pool_takes_a_group():
    (found,) = problems(
        spec_of({"a": GPU, "b": GPU}), DescribeAutoScalingGroups={"AutoScalingGroups": [{}] * 499}
    )
    assert found.endswith("--service-code autoscaling --quota-code L-CDE20ADC --desired-value 501")


def test_the_fleets_own_vpc_needs_room():
    assert problems(spec_of({"a": GPU}), DescribeVpcs={"Vpcs": [{}] * 4 + [OURS]}) == []
    (found,) = problems(spec_of({"a": GPU}), DescribeVpcs={"Vpcs": [{}] * 5})
    assert found.startswith("error: VPCs: 5 allowed")


def test_the_free_plan_launches_only_its_own_types():
    free = {"GetAccountPlanState": {"accountPlanType": "FREE"}}
    (found,) = problems(spec_of({"a": GPU}), **free)
    assert found.startswith("error: the Free plan cannot launch g5.xlarge. aws freetier upgrade-account-plan")
    assert problems(spec_of({"a": GPU | {"instance": "t3.small"}}), **free) == []
    assert problems(spec_of({"a": GPU}, region="us-gov-west-1"), **free) == []
    assert problems(spec_of({"a": GPU}), GetAccountPlanState=refusal("ResourceNotFoundException")) == []


@pytest.mark.parametrize("call", ["GetAccountPlanState", "DescribeVolumes", "GetEbsDefaultKmsKeyId"])
def test_a_right_that_the_operator_lacks_only_warns(call):
    (found,) = problems(spec_of({"a": GPU}), **{call: refusal("AccessDeniedException")})
    assert found.startswith(f"warning: not checked: AWS denied {call}")


@pytest.mark.parametrize(("manager", "warnings"), [("AWS", 0), ("CUSTOMER", 1)])
def test_a_disk_key_of_the_users_own_is_named(manager, warnings):
    found = problems(
        spec_of({"a": GPU}),
        GetEbsDefaultKmsKeyId={"KmsKeyId": "arn:aws:kms:us-east-1:123456789012:key/1"},
        DescribeKey={"KeyMetadata": {"KeyManager": manager}},
    )
    assert ["AWSServiceRoleForAutoScaling" in each for each in found] == [True] * warnings


@pytest.mark.parametrize("association", [{"Main": True}, {"SubnetId": NETWORK["subnets"][0]}])
@pytest.mark.parametrize(
    ("route", "public", "words"),
    [
        ({"NatGatewayId": "nat-1"}, False, None),
        ({"GatewayId": "igw-1"}, True, None),
        ({"GatewayId": "igw-1"}, False, "no public address"),
        ({"NatGatewayId": "nat-1", "State": "blackhole"}, False, "no route"),
        ({"DestinationCidrBlock": "10.0.0.0/16"}, True, "no route"),
    ],
)
def test_a_subnet_with_no_way_out_is_named(association, route, public, words):
    subnet = {"SubnetId": NETWORK["subnets"][0], "AvailabilityZone": "a", "MapPublicIpOnLaunch": public}
    table = {"Associations": [association], "Routes": [{"DestinationCidrBlock": "0.0.0.0/0"} | route]}
    found = problems(
        spec_of({"a": GPU}, network=NETWORK),
        DescribeSubnets={"Subnets": [subnet]},
        DescribeRouteTables={"RouteTables": [table]},
    )
    assert [words in each for each in found] == ([True] if words else [])


def test_a_region_without_function_urls_can_have_no_webhook(tmp_path):
    github = {"org": "acme", "token_parameter": "/t", "webhook_secret_parameter": "/w"}
    found = problems(
        spec_of({"a": GPU}, region="eu-central-2", ci={"github": github}),
        GetParameter=refusal("AccessDeniedException"),
        GetFunctionUrlConfig=refusal("AccessDeniedException", NO_URLS),
    )
    assert found[-1].startswith("error: Lambda has no function URLs in eu-central-2")
    error = {
        "address": "module.reconciler.aws_lambda_function_url.webhook[0]",
        "summary": f"creating Lambda Function URL: AccessDeniedException: {NO_URLS}",
    }
    assert "Remove webhook_secret_parameter" in explain("apply", [error], [], tmp_path).hint
