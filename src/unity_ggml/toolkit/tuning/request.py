"""What a user asks of tuning, and what it reports."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path

from unity_ggml.base.errors import UnityError
from unity_ggml.base.inputs import PathLike
from unity_ggml.packages import require
from unity_ggml.toolkit.calibration.recordings import find_recordings


@dataclass(frozen=True)
class TuningStatus:
    """How far tuning has come. The figures are of data that it holds back from learning."""

    figure: str
    """Either "KL" or, for a model that predicts no tokens, "frame error"."""
    start: float
    """The figure of the file that `quantize` would have written without tuning."""
    best: float
    num_positions: int
    """How many tokens or frames the figures are of."""
    seconds_left: float


TuningProgress = Callable[[TuningStatus], None]


@dataclass(frozen=True)
class TuningRequest:
    seconds: float
    texts: Iterable[str] | None
    """None stands for the shipped text."""
    audio: Sequence[Path]
    src_lang: str | None
    tgt_langs: Sequence[str]

    @staticmethod
    def of(
        minutes: float | None,
        texts: Iterable[str] | None,
        audio: PathLike | Sequence[PathLike],
        src_lang: str | None,
        tgt_langs: str | Sequence[str],
    ) -> TuningRequest | None:
        if minutes is None:
            if texts is not None or audio or src_lang or tgt_langs:
                raise UnityError("--input, --audio, --from and --to are for --tune")
            return None
        if not 0 < minutes < math.inf:
            raise UnityError(f"--tune takes a number of minutes above 0, not {minutes:g}")
        require("--tune", "torch")
        return TuningRequest(
            60 * minutes,
            [texts] if isinstance(texts, str) else texts,
            find_recordings(audio),
            src_lang,
            [tgt_langs] if isinstance(tgt_langs, str) else tgt_langs,
        )
