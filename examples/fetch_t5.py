"""Downloads t5-small into the hub's cache, while `make demo` compiles the runtime.

    fetch_t5.py MARKER

It makes the file MARKER if the hub was within reach. Otherwise the demo goes on without t5-small.
"""

import sys
from pathlib import Path

import huggingface_hub

REPOSITORY = "google-t5/t5-small"

marker = Path(sys.argv[1])
marker.unlink(missing_ok=True)
try:
    huggingface_hub.get_hf_file_metadata(huggingface_hub.hf_hub_url(REPOSITORY, "config.json"))
except Exception:  # Its HTTP client, and so its errors, vary with its version.
    sys.exit()
for name in "config.json", "model.safetensors", "tokenizer.json":
    huggingface_hub.hf_hub_download(REPOSITORY, name)
marker.parent.mkdir(parents=True, exist_ok=True)
marker.touch()
