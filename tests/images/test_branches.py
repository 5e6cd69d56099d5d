"""What `bake --prune` must leave, by real git."""

import pytest

from provisioner.errors import FleetError
from provisioner.images.branches import named_in_git
from tests.hosts.test_mirror import commit, git, write


def pin(number):
    return f"pools: {{gpu: {{baked: {{id: ami-{number:017x}}}}}}}\r\n"


def named(folder, fetch=True):
    return {int(id[4:], 16) for id in named_in_git(folder / "ci/fleet.yaml", print, fetch=fetch)}


@pytest.mark.parametrize("cloning", ["", "--depth=1", "--single-branch", "--filter=blob:none"])
def test_every_branch_and_worktree_counts_whether_it_was_fetched_or_not(tmp_path, cloning):
    origin, clone = tmp_path / "origin", tmp_path / "clone"
    commit(origin, {"ci/fleet.lock": pin(99)})
    commit(origin, {"ci/fleet.lock": pin(1)})
    commit(origin, {"README": pin(98)})
    git(origin, "config uploadpack.allowFilter true")
    git(tmp_path, f"clone {cloning} file://{origin} {clone}")
    git(origin, "checkout -b unfetched")
    git(origin, "mv ci moved")
    commit(origin, {"moved/fleet.lock": pin(2)})
    git(clone, "checkout -b local")
    commit(clone, {"ci/fleet.lock": pin(3), "other.yml": pin(4)})
    commit(clone, {"README": ""})
    git(clone, "checkout main")
    git(clone, f"worktree add --detach {tmp_path}/linked")
    commit(tmp_path / "linked", {"ci/fleet.lock": pin(5)})
    write(tmp_path / "linked", {"ci/fleet.lock": pin(6)})
    refs = git(clone, "for-each-ref")

    assert named(clone, fetch=False) == {1, 3, 4, 5, 6}
    assert named(clone) == {1, 2, 3, 4, 5, 6}
    assert git(clone, "for-each-ref") == refs


def test_a_remote_that_cannot_be_read_stops_it(tmp_path):
    assert named(tmp_path) == set()
    commit(tmp_path, {"ci/fleet.lock": pin(1)})
    git(tmp_path, "update-ref refs/remotes/origin/old HEAD")
    commit(tmp_path, {"ci/fleet.lock": pin(2)})
    git(tmp_path, f"remote add origin {tmp_path}/gone")
    with pytest.raises(FleetError, match="a branch of origin may pin it"):
        named(tmp_path)
    assert named(tmp_path, fetch=False) == {1, 2}
