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
        targets: [lint demo test, test-sanitize, test-web]
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: sudo apt-get update && sudo apt-get install --yes qemu-user libclang-rt-dev
      - if: matrix.targets == 'test-web'
        uses: mamba-org/setup-micromamba@v2
      - env:
          TARGETS: ${{ matrix.targets }}
          # PyPI's PyTorch brings gigabytes of CUDA, for which a runner has no room.
          PIP_EXTRA_INDEX_URL: https://download.pytorch.org/whl/cpu
          PIP_NO_CACHE_DIR: "1"
        run: xargs make <<< "$TARGETS"

  # The package's own bounds, with no constraints file.
  versions:
    runs-on: ubuntu-24.04
    strategy:
      fail-fast: false
      matrix:
        include:
          - { packages: oldest, python: "3.10" }
          - { packages: newest, python: "3.14" }
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          # The last one builds the wheel.
          python-version: |
            ${{ matrix.python }}
            3.11
      - env:
          PACKAGES: ${{ matrix.packages }}
        run: make "test-versions-$PACKAGES"
