"""Seeded sweeps: what is left to the resolver is clean where it can be, and every offered fix validates."""

import random
from itertools import product

import pytest

from provisioner.spec.models import Pool
from provisioner.spec.values import OPERATING_SYSTEMS
from provisioner.toolchain.findings import examine
from provisioner.toolchain.fits import matches
from provisioner.toolchain.reasons import reasons
from tests.support import bundle_files, check_spec, spec_of
from tests.toolchain.test_resolver import FACTS, GPU_TYPES, RELEASES

TYPES = [*GPU_TYPES, "g5.xlarge", "g4dn.xlarge", "c7i.large", "c7g.large"]
OPEN_CUDAS = ["11", "12", "13"] * 4 + [series for series in FACTS.cuda if int(series.partition(".")[0]) > 10]


def plain_pools(count):
    """Draw pools that name only an OS, a type and a CUDA version."""
    everything = list(product(OPERATING_SYSTEMS, TYPES, OPEN_CUDAS, ["nvidia", "nvidia", "conda"]))
    for os, instance, cuda, source in random.Random(20261229).sample(everything, count):
        yield {"os": os, "instance": instance, "cuda": cuda, "cuda_source": source}


def clean_choice(fields):
    """Search all that a user could have written out for a pool without findings."""
    system = FACTS.systems[fields["os"]]
    compilers = (
        [{"msvc": each} for each in FACTS.toolsets]
        if system.windows
        else [{"gcc": each} for each in system.gcc]
    )
    for release in filter(lambda release: matches(fields["cuda"], release), RELEASES):
        exact = fields | {"cuda": release}
        _, findings = examine(Pool(**exact))
        # No driver or compiler changes what these say.
        if any(name.startswith(("cuda-no", "gpu-", "instance-", "windows-", "boot-")) for name in findings):
            continue
        # A driver and a compiler never bear on each other, so each is searched alone.
        for choices in ([{"driver": each} for each in FACTS.drivers], compilers):
            exact |= min([{}, *choices], key=lambda choice: len(examine(Pool(**exact | choice))[1]))
        if not examine(Pool(**exact))[1]:
            return exact
    return None


def test_the_resolvers_picks_are_clean_wherever_a_clean_choice_exists(quick):
    clean = flagged = 0
    for fields in plain_pools(25 if quick else 500):
        if findings := examine(Pool(**fields))[1]:
            flagged += 1
            assert clean_choice(fields) is None, (fields, list(findings))
        else:
            clean += 1
    assert min(clean, flagged) > (3 if quick else 80)


def test_the_search_for_a_clean_choice_finds_one():
    assert clean_choice({"os": "ubuntu-24.04", "instance": "p6-b200.48xlarge", "cuda": "13"})


def random_pool(dice):
    optional = {
        "cuda": [*FACTS.cuda, *RELEASES[-30:], "12", "12.7", "14.0"],
        "cuda_source": ["conda", "nvidia"],
        "cuda_arch": [["7.5"], ["5.0", "9.0"], ["12.0"], ["4.2"]],
        "driver": [*FACTS.drivers, "550", "999"],
        "gcc": ["7", "11", "13", "14", "17"],
        "msvc": [*FACTS.toolsets, "2019", "2022", "2026", "2015"],
        "cudnn": ["true", "7", "8", "9", "9.12", "10"],
        "nccl": ["true", "2.18", "3"],
        "tensorrt": ["true", "8", "10", "10.9"],
        "disk": [8, 32, 200],
        "cache": ["clcache", "ccache"],
        "conda": [{"python": "3.12", "packages": ["mkl", "cmake"]}],
        "env": [{"a": "1", "A": "2", "MY_TOKEN": "3"}],
        "docker": [True],
    }
    chosen = {
        key: dice.choice(values)
        for key, values in optional.items()
        if dice.random() < (0.9 if key == "cuda" else 0.2)
    }
    types = dice.sample([*TYPES, "g9.large", "g5.xlage"], dice.choice([1, 1, 1, 2]))
    return {"os": dice.choice(OPERATING_SYSTEMS), "instance": types, **chosen}


def test_every_offered_fix_validates_and_every_accepted_pool_renders(quick):
    dice, cleared, rendered = random.Random(20261225), set(), 0
    for pool in [
        *plain_pools(12 if quick else 100),
        *(random_pool(dice) for _ in range(6 if quick else 100)),
    ]:
        # The pool is given as defaults, so that each fix is laid over it as the spec's own rules say.
        checked = check_spec(spec_of({"p": {}}, defaults=pool))
        if checked.fleet:
            rendered += bool(bundle_files(checked.fleet, checked.fleet.pools["p"]))
            assert_reasons_agree(checked)
        fixes = {}
        for diagnostic in checked.diagnostics:
            assert (
                not diagnostic.fix or fixes.setdefault(diagnostic.line, diagnostic.fix) == diagnostic.fix
            ), pool
            assert diagnostic.fix or diagnostic.severity == "warning", (pool, diagnostic)
            if diagnostic.fix:
                after = check_spec(spec_of({"p": diagnostic.fix}, defaults=pool))
                assert after.fleet, (pool, diagnostic)
                assert diagnostic.rule not in {d.rule for d in after.diagnostics}, (pool, diagnostic)
                cleared.add(diagnostic.rule)
    assert len(cleared) > (10 if quick else 35)
    assert rendered > (0 if quick else 20)


@pytest.mark.parametrize(
    ("fields", "fix"),
    [
        ({"os": "windows-2022", "cuda": "12.3", "msvc": "14.40"}, {"msvc": "14.29"}),
        ({"os": "ubuntu-22.04", "cuda": "13.2", "driver": "535"}, {"driver": "595"}),
        (
            {"os": "ubuntu-22.04", "instance": "g7e.2xlarge", "cuda": "12.8", "tensorrt": "8.6"},
            {"tensorrt": "10.8"},
        ),
    ],
)
def test_findings_on_one_line_offer_one_fix_that_clears_them_all(fields, fix):
    pool = {"instance": "g5.xlarge"} | fields
    first, *others = check_spec(spec_of({"p": pool})).diagnostics
    assert others
    assert all((each.line, each.fix) == (first.line, fix) for each in (first, *others))
    assert check_spec(spec_of({"p": pool | fix})).diagnostics == []


def test_errors_on_several_fields_agree_on_their_fix():
    tensorrt = {"version": "6.0", "url": "https://files.example/build.tgz", "sha256": "a" * 64}
    pool = {"os": "debian-12", "instance": "g6.xlarge", "cuda": "12.8", "nccl": "1.3.0", "tensorrt": tensorrt}
    found = check_spec(spec_of({"p": pool})).diagnostics
    assert len({each.line for each in found}) == 2
    assert all(each.fix == {"nccl": "2.18", "tensorrt": "10.0"} for each in found)


def assert_reasons_agree(checked):
    why = reasons(checked.fleet.pools["p"])
    for diagnostic in checked.diagnostics:
        pick = diagnostic.rule.partition("-")[0]
        if pick in ("cuda", "driver", "gcc", "msvc") and pick in why:
            assert diagnostic.rule in why[pick]
            assert "that fits" not in why[pick]
        if diagnostic.rule == "cuda-not-served":
            assert "known to serve" not in why["cuda"]
