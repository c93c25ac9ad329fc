"""Key rules for fairseq2, whose names are ours."""

from __future__ import annotations

from unity_ggml.converter.keys import KeyRules
from unity_ggml.formats import Model


def rules_for(declared: Model) -> KeyRules:
    if declared.architecture == "nllb":
        return KeyRules(rename=[(r"^text_", "", "text_")])
    return KeyRules()
