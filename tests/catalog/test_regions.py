"""The region table and the workers' S3 client, against botocore's partitions."""

import botocore.session
import pytest

from agent.aws import S3Bucket
from provisioner.catalog.regions import is_commercial, partitions
from tests.support import check_spec, spec_of

POOLS = {"cpu": {"os": "debian-12", "instance": "c5.large"}}
PARTITIONS = {
    region: partition
    for partition in botocore.session.get_session().get_data("partitions")["partitions"]
    for region in partition["regions"]
    if not region.endswith("-global")
}


def test_every_known_region_is_botocores_and_makes_a_clean_spec():
    assert partitions().items() <= {region: each["id"] for region, each in PARTITIONS.items()}.items()
    assert [region for region in partitions() if check_spec(spec_of(POOLS, region=region)).diagnostics] == []


@pytest.mark.parametrize(
    ("typed", "nearest"),
    [("us-east-9", "us-east-1"), ("eu-northwest-1", "eu-north-1"), ("us-gov-east-2", "us-gov-east-1")],
)
def test_an_unknown_region_warns_and_names_the_nearest(typed, nearest):
    checked = check_spec(spec_of(POOLS, region=typed))
    (found,) = checked.diagnostics
    assert (found.rule, found.severity, found.line) == ("unknown-region", "warning", 2)
    assert repr(nearest) in found.hint
    assert checked.fleet
    assert is_commercial(typed) == ("gov" not in typed)


def test_workers_find_s3_in_every_partition(monkeypatch):
    monkeypatch.delenv("AWS_ENDPOINT_URL", raising=False)
    # Loading the certificates for each region would take seconds.
    monkeypatch.setattr("ssl.create_default_context", lambda: None)
    hosts = {
        region: S3Bucket(None, region, "bucket").endpoint.removeprefix("https://") for region in PARTITIONS
    }
    assert hosts == {
        region: f"s3.{region}.{each['outputs']['dnsSuffix']}" for region, each in PARTITIONS.items()
    }
