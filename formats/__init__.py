"""The in-memory model, its architectures, and the containers that store it."""

from typing import TYPE_CHECKING

from unity_ggml.base.errors import UnityError
from unity_ggml.base.lazy import lazy_attributes

if TYPE_CHECKING:
    from unity_ggml.formats.containers import (
        GGML,
        GGUF,
        LEGACY,
        container_for,
        read_file,
        sniff_container,
    )
    from unity_ggml.formats.layer import Layer, Role, Value
    from unity_ggml.formats.model import Model
    from unity_ggml.formats.storage import Container, ModelFile
    from unity_ggml.formats.tensor import Tensor, TensorType
    from unity_ggml.formats.vocabulary import Vocabulary
else:
    __getattr__, __dir__ = lazy_attributes(
        __name__,
        {
            "containers": [
                "GGML",
                "GGUF",
                "LEGACY",
                "container_for",
                "read_file",
                "sniff_container",
            ],
            "layer": ["Layer", "Role", "Value"],
            "model": ["Model"],
            "storage": ["Container", "ModelFile"],
            "tensor": ["Tensor", "TensorType"],
            "vocabulary": ["Vocabulary"],
        },
    )

__all__ = [
    "GGML",
    "GGUF",
    "LEGACY",
    "Container",
    "Layer",
    "Model",
    "ModelFile",
    "Role",
    "Tensor",
    "TensorType",
    "UnityError",
    "Value",
    "Vocabulary",
    "container_for",
    "read_file",
    "sniff_container",
]
