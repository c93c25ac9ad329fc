"""The released import path of `unity_ggml.calibration.examples`."""

from unity_ggml.calibration.examples import (
    DECODER,
    ENCODERS,
    NO_ENCODER,
    SPEECH,
    TEXT,
    Example,
    Runner,
    run_block,
)

__all__ = ["DECODER", "ENCODERS", "NO_ENCODER", "SPEECH", "TEXT", "Example", "Runner", "run_block"]
