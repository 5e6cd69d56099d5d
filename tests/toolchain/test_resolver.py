import pytest

from provisioner import catalog
from provisioner.spec.models import Pool
from provisioner.spec.values import OPERATING_SYSTEMS
from provisioner.toolchain.findings import examine, severity
from provisioner.toolchain.picks import ResolvedPool, picks
from provisioner.toolchain.target import types_by_family
from tests.support import check_spec, spec_of

FACTS = catalog.load()
RELEASES = [release.version for series in FACTS.cuda.values() for release in series.releases]
GPU_TYPES = [types_by_family()[name][-1].name for name, family in FACTS.families.items() if family.gpu]
WRITTEN_BACK = ("cuda", "cuda_arch", "driver", "gcc", "msvc", "cudnn", "nccl", "tensorrt", "cache", "disk")


def resolved(**pool):
    checked = check_spec(spec_of({"p": {"os": "ubuntu-24.04", **pool}}))
    assert checked.fleet, checked.diagnostics
    return picks(checked.fleet.pools["p"])


@pytest.mark.parametrize(
    ("pool", "expected"),
    [
        (
            {"instance": ["g6.xlarge", "g5.xlarge"], "cuda": 12.8},
            {"cuda_arch": ["8.6", "8.9"], "driver": "580", "driver_flavour": "proprietary", "gcc": "13"},
        ),
        ({"instance": "g6.xlarge", "cuda": 13.2}, {"driver": "620", "driver_flavour": "open"}),
        ({"instance": ["g6.xlarge", "g7.2xlarge"], "cuda": 12.8}, {"driver": "620", "cuda_arch": ["8.9", "12.0"]}),
        ({"instance": "p5.48xlarge", "cuda": 12.8}, {"fabric_manager": True}),
        ({"instance": "p5.4xlarge", "cuda": 12.8}, {"fabric_manager": False}),
        ({"instance": "g6f.xlarge", "cuda": 12.8}, {"driver_flavour": "grid"}),
        ({"instance": "g5g.xlarge", "cuda": 12.8}, {"arch": "arm64"}),
        ({"instance": "c7i.large", "cuda": 12.8}, {"driver": None, "cuda_arch": []}),
        ({"instance": "g5.xlarge", "cuda": 12.2, "cuda_source": "conda"}, {"cuda": "12.2.2", "gcc": "12"}),
        ({"instance": "p3dn.24xlarge", "cuda": 12.8, "cudnn": True}, {"cudnn": "9.10.2.21"}),
        ({"instance": "g5.xlarge", "cuda": 12.8, "cudnn": "9.1"}, {"cudnn": "9.1.1.17"}),
        ({"instance": "g5.xlarge", "os": "ubuntu-22.04", "cuda": 11.8, "tensorrt": 8, "cudnn": True}, {"cudnn": "8.9.7.29"}),
        ({"instance": "g5.xlarge", "os": "windows-2022", "cuda": 12.8}, {"msvc": "14.44", "gcc": None}),
        ({"instance": "g5.xlarge", "os": "windows-2022", "cuda": 12.1}, {"msvc": "14.29"}),
        ({"instance": "g6f.xlarge", "os": "windows-2022", "cuda": 12.8}, {"driver_version": "582.16"}),
        ({"instance": "p6-b200.48xlarge", "cuda": 13}, {"cuda": "13.4.3", "driver": "615"}),
        ({"instance": "g5.xlarge", "cuda": 13, "driver": 580}, {"cuda": "13.0.2"}),
        ({"instance": "g5.xlarge", "os": "windows-2019", "cuda": 12.8}, {"driver": "535"}),
        ({"instance": "g5.xlarge", "os": "windows-2019", "cuda": 13.0}, {"driver_version": "580.88"}),
        ({"instance": "c12g.large"}, {"arch": "arm64", "driver": None}),
        ({"instance": "g9.xlarge", "cuda": 13.0}, {"driver": max(FACTS.drivers), "driver_flavour": "open"}),
    ],
)  # fmt: skip
def test_picks(pool, expected):
    found = resolved(**pool)
    assert {key: found[key] for key in expected} == expected


def errors(findings):
    return [name for name, finding in findings.items() if severity(name, finding) == "error"]


@pytest.mark.parametrize("os", OPERATING_SYSTEMS)
def test_every_release_and_gpu_is_refused_or_its_picks_pass_when_written_back(os, quick):
    accepted = 0
    for instance in GPU_TYPES:
        for cuda in [*FACTS.cuda, *RELEASES][:: 11 if quick else 1]:
            for more in ({}, {"cuda_source": "conda", "cudnn": "true"}):
                fields = {"os": os, "instance": instance, "cuda": cuda, **more}
                toolchain, findings = examine(Pool(**fields))
                if errors(findings):
                    assert all(finding.message for finding in findings.values())
                    continue
                accepted += 1
                assert toolchain.cuda, fields
                assert toolchain.driver or instance.startswith(("g4ad", "dl1", "trn")), fields
                chosen = picks(ResolvedPool("p", Pool(**fields), toolchain))
                again, findings = examine(Pool(**fields | {key: chosen[key] for key in WRITTEN_BACK}))
                assert (again, errors(findings)) == (toolchain, []), fields
    assert accepted > (10 if quick else 100)
