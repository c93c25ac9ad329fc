"""The released import path of `unity_ggml.calibration.sensitivity`."""

from unity_ggml.calibration.sensitivity import Totals, measure_sensitivities

__all__ = ["Totals", "measure_sensitivities"]
