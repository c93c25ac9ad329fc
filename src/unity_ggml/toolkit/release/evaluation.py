"""Measures a release's files against their source, on the author's test set."""

from __future__ import annotations

import hashlib
import json
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import cached_property
from pathlib import Path
from typing import Any

from unity_ggml.base.errors import UnityError, errors_about
from unity_ggml.converter.hub.hashes import sha256_of
from unity_ggml.formats import Model
from unity_ggml.formats.protocol import LANGUAGE_MODEL
from unity_ggml.native_loader import NativeError, TranslateOptions
from unity_ggml.native_loader.languages import find_language
from unity_ggml.packages import require
from unity_ggml.toolkit.comparison import aligned, compare_models
from unity_ggml.toolkit.comparison.cases import Cases
from unity_ggml.toolkit.comparison.results import Estimate


@dataclass(frozen=True)
class Evaluation(Cases):
    @staticmethod
    def of(
        texts: Iterable[str] | None,
        audio: Sequence[Path],
        references: Iterable[str] | None,
        options: TranslateOptions,
    ) -> Evaluation | None:
        """Returns the test set, read and checked, if there is one. A lone recording is none."""
        if texts is None and references is None and len(audio) < 2:
            if any(options.values()):
                raise UnityError("--from, --to and --beam-size are for a test set; give --input")
            return None
        require("a test set", "jiwer", "sacrebleu")
        from unity_ggml.toolkit.comparison.measure import read_recording  # Slow to import.

        given = [texts] if isinstance(texts, str) else texts or ()
        lines, expected = aligned(given, len(audio), references)
        if not lines and not audio:
            raise UnityError("the test set is empty")
        for recording in audio:
            read_recording(recording)
        return Evaluation(lines, audio, expected, options)

    def check_suits(self, model: Model) -> None:
        """Raises before any file is built, if the model cannot take the test."""
        if self.audio and "speech_encoder" not in model.layers:
            raise UnityError("this model takes no speech; leave out --audio")
        is_language_model = model.protocol.role == LANGUAGE_MODEL
        if self.texts and "text_encoder" not in model.layers and not is_language_model:
            raise UnityError("this model takes no text; leave out --input")
        if self.references and "text_decoder" not in model.layers:
            raise UnityError("this model writes no text; leave out --references")
        if is_language_model and any(self.options.values()):
            raise UnityError("a language model takes no --from, --to or --beam-size")
        if (target := self.options.get("tgt_lang")) and model.protocol.targets:
            with errors_about("--to", NativeError):
                find_language(target, model.protocol.targets)

    @cached_property
    def sha256(self) -> str:
        """Stands for the test set in the manifest, which holds none of its text."""
        described = [self.texts, [*map(sha256_of, self.audio)], self.references, self.options]
        return hashlib.sha256(json.dumps(described).encode()).hexdigest()

    def measure(self, base: Path, files: Sequence[Path], **runtime: Any) -> list[dict[str, Any]]:
        """Returns what the manifest says of each file. It has no times, which would vary."""
        found = compare_models(
            base,
            files,
            texts=self.texts,
            audio=self.audio,
            references=self.references,
            src_lang=self.options.get("src_lang"),
            tgt_lang=self.options.get("tgt_lang"),
            beam_size=self.options.get("beam_size"),
            **runtime,
        )
        shared = {
            "sha256": self.sha256,
            "lines": len(self.texts),
            "recordings": len(self.audio),
            "positions": found.num_positions,
            "language": found.language,
            "beam_size": self.options.get("beam_size"),
            "judge": asdict(found.judge) if found.judge else None,
            "source": _rounded(found.base.figures),
        }
        return [
            {
                **shared,
                "figures": _rounded(each.figures),
                "differences": _rounded(each.differences),
                "verdict": verdict,
            }
            for each, verdict in zip(found.files, found.verdicts, strict=True)
        ]


def _rounded(figures: Mapping[str, Estimate]) -> dict[str, list[float]]:
    return {key: [float(f"{number:.6g}") for number in each] for key, each in figures.items()}
