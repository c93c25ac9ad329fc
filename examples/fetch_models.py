"""Downloads t5-small and whisper-tiny into the hub's cache, while `make demo` compiles the runtime.

    fetch_models.py MARKER

It makes the file MARKER if the hub was within reach. Otherwise the demo goes on without them.
"""

import sys
from pathlib import Path

import huggingface_hub

REPOSITORIES = "google-t5/t5-small", "openai/whisper-tiny"

marker = Path(sys.argv[1])
marker.unlink(missing_ok=True)
try:
    for repository in REPOSITORIES:
        url = huggingface_hub.hf_hub_url(repository, "config.json")
        huggingface_hub.get_hf_file_metadata(url)
except Exception:  # Its HTTP client, and so its errors, vary with its version.
    sys.exit()
for repository in REPOSITORIES:
    for name in "config.json", "model.safetensors", "tokenizer.json":
        huggingface_hub.hf_hub_download(repository, name)
marker.parent.mkdir(parents=True, exist_ok=True)
marker.touch()
