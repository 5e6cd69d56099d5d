name: GPU
on:
  workflow_dispatch:
  push:
    paths: [.github/workflows/gpu.yml]  # remove this to run on every push
jobs:
  gpu:
    runs-on: $labels
    steps:
      - uses: actions/checkout@v4
      - run: nvidia-smi
