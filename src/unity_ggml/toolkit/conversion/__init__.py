"""Convert, quantize and repack, which are all `write(encode(arrange(read(x))))`."""

from unity_ggml.toolkit.conversion.convert import convert_model
from unity_ggml.toolkit.conversion.quantize import quantize_model
from unity_ggml.toolkit.conversion.writing import Summary, preview, write_model

__all__ = ["Summary", "convert_model", "preview", "quantize_model", "write_model"]
