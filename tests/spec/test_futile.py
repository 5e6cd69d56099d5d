"""A value either works or is an error."""

import pytest

from tests.spec.test_leaks import GITHUB, POOL, found, jenkins, pool, top
from tests.support import check_spec, spec_of

WINDOWS, ARM = {"os": "windows-2022"}, {"instance": "c7g.large"}


def github(**fields):
    return top(ci={"github": GITHUB | fields})


def grant(kind, access, item):
    return pool(permissions={kind: {access: item}})


@pytest.mark.parametrize(
    ("spec", "words"),
    [
        *((grant("ecr", access, "public.ecr.aws/a/b"), "ECR Public") for access in ("push", "pull")),
        (grant("ecr", "pull", "nvcr.io/nvidia/cuda"), "not that of a repository in ECR"),
        (grant("ecr", "pull", "123456789012.dkr.ecr.us-east-1.amazonaws.com"), "not that of a repository"),
        (grant("s3", "read", "data.s3.amazonaws.com/ci"), "not a bucket's name"),
        (pool(permissions={"policies": "arn:aws:iam::aws:policy/aws-service-role/A"}), "service-linked"),
        (
            pool(
                permissions={
                    "statements": [{"Effect": "Deny", "Action": "*", "Resource": "arn:aws-cn:s3:::a"}]
                }
            ),
            "partition aws-cn",
        ),
        (top(alerts={"topic": "arn:aws-cn:sns:us-east-1:123456789012:a"}), "partition aws-cn"),
        *((pool(labels=label), "would run on debian-12") for label in ("Windows", "macOS", "windows-latest")),
        *(
            (pool(labels=label), "would run on debian-12")
            for label in ("ubuntu-24.04", "debian-10", "win-64", "Windows-X64", "macos-14-large", "osx-arm64")
        ),
        (pool(labels="ubuntu-20.04", os="ubuntu-24.04"), "would run on ubuntu-24.04"),
        (pool(labels="windows-2016", **WINDOWS), "would run on windows-2022"),
        *((pool(labels=label), "would run on x86_64") for label in ("linux-arm64", "linux_aarch64")),
        *((pool(labels=label, **ARM), "would run on arm64") for label in ("linux-64", "linux-x86_64")),
        *((pool(labels=label, **WINDOWS), "would run on windows") for label in ("linux", "ubuntu-latest")),
        *((pool(labels=label), "would run on x86_64") for label in ("ARM64", "aarch64")),
        (pool(labels=["gpu", "X64"], **ARM), "would run on arm64"),
        (spec_of({"windows": POOL}, ci={"github": GITHUB}), "would run on debian-12"),
        (pool(warm=5000), "above max (1)"),
        (pool(warm=5, size={"max": 4}), "above max (4)"),
        *(
            (github(repos=each), "Write acme/app.")
            for each in ("https://github.com/acme/app", "git@github.com:acme/app.git", "github.com/acme/app/")
        ),
        *((github(repos=each), "Write OWNER/NAME") for each in ("acme/.git", "acme/..")),
        *(
            (github(api_url=each), "GitHub's API")
            for each in ("https://GitHub.com", "https://api.github.com/v3")
        ),
        (github(webhook_secret_parameter="/ci/token"), "cannot share"),
        (github(token_parameter="/aws/token"), "for itself"),
        (top(mirror="https://mirror.example:99999"), "no port 99999"),
        *((jenkins(allow_from=each), "No connection") for each in ("0.0.0.0", "127.0.0.1")),
        (jenkins(allow_from="::/0"), "IPv4"),
        (jenkins() | {"alerts": {"topic": "a", "wait": "5m"}}, "no alarm"),
        (top(alerts={"topic": "a", "spend": 9, "mute": "spend"}), "muted"),
        (pool(conda={"python": "3.12", "packages": "python=3.11"}), "both 3.12 and 3.11"),
        (pool(packages=["swig=4.1.0-0.2", "swig=4.2.0-2"]), "both 4.1.0-0.2 and"),
    ],
)
def test_what_could_never_work_is_an_error(spec, words):
    (error,) = (each for each in check_spec(spec).diagnostics if each.severity == "error")
    assert words in f"{error.message} {error.hint}"


@pytest.mark.parametrize(
    "spec",
    [
        grant("ecr", "pull", ["ci.base/cuda", "arn:aws:ecr:us-east-1:123456789012:repository/quay.io/a"]),
        pool(labels=["Linux", "x64", "debian-12", "ubuntu-latest", "cross-windows", "for-arm64"]),
        pool(labels="arm64", allow={"label-contradicts": "It cross-compiles."}),
        spec_of({"windows": POOL}),
        spec_of({"win-64": POOL, "linux-aarch64": POOL}, ci={"github": GITHUB}),
        pool(
            labels=["linux-64", "linux-x86_64", "debian12", "debian-12.5", "debian-64", "linux-arm64-cross"]
        ),
        pool(labels=["win-64", "windows-64", "windows-x64", "windows-2022-x64"], **WINDOWS),
        pool(labels=["ubuntu-24.04-arm", "ubuntu-24", "linux-arm64"], os="ubuntu-24.04", **ARM),
        pool(warm=4, schedule=[{"cron": "0 8 * * *", "max": 4}]),
        pool(conda={"python": "3.12", "packages": ["python=3.12.4", "cmake>=3", "cmake=4"]}),
    ],
)
def test_its_neighbours_pass(spec):
    assert found(spec) == []


def test_a_clones_name_is_its_repositorys():
    assert check_spec(github(repos=["Acme/App.git", "acme/app"])).fleet.spec.ci.github.repos == ("acme/app",)
