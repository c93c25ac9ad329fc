"""Key rules for fairseq2, whose names are ours."""

from __future__ import annotations

from unity_ggml.converter.keys import KeyRules
from unity_ggml.formats import Model
from unity_ggml.formats.architectures import traits_of


def rules_for(declared: Model) -> KeyRules:
    if prefix := traits_of(declared).added_prefix:
        return KeyRules(rename=[(f"^{prefix}", "", prefix)])  # A key may have it or not.
    return KeyRules()
