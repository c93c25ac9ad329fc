"""Reads the installed `unity.h`."""

import re

from unity_ggml.native_loader import install_prefix


def declarations():
    """The header on one line, without its comments and preprocessor lines."""
    header = (install_prefix() / "include/unity.h").read_text()
    code = re.sub(r"/\*.*?\*/|^#.*?$", "", header, flags=re.DOTALL | re.MULTILINE)
    return " ".join(code.split())
