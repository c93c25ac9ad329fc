"""Builds and proves the files of one type in one container."""

from __future__ import annotations

import shutil
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unity_ggml.base.output import atomic_output
from unity_ggml.base.progress import Progress
from unity_ggml.converter.hub.hashes import sha256_of
from unity_ggml.formats import GGUF, LEGACY, WHISPER_CPP, Container, Model, container_for, read_file
from unity_ggml.formats.gguf_layout import split_layouts
from unity_ggml.formats.storage import write_layout
from unity_ggml.native_loader import NativeModel
from unity_ggml.quantize import Calibration, Recipe, encode, plan_types
from unity_ggml.toolkit.conversion import write_model
from unity_ggml.toolkit.conversion.paths import file_stem
from unity_ggml.toolkit.release import whisper_cpp
from unity_ggml.toolkit.release.check import check_model
from unity_ggml.toolkit.release.programs import other_programs
from unity_ggml.toolkit.release.ready_file import ReadyFile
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
        path = self._path(recipe.name, suffix, folder)
        return self._proved(self._write(recipe, path), path.name)

    def adopt(self, ready: ReadyFile, folder: Path) -> dict[str, Any]:
        """Does what `build` does, with the weights of a file that is quantized already."""
        path, model = self._path(ready.type, ready.suffix, folder), ready.opened.model
        if _has_room(ready.opened.container):
            labels = {key: getattr(self.source, key) for key in ("name", "license", "base_license")}
            paths = self._write_parts(replace(model, probes=_probes(ready.path), **labels), path)
        else:
            paths = [shutil.copyfile(ready.path, path)]
        is_calibrated = any(tensor.calibrated for tensor in model.tensors.values())
        return self._proved(paths, str(ready.path), ready.is_tuned) | {"calibrated": is_calibrated}

    def _path(self, type: str, suffix: str, folder: Path) -> Path:
        path = folder / f"{file_stem(self.source.name)}.{type}{suffix}"
        if container_for(path, self.source) is WHISPER_CPP:
            return folder / whisper_cpp.file_name(self.source, type)
        return path

    def _proved(self, paths: list[Path], name: str, is_tuned: bool = False) -> dict[str, Any]:
        """Returns what the manifest says of a file's parts, or raises if they fail."""
        report = verify_file(
            paths[0],
            self.untrimmed,
            self.inputs,
            threads=self.threads,
            device=self.device,
            tuned=is_tuned,
        )
        if not report.ok:
            raise VerificationError(report, f"{name} failed, so the release was not written")
        check_model(paths[0], threads=self.threads, device=self.device).raise_if_failed()
        files = [{"name": p.name, "bytes": p.stat().st_size, "sha256": sha256_of(p)} for p in paths]
        opened = read_file(paths[0])
        size = sum(p.stat().st_size for p in paths)
        return {
            "files": files,
            "bytes": size,
            "bits_per_weight": round(8 * size / max(1, opened.model.num_parameters), 2),
            "verification": {
                "ok": report.ok,
                "layers": len(report.layers),
                "notes": list(report.notes),
            },
            "quality": {name: float(f"{value:.2g}") for name, value in report.quality.items()},
            "programs": other_programs(opened, paths[0].name, self.source),
        }

    def _write(self, recipe: Recipe, path: Path) -> list[Path]:
        """Writes the model with its probes, and returns its files.

        Probes are computed on the rounded weights, so a draft without them is written first. A
        `.bin` has no room for them.
        """
        has_room = _has_room(container_for(path, self.source))
        draft = path.with_name(f".draft{path.suffix}") if has_room else path
        write_model(
            self.source,
            draft,
            recipe,
            calibration=self.calibration,
            threads=self.threads,
            progress=self.progress,
        )
        if not has_room:
            return [path]
        model, probes = read_file(draft).model, _probes(draft)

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
        return paths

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


def _has_room(container: Container) -> bool:
    """Returns whether it can hold probes and a name."""
    return container not in (LEGACY, WHISPER_CPP)


def _probes(path: Path) -> bytes:
    from unity_ggml.toolkit.release.probe_maker import make_probes  # This imports torch.

    with NativeModel(path, 1) as native:
        return make_probes(read_file(path).model, native)
