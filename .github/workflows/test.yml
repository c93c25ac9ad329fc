name: Test

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        targets: [lint demo test, test-sanitize]
    steps:
      - uses: actions/checkout@v5
        with:
          persist-credentials: false
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install --yes qemu-user libclang-rt-dev
      - env:
          TARGETS: ${{ matrix.targets }}
        run: xargs make <<< "$TARGETS"
