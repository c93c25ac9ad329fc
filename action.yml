name: Release a model with unity-ggml
description: Converts, quantizes and verifies a model into a folder, and can upload it to the hub.

inputs:
  source:
    description: A card name, a hub id, a folder or a checkpoint.
    required: true
  types:
    description: Types or recipe files, separated by commas.
    default: f16,q8_0
  formats:
    description: Any of gguf, ggml and bin, separated by commas.
    default: gguf
  parts:
    description: Keep only these of speech,text,t2u,vocoder.
    default: ""
  vocoder:
    description: A vocoder's card or checkpoint, for a model that brings none.
    default: ""
  languages:
    description: Keep only these languages and their tokens, separated by commas.
    default: ""
  web:
    description: If true, add a page that runs the model in a browser. Its WebAssembly is compiled first.
    default: "false"
  output:
    description: The release's folder.
    default: release
  push:
    description: A repository on the Hugging Face hub to upload to.
    default: ""
  hf-token:
    description: Needed to push, or to read a gated model.
    default: ""

runs:
  using: composite
  steps:
    - uses: actions/setup-python@v7
      with:
        python-version: "3.11"
    - if: inputs.web == 'true'
      uses: mamba-org/setup-micromamba@v2
    - if: inputs.web == 'true'
      name: Compile the WebAssembly
      shell: bash
      # The model needs the room that the compiler takes.
      run: |
        make -C "$GITHUB_ACTION_PATH" web
        rm -rf "$GITHUB_ACTION_PATH"/build/{web,emscripten,binaryen}
    - name: Install
      shell: bash
      env:
        PIP_NO_CACHE_DIR: "1"
      # On Linux, PyPI's PyTorch brings gigabytes of CUDA, for which a runner has no room.
      run: |
        constraints="$GITHUB_ACTION_PATH/constraints.txt"
        python -m pip install --constraint "$constraints" --no-deps \
          --index-url https://download.pytorch.org/whl/cpu torch
        python -m pip install --constraint "$constraints" "$GITHUB_ACTION_PATH"
    - name: Release
      shell: bash
      env:
        SOURCE: ${{ inputs.source }}
        TYPES: ${{ inputs.types }}
        FORMATS: ${{ inputs.formats }}
        PARTS: ${{ inputs.parts }}
        VOCODER: ${{ inputs.vocoder }}
        LANGUAGES: ${{ inputs.languages }}
        WEB: ${{ inputs.web }}
        OUTPUT: ${{ inputs.output }}
        PUSH: ${{ inputs.push }}
        HF_TOKEN: ${{ inputs.hf-token }}
      run: |
        case "$WEB" in
          true) page=--web ;;
          false | "") page= ;;
          *) echo "The input web must be true or false." >&2; exit 2 ;;
        esac
        unity-ggml release --types "$TYPES" --formats "$FORMATS" --parts "$PARTS" \
          --vocoder "$VOCODER" ${LANGUAGES:+--languages "$LANGUAGES"} $page \
          --out "$OUTPUT" --push "$PUSH" -- "$SOURCE"
