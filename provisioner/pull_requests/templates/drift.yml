name: Check the fleet for drift

on:
  schedule:
    - cron: 17 3 * * *
  workflow_dispatch:

permissions: {}

env:
  SPEC: "@SPEC@"

jobs:
  drift:
    if: vars.FLEET_PLAN_ROLE != ''
    runs-on: ubuntu-latest
    permissions:
      contents: read
      id-token: write
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
      - uses: ./.github/actions/fleet
        with:
          role: ${{ vars.FLEET_PLAN_ROLE }}
      - run: fleet plan -f "$SPEC" --check --format markdown >> "$GITHUB_STEP_SUMMARY"
