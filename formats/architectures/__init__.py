"""One declaration per architecture: a config, and a function from it to a `Model` of no tensors."""

from __future__ import annotations

from unity_ggml.formats.architectures import bart, mpt, nllb, t5, unity, whisper
from unity_ggml.formats.architectures.traits import Traits
from unity_ggml.formats.model import Model

# An architecture that is not listed has the default traits.
_TRAITS = {
    bart.MBART: bart.MBART_TRAITS,
    mpt.NAME: mpt.TRAITS,
    nllb.NAME: nllb.TRAITS,
    t5.NAME: t5.TRAITS,
    unity.NAME: unity.TRAITS,
    whisper.NAME: whisper.TRAITS,
}


def traits_of(model: Model) -> Traits:
    return _TRAITS.get(model.architecture, Traits())
