"""Reads the installed headers."""

import re

from unity_ggml.native_loader import install_prefix


def declarations():
    """The headers on one line, without their comments and preprocessor lines."""
    header = "".join(path.read_text() for path in (install_prefix() / "include").glob("*.h"))
    code = re.sub(r"/\*.*?\*/|^#.*?$", "", header, flags=re.DOTALL | re.MULTILINE)
    return " ".join(code.split())
