"""What the catalog's rows make of a pool on Amazon Linux 2023."""

import pytest

from tests.support import check_spec, spec_of

OS = "amazon-linux-2023"


def check(**pool):
    return check_spec(spec_of({"a": {"os": OS, "instance": "g6.xlarge"} | pool}))


@pytest.mark.parametrize("instance", ["c7g.large", "g4dn.xlarge", "g5g.xlarge", "g6f.xlarge", "p5.48xlarge"])
def test_a_pool_with_cuda_and_docker_has_no_problem(instance):
    assert not check(instance=instance, cuda="12.9", cudnn="9", docker=True).diagnostics


@pytest.mark.parametrize(
    ("pool", "rule"),
    [
        ({"cuda": "12.4"}, "cuda-not-served"),
        ({"gcc": "12"}, "gcc-not-served"),
        ({"cuda": "12.8", "nccl": "2.13"}, "nccl-no-build"),
        ({"instance": "g5g.xlarge", "cuda": "12.9", "tensorrt": "10.4"}, "tensorrt-no-build"),
        ({"instance": "g5g.xlarge", "cuda": "13.0", "tensorrt": "10.14"}, "tensorrt-no-build"),
    ],
)
def test_what_is_not_served_is_refused(pool, rule):
    assert [each.rule for each in check(**pool).diagnostics] == [rule]


@pytest.mark.parametrize("pool", [{"cuda": "12.4"}, {"gcc": "8"}])
@pytest.mark.parametrize(
    ("os", "words"),
    [
        (OS, 'dnf would stop at "Unable to find a match"'),
        ("ubuntu-24.04", 'apt would stop at "Unable to locate'),
    ],
)
def test_a_refusal_quotes_the_systems_own_package_manager(os, words, pool):
    assert any(words in each.message for each in check(os=os, **pool).diagnostics)


def test_rpm_names_keep_their_capitals_and_underscores():
    names = ["gcc-c++", "ImageMagick", "perl-IPC-Cmd", "mod_ssl", "R", "SDL2-devel=2.30.3^1-1.amzn2023"]
    assert list(check(packages=names).fleet.pools["a"].spec.packages) == names


def test_debians_names_are_put_in_lower_case():
    pool = check(os="debian-12", packages=["ImageMagick", "imagemagick"]).fleet.pools["a"]
    assert pool.spec.packages == ("imagemagick",)


@pytest.mark.parametrize(
    ("os", "name"), [("debian-12", "mod_ssl"), ("debian-12", "R"), (OS, "--nogpgcheck"), (OS, "@development")]
)
def test_what_cannot_be_a_package_there_is_refused(os, name):
    (problem,) = check(os=os, packages=["jq", name]).diagnostics
    assert name in problem.message
    assert "is not an OS package" in problem.message


def test_nccl_comes_under_its_rpm_names():
    toolchain = check(cuda="13.5.0", nccl="2").fleet.pools["a"].toolchain
    assert [pin.partition("=")[0] for pin in toolchain.libraries["nccl"].apt] == ["libnccl", "libnccl-devel"]


@pytest.mark.slow
def test_both_architectures_and_another_of_amazons_images_apply_in_the_sandbox(project):
    older_kernel = "ssm:/aws/service/ami-amazon-linux-latest/al2023-ami-kernel-6.1-x86_64"
    pools = {
        "gpu": {"os": OS, "instance": "g6.xlarge", "cuda": "12.9", "docker": True, "size": 1},
        "arm": {"os": OS, "instance": "g5g.xlarge", "size": 1},
        "own": {"os": OS, "instance": "c7i.large", "image": older_kernel, "size": 1},
    }
    project.write(spec_of(pools))
    project.run("apply", "--sandbox", "--yes")
    ec2 = project.client("ec2")
    launched = [each for found in ec2.describe_instances()["Reservations"] for each in found["Instances"]]
    images = {
        each["InstanceType"]: ec2.describe_images(ImageIds=[each["ImageId"]])["Images"][0]
        for each in launched
    }
    assert {kind: (image["Architecture"], image["RootDeviceName"]) for kind, image in images.items()} == {
        "g6.xlarge": ("x86_64", "/dev/xvda"),
        "g5g.xlarge": ("arm64", "/dev/xvda"),
        "c7i.large": ("x86_64", "/dev/xvda"),
    }
