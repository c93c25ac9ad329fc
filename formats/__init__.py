"""The in-memory model, its architectures, and the containers that store it."""

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.containers import container_for, read_file, sniff_container
from unity_ggml.formats.ggml_file import GGML
from unity_ggml.formats.gguf_file import GGUF
from unity_ggml.formats.layer import Layer, Role, Value
from unity_ggml.formats.legacy_file import LEGACY
from unity_ggml.formats.model import Model
from unity_ggml.formats.storage import Container, ModelFile
from unity_ggml.formats.tensor import Tensor, TensorType
from unity_ggml.formats.vocabulary import Vocabulary
from unity_ggml.formats.whisper_file import WHISPER_CPP

__all__ = [
    "GGML",
    "GGUF",
    "LEGACY",
    "WHISPER_CPP",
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
