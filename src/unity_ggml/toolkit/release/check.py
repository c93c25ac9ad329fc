"""Checks a model file or a release, with no source and no PyTorch."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

from unity_ggml.base.errors import errors_about, listing
from unity_ggml.base.inputs import PathLike
from unity_ggml.base.output import PART_SUFFIX
from unity_ggml.converter.hub.hashes import sha256_of
from unity_ggml.formats import GGML, Model, UnityError, read_file
from unity_ggml.formats.containers import SUFFIXES
from unity_ggml.locating.manifest import MANIFEST, file_names, page_names
from unity_ggml.native_loader import NativeError, NativeModel, check_device
from unity_ggml.toolkit.release.card import CARD
from unity_ggml.toolkit.release.manifest import read_manifest
from unity_ggml.toolkit.release.probes import replay
from unity_ggml.toolkit.release.sums import SUMS, read_sums


@dataclass(frozen=True)
class Finding:
    path: str
    ok: bool
    detail: str
    """What was checked or, with the path, what is wrong."""


@dataclass(frozen=True)
class CheckReport:
    findings: Sequence[Finding]

    @property
    def ok(self) -> bool:
        return all(finding.ok for finding in self.findings)

    def raise_if_failed(self) -> None:
        if not self.ok:
            raise UnityError("\n".join(each.detail for each in self.findings if not each.ok))

    def to_json(self) -> dict[str, Any]:
        return {"ok": self.ok, "files": [asdict(finding) for finding in self.findings]}


def check_model(path: PathLike, *, threads: int | None = None, device: str = "cpu") -> CheckReport:
    """Checks a model file, or a release's folder, and returns what it found in each file."""
    path = Path(path)
    check_device(device)
    if not path.is_dir():
        return CheckReport([_check_file(path, threads, device)])
    firsts = (each for each in model_files(path) if not is_later_part(each.name))
    return CheckReport(
        [*check_sums(path), *(_check_file(each, threads, device) for each in firsts)]
    )


def model_files(folder: Path) -> list[Path]:
    visible = (path for path in folder.iterdir() if not path.name.startswith("."))
    return sorted(path for path in visible if path.suffix.lower() in SUFFIXES)


def is_later_part(name: str) -> bool:
    """Returns whether the file is a part of a split model, other than the first."""
    part = PART_SUFFIX.search(name)
    return part is not None and not part[0].startswith("-00001")


def check_sums(folder: Path) -> Iterator[Finding]:
    """Yields a finding for each file that disagrees with `SHA256SUMS`, or one that all agree."""
    try:
        sums = read_sums(folder)
        is_release = MANIFEST in sums and (folder / MANIFEST).is_file()
        manifest = read_manifest(folder) if is_release else {}
    except UnityError as error:
        yield Finding(str(folder / SUMS), False, str(error))
        return
    declared = [*file_names(manifest.get("variants", [])), *page_names(manifest)]
    models = model_files(folder)
    expected_files = [*models, *(folder / name for name in declared)]
    problems = {p: f"not listed in {SUMS}" for p in expected_files if p.name not in sums}
    if not models:
        problems[folder] = "it holds no model file"
    is_card_edited = False
    for name, expected in sums.items():
        if not (path := folder / name).is_file():
            problems[path] = f"listed in {SUMS}, but missing"
        elif name == CARD:
            is_card_edited = sha256_of(path) != expected
        elif sha256_of(path) != expected:
            problems[path] = f"its SHA-256 is not the one in {SUMS}"
    yield from (Finding(str(path), False, f"{path}: {why}") for path, why in problems.items())
    if problems:
        return
    if is_card_edited:
        detail = f"{CARD} was edited, as a card may be, and the other {len(sums) - 1} files match"
        yield Finding(str(folder / SUMS), True, detail)
    else:
        yield Finding(str(folder / SUMS), True, f"all {len(sums)} files match")


def _check_file(path: Path, threads: int | None, device: str) -> Finding:
    try:
        return Finding(str(path), True, _checks_passed(path, threads, device))
    except UnityError as error:
        return Finding(str(path), False, str(error))
    except OSError as error:
        return Finding(str(path), False, f"{error.filename or path}: {error.strerror}")


def _check_vocabulary(path: Path, model: Model, native: NativeModel) -> None:
    vocabulary, table = model.target_vocabulary or model.vocabulary, "final_proj.weight"
    if not vocabulary or table not in model.specs:
        return
    if (size := len(vocabulary.pieces)) != (rows := model.specs[table].shape[0]):
        raise UnityError(f"{path}: the vocabulary has {size:,} tokens, but the model has {rows:,}")
    with errors_about(path, NativeError):
        native.detokenize([])  # The runtime builds its tokenizer on first use.


def _checks_passed(path: Path, threads: int | None, device: str) -> str:
    """Returns a sentence on the checks that the file passed, or raises at the first that fails."""
    opened = read_file(path)
    opened.check_checksums()
    native = NativeModel(path, threads, device=device)
    _check_vocabulary(path, opened.model, native)
    if opened.format_version is None:
        reason = ""
        if opened.container is GGML:
            reason = ": Meta's converter wrote it, or it was cut before them"
        elif opened.parts[0].sealed is not None:
            reason = " for its matrices, which another program quantized"
        return f"it loads, but has no checksums{reason}"
    passed = f"the checksums of all {len(opened.model.tensors):,} tensors are right"
    if not opened.model.probes:
        return f"{passed}; it has no probes, which `release` adds"
    with errors_about(path):
        results = replay(native, opened.model.probes)
    if wrong := [
        f"{name}: error {error:.2g}, limit {limit:g}"
        for name, (error, limit) in results.items()
        if not error <= limit
    ]:
        title = f"{path}: the file is whole, but does not run right on the {native.kernels} kernels"
        raise UnityError("\n".join([title, *listing("wrong layers", wrong)]))
    return f"{passed}, and {len(results):,} layers run right on the {native.kernels} kernels"
