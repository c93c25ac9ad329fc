"""The calibration file: a zip of the second moments of each matrix's inputs.

It has no compression. Its entry `calibration.json` has the `version` (2), the `matrices`, and a few
`examples` of the input. For a trimmed model it also has `trimmed_tokens`, a CRC-32 of the
vocabulary that the examples' ids refer to.

The other entries describe a matrix's input, which has n columns. Matrices that take the same input
share its entries, and their field `inputs` gives the NAME.

    NAME/squares      Each column's mean square, in f32.
    NAME/factor       F, a thin matrix of n rows, in i8.
    NAME/residuals    A zlib stream of R above its diagonal, row by row, in i8. -128 stands for
                      the next outlier.
    NAME/outliers     The values of R that do not fit i8, in i16.
    NAME/fingerprint  For each matrix, some of its weights, by which the model is recognised.

The correlation of two columns is their mean product, divided by the roots of their mean squares.
Off the diagonal, the correlations are `F F' / 127^2 + step * R`. `step` is in the matrix's entry of
`matrices`, and is at most 1/512. That entry may also have a `caution`, from 0 to 0.5, by which
rounding trusts the moments less.

In place of the factor, residuals and outliers, version 1 has `NAME/correlations`, which is the
upper triangle in i16, with 32767 standing for 1.
"""

from __future__ import annotations

import errno
import json
import zipfile
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from unity_ggml.formats import Model, Tensor, TensorType, UnityError
from unity_ggml.formats.pieces import to_bytes
from unity_ggml.formats.tensor import Floats
from unity_ggml.formats.trimming import is_table
from unity_ggml.quantize.bounds import bounds_of
from unity_ggml.quantize.correlations import Packed, pack, symmetric, unpack

CALIBRATION_VERSION = 2
_INDEX = "calibration.json"
_VERSION_1_UNIT = 32767
_PACKED_PARTS = "factor", "residuals", "outliers"


class Moments(NamedTuple):
    squares: Floats
    """The mean square of each input."""
    correlations: Floats
    """The mean product of each pair, over the roots of their mean squares."""
    num_inputs: int
    caution: float = 0.0
    """A further share by which to doubt them, if the inputs were less varied than their number."""


def _fingerprint(tensor: Tensor) -> Floats:
    """Returns a sample of the weights, by which a calibration file recognises its model."""
    rows = np.linspace(0, tensor.num_rows - 1, 4).astype(int)
    return np.concatenate([tensor.floats(row, row + 1)[0, :256] for row in rows])


def _trimmed_tokens(model: Model) -> int | None:
    """Returns a checksum of the tokens that trimming left, or None for a whole vocabulary."""
    if not model.vocabulary or not model.vocabulary.trimming:
        return None
    return zlib.crc32(to_bytes("\0".join(model.vocabulary.pieces)))


class CalibrationWriter:
    def __init__(self, archive: zipfile.ZipFile, model: Model) -> None:
        self._archive, self._model = archive, model
        self._matrices: dict[str, dict[str, Any]] = {}

    def add(self, names: Sequence[str], products: Floats, count: int, caution: float = 0) -> None:
        """Writes the moments of the matrices `names`, which all take the same inputs.

        `products` is the sum of the outer products of `count` such inputs.
        """
        if not np.isfinite(products).all():
            raise UnityError(f"the inputs of {names[0]} are not finite; the weights are damaged")
        roots = np.sqrt(np.maximum(products.diagonal(), np.float32(1e-30)))
        correlations = np.divide(products, roots, dtype=np.float32)
        correlations /= roots[:, None]
        packed = pack(correlations, count)
        self._write(f"{names[0]}/squares", (products.diagonal() / count).astype("<f4").tobytes())
        for part in _PACKED_PARTS:
            self._write(f"{names[0]}/{part}", getattr(packed, part))
        for name in names:
            tensor = self._model.tensor(name)
            self._write(f"{name}/fingerprint", _fingerprint(tensor).tobytes())
            self._matrices[name] = {
                "inputs": names[0],
                "count": count,
                "step": packed.step,
                "type": str(tensor.type),
                **({"caution": caution} if caution else {}),
            }

    def finish(self, examples: Sequence[Mapping[str, Any]]) -> None:
        """Writes the file's index, with the examples that `quantize auto` will use."""
        index = {
            "version": CALIBRATION_VERSION,
            "model": self._model.name,
            "matrices": self._matrices,
            "examples": examples,
        }
        if trimmed := _trimmed_tokens(self._model):
            index["trimmed_tokens"] = trimmed
        self._archive.writestr(zipfile.ZipInfo(_INDEX), json.dumps(index))

    def _write(self, name: str, data: bytes) -> None:
        self._archive.writestr(zipfile.ZipInfo(name), data)


class Calibration:
    """An open calibration file that belongs to `model`. Several threads may read it."""

    def __init__(self, path: Path, model: Model) -> None:
        self.path, self._model = path, model
        with self.reading():
            self._archive = zipfile.ZipFile(path)
            index = json.loads(self._read(_INDEX))
            self._version = index["version"]
            if self._version not in (1, CALIBRATION_VERSION):
                raise UnityError(
                    f"{path}: calibration version {index['version']} is not known;"
                    " upgrade unity-ggml"
                )
            self.examples: Sequence[Mapping[str, Any]] = index["examples"]
            self._has_other_tokens = index.get("trimmed_tokens") != _trimmed_tokens(model)
            if self._has_other_tokens:
                self.examples = []  # Their ids mean other tokens here. The moments still hold.
            self._matrices = {n: each for n, each in index["matrices"].items() if n in model.specs}
            differing = [name for name in self._matrices if not self._matches(name)]
            if differing or not self._matrices:
                why = f"{differing[0]} differs" if differing else "they share no matrix"
                raise UnityError(
                    f"{path} was made from another model ({index['model']}): {why};"
                    " calibrate this one"
                )

    def __contains__(self, name: str) -> bool:
        return name in self._matrices

    def inputs_of(self, name: str) -> str:
        """Returns the key of a matrix's moments, which matrices with the same inputs share."""
        return str(self._matrices[name]["inputs"])

    def moments(self, name: str) -> Moments:
        size = self._model.tensor(name).row_size
        with self.reading():
            squares = np.frombuffer(self._read(f"{self.inputs_of(name)}/squares"), "<f4")
            caution = float(self._matrices[name].get("caution", 0))
            if not np.isfinite(squares).all() or squares.min() < 0 or not 0 <= caution <= 0.5:
                raise ValueError(name)
            return Moments(
                squares.reshape(size),
                self._correlations(name, size),
                max(1, int(float(self._matrices[name]["count"]))),
                caution,
            )

    def _correlations(self, name: str, size: int) -> Floats:
        inputs = self.inputs_of(name)
        if self._version == 1:
            levels = np.frombuffer(self._read(f"{inputs}/correlations"), "<i2")
            correlations: Floats = symmetric(levels, size) * np.float32(1 / _VERSION_1_UNIT)
            np.fill_diagonal(correlations, 1)
            return correlations
        parts = [self._read(f"{inputs}/{part}") for part in _PACKED_PARTS]
        return unpack(Packed(self._matrices[name]["step"], *parts), size)

    @contextmanager
    def reading(self) -> Iterator[None]:
        """Turns whatever a damaged file raises into one message."""
        try:
            yield
        except UnityError:
            raise
        except (
            *(zipfile.BadZipFile, zlib.error, EOFError, RuntimeError, OSError),
            *(LookupError, ValueError, TypeError, AttributeError, OverflowError),
        ) as error:
            # A damaged archive may give a negative offset, which fails with EINVAL.
            if isinstance(error, OSError) and error.errno != errno.EINVAL:
                raise
            raise UnityError(
                f"{self.path}: damaged, or not a file that `unity-ggml calibrate` wrote"
            ) from None

    def _read(self, name: str) -> bytes:
        if self._archive.getinfo(name).compress_type != zipfile.ZIP_STORED:
            raise ValueError(name)
        return self._archive.read(name)

    def _matches(self, name: str) -> bool:
        """Returns whether the model's tensor is the one that was calibrated, up to rounding."""
        tensor = self._model.tensor(name)
        type_then = TensorType[self._matrices[name]["type"].upper()]
        found = _fingerprint(tensor)
        expected = np.frombuffer(self._read(f"{name}/fingerprint"), "<f4")
        limit = sum(bounds_of(each).row for each in (tensor.type, type_then, TensorType.F16))
        squares_bytes = self._archive.getinfo(f"{self.inputs_of(name)}/squares").file_size
        same_size = squares_bytes == 4 * tensor.row_size
        if self._has_other_tokens and is_table(name):
            return same_size
        return (
            same_size
            and found.shape == expected.shape
            and bool(np.linalg.norm(found - expected) <= limit * np.linalg.norm(expected))
        )
