"""Changes the types of a model's tensors."""

from unity_ggml.quantize.encode import ErrorReport, encode
from unity_ggml.quantize.recipes import RECIPES, Plan, Recipe, plan_types, recipe_named

__all__ = ["RECIPES", "ErrorReport", "Plan", "Recipe", "encode", "plan_types", "recipe_named"]
