"""Publishes model files with their proofs, and checks them downstream."""

from unity_ggml.release.check import CheckReport, check_model
from unity_ggml.release.publish import gather_releases, release_model

__all__ = ["CheckReport", "check_model", "gather_releases", "release_model"]
