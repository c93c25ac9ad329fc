"""Exits with 0 if t5-small can be downloaded, which `make demo` then does."""

import sys

import huggingface_hub

try:
    huggingface_hub.get_hf_file_metadata(
        huggingface_hub.hf_hub_url("google-t5/t5-small", "config.json")
    )
except Exception:  # Its HTTP client, and so its errors, vary with its version.
    sys.exit(1)
