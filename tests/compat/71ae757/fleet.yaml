version: 1
name: released
region: us-east-1
account: "123456789012"
tags: {team: ci}
budget: 40000
mirror: https://mirror.example/vendors
permissions_boundary: arn:aws:iam::123456789012:policy/ci-boundary
alerts: {email: ci@example.com, spend: 3000, wait: 20m}
ci:
  github:
    org: acme
    repos: [acme/torch]
    token_parameter: /ci/token
    webhook_secret_parameter: /ci/hook
x-python: &python {python: 3.12, packages: [cmake, ninja]}
defaults:
  cuda: 12.8
  cudnn: 9
  conda: *python
pools:
  linux:
    os: ubuntu-24.04
    instance: [g6.xlarge, g5.xlarge]
    size: {min: 1, max: 3}
    disk: {size: 160, iops: 4000, throughput: 250}
    local_disk: true
    labels: [cuda]
    tags: {use: tests}
    job_timeout: 2h
    idle_timeout: 15m
    schedule:
      - {cron: 0 8 * * MON-FRI, timezone: Europe/Berlin, min: 2, max: 4}
    cuda: [12.8, 12.9]
    cuda_source: nvidia
    cuda_arch: [8.6, 8.9+PTX]
    driver: 580
    driver_flavour: open
    gcc: 13
    nccl: true
    tensorrt: 10.9
    packages: [libopenblas-dev]
    docker: {registry_mirror: https://hub.example}
    sudo: true
    cache: ccache
    env: {MAX_JOBS: 4}
    setup: [setup.sh]
    permissions:
      ecr: {pull: [ci/*], push: [ci/cache]}
      s3: {read: [datasets/ci], write: [artifacts]}
      secrets: [ci/hf-token]
      parameters: [/release/*]
    allow: {gcc-cuda: We patch nvcc's header.}
  windows:
    os: windows-2022
    instance: g4dn.2xlarge
    size: {min: 1, max: 2}
    spot: true
    msvc: 2022
  lint: {os: windows-2022, instance: c7i.xlarge, spot: prefer, cuda: null, cudnn: null, conda: null}
