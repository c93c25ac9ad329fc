"""The layers in plain PyTorch, reading one weight at a time.

The tests hold this to the outputs of fairseq2 and transformers.
"""

from unity_ggml.toolkit.verify.reference import layers, listening, speaking
from unity_ggml.toolkit.verify.reference.features import log_mel, window_samples
from unity_ggml.toolkit.verify.reference.scope import Scope
from unity_ggml.toolkit.verify.reference.values import COARSEST_GPU, Array, read_rows

__all__ = ["COARSEST_GPU", "Array", "Reference", "log_mel", "read_rows", "window_samples"]


class Reference(Scope):
    kinds = layers.KINDS | listening.KINDS | speaking.KINDS
