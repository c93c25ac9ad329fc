name: Publish models

on:
  workflow_dispatch:
    inputs:
      models:
        description: A JSON list of card names.
        default: '["seamlessM4T_medium", "nllb-200_dense_distill_600m"]'
      types:
        description: A JSON list of types.
        default: '["f16", "q8_0", "q4_k_m"]'
      owner:
        description: The hub account that gets OWNER/MODEL-GGUF. If empty, nothing is uploaded.
        default: ""

permissions:
  contents: read

jobs:
  build:
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        model: ${{ fromJSON(inputs.models) }}
        type: ${{ fromJSON(inputs.types) }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: ./
        with:
          source: ${{ matrix.model }}
          types: ${{ matrix.type }}
      - uses: actions/upload-artifact@v7
        with:
          name: ${{ matrix.model }}+${{ matrix.type }}
          path: release
          compression-level: 0
          if-no-files-found: error

  # Only this job has the token, and it reads no checkpoint, so it needs no PyTorch.
  publish:
    needs: build
    runs-on: ubuntu-24.04
    strategy:
      matrix:
        model: ${{ fromJSON(inputs.models) }}
    steps:
      - uses: actions/checkout@v7
        with:
          persist-credentials: false
      - uses: actions/setup-python@v7
        with:
          python-version: "3.11"
      - run: python -m pip install --no-cache-dir --constraint constraints.txt ./lite
      - uses: actions/download-artifact@v8
        with:
          pattern: ${{ matrix.model }}+*
          path: built
      - name: Publish
        env:
          MODEL: ${{ matrix.model }}
          OWNER: ${{ inputs.owner }}
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        # A single artifact is unpacked into `built` itself, and several into a folder each.
        run: |
          mapfile -t releases < <(find built -name manifest.json -printf '%h\n')
          unity-ggml gather --out release --push "${OWNER:+$OWNER/$MODEL-GGUF}" "${releases[@]}"
