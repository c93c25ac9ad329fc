"""Changes the types of a model's tensors."""

from unity_ggml.quantize.encode import ErrorReport, encode
from unity_ggml.quantize.plan import plan_types
from unity_ggml.quantize.recipes import RECIPES, Recipe, recipe_named
from unity_ggml.quantize.statistics import Calibration

__all__ = [
    "RECIPES",
    "Calibration",
    "ErrorReport",
    "Recipe",
    "encode",
    "plan_types",
    "recipe_named",
]
