"""Recognises a model that was saved for another runtime, so that it is refused as what it is."""

from __future__ import annotations

import re
from collections.abc import Iterable
from pathlib import Path, PurePosixPath
from typing import NoReturn

from unity_ggml.base.errors import UnityError
from unity_ggml.converter.supported import CHECKPOINT_SUFFIXES

_CTRANSLATE2_WEIGHTS = "model.bin"
# That file starts with a version, and then the length and the name of a class: `TransformerSpec`.
_CTRANSLATE2_START = re.compile(rb".\0\0\0.\0\w+Spec\0", re.DOTALL)

_ORIGINAL = "convert the model that it was made from"
_SAVE_FOR_PYTORCH = (
    "load it in transformers 4 with `from_{}=True`, and convert what `save_pretrained` then writes"
)
# The name of a file of weights, what it then is, and what to do instead.
_KINDS = (
    (re.escape(_CTRANSLATE2_WEIGHTS), "a CTranslate2 model", _ORIGINAL),
    (r".*\.(onnx|ort|onnx[._]data)", "an ONNX export", _ORIGINAL),
    (r"openvino_.*\.(bin|xml)", "an OpenVINO export", _ORIGINAL),
    (r".*\.(mlmodel|mlmodelc|mlpackage)", "a Core ML export", _ORIGINAL),
    (r".*\.tflite", "a TensorFlow Lite export", _ORIGINAL),
    (r".*\.engine", "a TensorRT engine", _ORIGINAL),
    (r"saved_model\.pb|.*\.ckpt-\d+\.index", "a TensorFlow model", _ORIGINAL),
    (r"tf_model.*\.h5", "a TensorFlow model", _SAVE_FOR_PYTORCH.format("tf")),
    (r"flax_model.*\.msgpack", "a Flax model", _SAVE_FOR_PYTORCH.format("flax")),
    (r"weights\.npz", "an MLX model", _ORIGINAL),
    (r"rust_model\.ot", "a rust-bert model", _ORIGINAL),
)
_NOT_WEIGHTS = ("training_args.bin", "optimizer.pt", "scheduler.pt", "rng_state.pth")


def refuse_export(where: object, names: Iterable[str]) -> None:
    """Raises if the only weights among these files are another runtime's."""
    files = [PurePosixPath(name) for name in sorted(names)]
    exports = {file: kind for kind in _KINDS for file in files if re.fullmatch(kind[0], file.name)}
    others = (file for file in files if file not in exports and file.name not in _NOT_WEIGHTS)
    if any(len(file.parts) == 1 and file.suffix in CHECKPOINT_SUFFIXES for file in others):
        return
    for file, (_, what, advice) in exports.items():
        raise UnityError(f"{where} is {what} ({file}), which does not convert; {advice}")
    for file in files:
        if file.suffix.lower() in (".gguf", ".ggml"):
            raise UnityError(f"{where} holds no checkpoint, but {file}, which is converted already")


def refuse_mlx(where: object) -> NoReturn:
    """Raises for a Whisper model that has MLX's config or tensor names."""
    raise UnityError(f"{where} is an MLX model, which does not convert; {_ORIGINAL}")


def refuse_local_export(path: Path) -> None:
    """Does what `refuse_export` does, for one file, or for a folder and those directly in it."""
    if path.is_dir():
        found = {each.relative_to(path): each for each in (*path.glob("*"), *path.glob("*/*"))}
    else:
        found = {Path(path.name): path}
    # A PyTorch checkpoint may have CTranslate2's plain name, so its first bytes decide.
    for name, file in list(found.items()):
        if name.name == _CTRANSLATE2_WEIGHTS and not _is_ctranslate2(file):
            if len(name.parts) == 1:
                return
            del found[name]
    refuse_export(path, (name.as_posix() for name in found))


def _is_ctranslate2(path: Path) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return bool(_CTRANSLATE2_START.match(stream.read(64)))
