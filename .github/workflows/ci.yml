name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

concurrency:
  group: ci-${{ github.ref }}
  cancel-in-progress: ${{ github.event_name == 'pull_request' }}

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 40
    env:
      # Servers run as local processes, as they do on a machine with no Docker engine.
      HEDGEROW_SERVICES: local
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-node@v5
        with:
          node-version: "26"
          cache: npm
      - uses: actions/setup-java@v5
        with:
          distribution: temurin
          java-version: "25"
      - uses: actions/setup-go@v6
        with:
          go-version: stable
          cache: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.15"
      - uses: mamba-org/setup-micromamba@v2
        with:
          init-shell: none
      - name: Install Maven and kcat
        run: sudo apt-get update -qq && sudo apt-get install -y -qq maven kcat
      - run: .ci/run
