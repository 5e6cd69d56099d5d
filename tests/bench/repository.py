"""A team's repository at any size: a spec in which no two pools are alike, workflows, and a runner file."""

import yaml

GITHUB = {"github": {"repos": "acme/app", "token_parameter": "/ci/token"}}
# Each has a number of its own in its scripts, so that none is read from a cache.
WORKFLOW = """\
on: {push: {branches: [main]}, pull_request: }
jobs:
  lint:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      - run: pipx run ruff check partNUMBER
  build:
    strategy:
      matrix:
        runner: [FIRST, SECOND]
        kind: [Debug, Release]
    runs-on: runs-on=${{ github.run_id }}/runner=${{ matrix.runner }}
    steps:
      - uses: actions/checkout@v6
      - run: |
          git submodule update --init partNUMBER
          ./ci/build partNUMBER ${{ matrix.kind }}
      - if: matrix.runner == 'SECOND' && github.ref == 'refs/heads/main'
        run: ./ci/publish build/partNUMBER.whl ${{ github.sha }}
"""


def distinct_pools(spec, count, value="old"):
    """The spec with that many pools. Copies would hide how a command grows, since equal pools are resolved once."""
    given, pools = list(spec["pools"].items()), {}
    for number in range(count):
        copy, index = divmod(number, len(given))
        name, pool = given[index]
        own = {"env": pool.get("env", {}) | {"SHARD": f"{value}-{number}"}}
        if number % 3 == 0:
            own |= {"permissions": {"s3": {"write": f"builds/{number}"}}, "admit": {"forks": True}}
        pools[f"{name}.{copy}" if copy else name] = pool | own
    return spec | {"pools": pools}


def write_repository(project, spec, count):
    """It has a workflow for every two pools, and every pool differs from the last commit's."""
    pools = distinct_pools(spec, count)["pools"]
    names, folder = list(pools), project.folder / ".github" / "workflows"
    folder.mkdir(parents=True)
    for number, (first, second) in enumerate(zip(names[::2], names[1::2], strict=False)):
        text = WORKFLOW.replace("NUMBER", str(number)).replace("FIRST", first).replace("SECOND", second)
        (folder / f"{number}.yml").write_text(text)
    runners = {
        name: {"instance_type": first_type(pool), "os": "windows" if "windows" in pool["os"] else "linux"}
        for name, pool in pools.items()
    }
    (folder.parent / "scale-config.yml").write_text(yaml.safe_dump({"runner_types": runners}))
    project.commit(spec | {"ci": GITHUB, "pools": pools})
    project.write(distinct_pools(spec, count, "new") | {"ci": GITHUB})


def first_type(pool):
    return pool["instance"] if isinstance(pool["instance"], str) else pool["instance"][0]
