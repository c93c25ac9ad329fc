"""Builds and proves the files of one type in one container."""

from __future__ import annotations

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unity_ggml.base.output import atomic_output
from unity_ggml.base.progress import Progress
from unity_ggml.converter.hub.hashes import sha256_of
from unity_ggml.formats import GGUF, LEGACY, WHISPER_CPP, Model, container_for, read_file
from unity_ggml.formats.gguf_file import split_layouts
from unity_ggml.formats.storage import write_layout
from unity_ggml.native_loader import NativeModel
from unity_ggml.quantize import Calibration, Recipe, encode, plan_types
from unity_ggml.toolkit.conversion import write_model
from unity_ggml.toolkit.conversion.paths import file_stem
from unity_ggml.toolkit.release import whisper_cpp
from unity_ggml.toolkit.release.check import check_model
from unity_ggml.toolkit.verify import VerificationError, verify_file
from unity_ggml.toolkit.verify.inputs import Inputs


@dataclass(frozen=True)
class Builder:
    source: Model
    inputs: Inputs
    calibration: Calibration | None
    max_file_bytes: int
    threads: int | None
    progress: Progress | None
    device: str
    untrimmed: Model
    """What `source` was before any trimming, against which files are verified."""

    def build(self, recipe: Recipe, suffix: str, folder: Path) -> dict[str, Any]:
        """Writes a file or its parts in `folder`, and returns what the manifest says of them."""
        path = folder / f"{file_stem(self.source.name)}.{recipe.name}{suffix}"
        if container_for(path, self.source) is not WHISPER_CPP:
            return self._build(recipe, path)
        name = whisper_cpp.file_name(self.source, recipe.name)
        command = whisper_cpp.command(self.source, name)
        return self._build(recipe, folder / name) | {"whisper_cpp": command}

    def _build(self, recipe: Recipe, path: Path) -> dict[str, Any]:
        paths, num_parameters = self._write(recipe, path)
        report = verify_file(
            paths[0],
            self.untrimmed,
            self.inputs,
            threads=self.threads,
            device=self.device,
        )
        if not report.ok:
            raise VerificationError(report, f"{path.name} failed, so the release was not written")
        check_model(paths[0], threads=self.threads, device=self.device).raise_if_failed()
        files = [{"name": p.name, "bytes": p.stat().st_size, "sha256": sha256_of(p)} for p in paths]
        size = sum(p.stat().st_size for p in paths)
        return {
            "files": files,
            "bytes": size,
            "bits_per_weight": round(8 * size / max(1, num_parameters), 2),
            "verification": {
                "ok": report.ok,
                "layers": len(report.layers),
                "notes": list(report.notes),
            },
            "quality": {name: float(f"{value:.2g}") for name, value in report.quality.items()},
        }

    def _write(self, recipe: Recipe, path: Path) -> tuple[list[Path], int]:
        """Writes the model with its probes, and returns its files and its number of weights.

        Probes are computed on the rounded weights, so a draft without them is written first. A
        `.bin` has no room for them.
        """
        from unity_ggml.toolkit.release.probe_maker import make_probes  # This imports torch.

        has_room = container_for(path, self.source) not in (LEGACY, WHISPER_CPP)
        draft = path.with_name(f".draft{path.suffix}") if has_room else path
        write_model(
            self.source,
            draft,
            recipe,
            calibration=self.calibration,
            threads=self.threads,
            progress=self.progress,
        )
        model = read_file(draft).model
        if not has_room:
            return [path], model.num_parameters
        with NativeModel(draft, 1) as native:
            probes = make_probes(model, native)
        num_parameters = model.num_parameters

        # Quantizing is slow, so those weights are copied from the draft. The others make the
        # largest files, and are quick to encode again, so their draft goes before they need room.
        if not model.is_quantized:
            container = container_for(path, model)
            model = encode(
                container.arrange(self.source), plan_types(self.source, recipe, container)
            )
            draft.unlink()
        paths = self._write_parts(replace(model, probes=probes), path)
        del model  # Windows cannot remove a file that is open.
        draft.unlink(missing_ok=True)
        return paths, num_parameters

    def _write_parts(self, model: Model, path: Path) -> list[Path]:
        container = container_for(path, model)
        if container is GGUF:
            layouts = split_layouts(model, path, self.max_file_bytes)
        else:
            layouts = {path: container.layout(model)}
        for part, layout in layouts.items():
            with atomic_output(part) as temporary:
                write_layout(
                    layout, temporary, self.threads, self.progress, container.has_checksums
                )
        return list(layouts)
