"""Builds and proves the files of one type in one container."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from unity_ggml.conversion import write_model
from unity_ggml.formats import GGUF, Model, container_for, read_file
from unity_ggml.formats.gguf_file import split_layouts
from unity_ggml.formats.output import atomic_output
from unity_ggml.formats.storage import Layout, Progress, write_layout
from unity_ggml.native_loader import NativeModel
from unity_ggml.quantize import Calibration, Recipe
from unity_ggml.release.check import check_model
from unity_ggml.release.sums import sha256_of
from unity_ggml.verify import VerificationError, verify_file
from unity_ggml.verify.inputs import Inputs


@dataclass(frozen=True)
class Builder:
    source: Model
    inputs: Inputs
    calibration: Calibration | None
    max_file_bytes: int
    threads: int | None
    progress: Progress | None
    device: str = "cpu"
    untrimmed: Model | None = None
    """If `source` was trimmed, what it was before, against which files are verified."""

    def build(self, recipe: Recipe, path: Path) -> dict[str, Any]:
        """Writes `path` or its parts, and returns what the manifest says of them."""
        from unity_ggml.release.probe_maker import make_probes  # This imports torch.

        draft = path.with_name(f".draft{path.suffix}")
        options: dict[str, Any] = {"threads": self.threads, "progress": self.progress}
        write_model(self.source, draft, recipe, calibration=self.calibration, **options)
        model = read_file(draft).model
        model = replace(model, probes=make_probes(model, NativeModel(draft, 1)))
        layouts = self._layouts(model, path)
        for part, layout in layouts.items():
            with atomic_output(part) as temporary:
                write_layout(
                    layout, temporary, **options, has_checksums=container_for(path).has_checksums
                )
        paths, parameters = list(layouts), model.num_parameters
        del model, layouts, layout  # Windows cannot remove a file that is open.
        draft.unlink()

        report = verify_file(
            paths[0],
            self.untrimmed or self.source,
            self.inputs,
            threads=self.threads,
            device=self.device,
        )
        if not report.ok:
            raise VerificationError(report, f"{path.name} failed, so nothing was published")
        check_model(paths[0], threads=self.threads, device=self.device).raise_if_failed()
        files = [{"name": p.name, "bytes": p.stat().st_size, "sha256": sha256_of(p)} for p in paths]
        size = sum(p.stat().st_size for p in paths)
        return {
            "files": files,
            "bytes": size,
            "bits_per_weight": round(8 * size / max(1, parameters), 2),
            "verification": {
                "ok": report.ok,
                "layers": len(report.layers),
                "notes": list(report.notes),
            },
            "quality": {name: float(f"{value:.2g}") for name, value in report.quality.items()},
        }

    def _layouts(self, model: Model, path: Path) -> Mapping[Path, Layout]:
        if (container := container_for(path)) is GGUF:
            return split_layouts(model, path, self.max_file_bytes)
        return {path: container.layout(model)}
