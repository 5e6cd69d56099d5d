name: $name
region: $region
ci:
  github:
    repos: $repos
    token_parameter: /fleet/$name/github-token  # until there is an App
pools:
  linux-gpu:
    os: ubuntu-24.04
    instance: [g6.xlarge, g5.xlarge]  # the second, if AWS has none of the first
    size: {min: 0, max: 2}  # none runs while there is no job
    cuda: 12.8  # the driver and the compiler are picked to fit
    packages: [cmake, ninja-build]
    admit: {forks: false}  # strangers' pull requests get no worker
