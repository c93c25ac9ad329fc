name: Wheels

on:
  push:
    tags: ["v*"]
  workflow_dispatch:

permissions:
  contents: read

jobs:
  # Every wheel carries the same WebAssembly, for `release --web`.
  web:
    runs-on: ubuntu-24.04
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: mamba-org/setup-micromamba@v2
      - run: make web
      - uses: actions/upload-artifact@v7
        with:
          name: web
          path: web/unity-*
          if-no-files-found: error

  wheel:
    needs: web
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v8
        with:
          name: web
          path: web
      - run: python -m pip install "cibuildwheel~=3.0"
      - run: python -m cibuildwheel --output-dir dist
        env:
          # PyPI's PyTorch brings gigabytes of CUDA, for which a runner has no room.
          CIBW_BEFORE_TEST_LINUX: pip install --no-deps --index-url https://download.pytorch.org/whl/cpu torch
      - uses: actions/upload-artifact@v7
        with:
          name: wheel-${{ matrix.os }}
          path: dist
          if-no-files-found: error
