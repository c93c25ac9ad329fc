"""Convert, quantize and repack, which are all `write(encode(arrange(read(x))))`."""

from unity_ggml.toolkit.conversion.convert import convert_model
from unity_ggml.toolkit.conversion.paths import PathLike, find_unquantized, output_path, recipe_file
from unity_ggml.toolkit.conversion.quantize import quantize_model
from unity_ggml.toolkit.conversion.summary import Summary
from unity_ggml.toolkit.conversion.writing import (
    check_requantizing,
    lacks_merges,
    preview,
    writable_container,
    write_model,
)

__all__ = [
    "PathLike",
    "Summary",
    "check_requantizing",
    "convert_model",
    "find_unquantized",
    "lacks_merges",
    "output_path",
    "preview",
    "quantize_model",
    "recipe_file",
    "writable_container",
    "write_model",
]
