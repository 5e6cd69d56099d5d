"""Who gets whose entries on booted workers, from the reconciler's grant to a real compile."""

import json
import re

from tests.workers.sandbox.hosts import host_up

# With no launcher, as a Makefile does. Each file is new to the caches until a job has compiled it.
COMPILE = """
for name in NAMES; do
  echo "int main() { return sizeof \\"$name\\"; }" >$name.c
  ccache --zero-stats >/dev/null
  cc -c $name.c && cc $name.o -o $name
  ccache --print-stats | grep -qE '^(direct|preprocessed)_cache_hit\\s1' && how=hit || how=miss
  ./$name || echo "$name $? $how"
done
"""
# As GitHub's client asks, at the address that the runner was given.
ARCHIVES = """
call() {
  curl -fsS -d '{"version": "1", "size_bytes": "1", "key": "'$2'"}' \\
    "http://$FLEET_ACTIONS_CACHE/twirp/github.actions.results.api.v1.CacheService/$1"
}
for name in NAMES; do
  if call GetCacheEntryDownloadURL $name | grep -q '"ok": true'; then
    echo "$name restored"
  else
    curl -fsS -X PUT -d x "$(call CreateCacheEntry $name | grep -o 'http[^"]*')"
    call FinalizeCacheEntryUpload $name >/dev/null
  fi
done
"""
SCRATCH = """
echo "$FLEET_SCRATCH" | aws s3 cp - "$FLEET_SCRATCH/file"
aws s3 cp "$FLEET_SCRATCH/file" -
"""


def built(booted, names, *origin, then=""):
    """Each program's exit code and how it was made, the archives that were there, and the service's hits."""
    script = (COMPILE + ARCHIVES).replace("NAMES", names) + then + "curl --silent $FLEET_CACHE_URL/status"
    done = booted.run("sandbox", "job", "build", *origin, "--", script)
    assert "without the shared cache" not in done.stdout + done.stderr, booted.logs()
    # A worker sends its last entries before it reports that it is done.
    worker = re.search(r"(i-[0-9a-f]+) took the job", done.stderr)[1]
    booted.wait_for(lambda: worker not in booted.instances())
    *lines, status = done.stdout.splitlines()
    return lines, json.loads(status)["hits"]


def test_a_fork_reads_mains_entries_main_never_the_forks_and_another_repository_neither(booted):
    masked = f"s3://{booted.bucket()}/scratch/***"
    assert built(booted, "trunk", then=SCRATCH) == (["trunk 6 miss", masked], 0)
    only_mains = (["trunk 6 hit", "stranger 9 miss", "trunk restored"], 1)
    assert built(booted, "trunk stranger", "--fork") == only_mains
    # What a host compiles is no more trusted than a fork's.
    with host_up(booted, "build", "warmed"):
        booted.run("reconcile", "--sandbox")
        on_host = booted.run("run", "warmed", "--sandbox", "--", COMPILE.replace("NAMES", "trunk stranger"))
        assert on_host.stdout.splitlines() == only_mains[0][:2]
    assert built(booted, "trunk stranger") == only_mains
    assert built(booted, "trunk stranger", "--repo", "acme/second") == (
        ["trunk 6 miss", "stranger 9 miss"],
        0,
    )
