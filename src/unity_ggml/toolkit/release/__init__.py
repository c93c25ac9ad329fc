"""Publishes model files with their proofs, and checks them downstream."""

from unity_ggml.toolkit.release.check import CheckReport, check_model
from unity_ggml.toolkit.release.gathering import gather_releases
from unity_ggml.toolkit.release.publish import release_model

__all__ = ["CheckReport", "check_model", "gather_releases", "release_model"]
