"""A release's folder. Files are built in a hidden one inside it, and move out together."""

from __future__ import annotations

import json
import logging
import os
import shutil
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from unity_ggml.base.errors import UnityError
from unity_ggml.base.output import atomic_output
from unity_ggml.converter.hub.hashes import sha256_of
from unity_ggml.locating.choice import Entry
from unity_ggml.locating.manifest import MANIFEST, file_names, page_names
from unity_ggml.toolkit.release.authors_text import AuthorsText, with_authors_text
from unity_ggml.toolkit.release.card import CARD, model_card
from unity_ggml.toolkit.release.manifest import differences, identity_of, read_manifest
from unity_ggml.toolkit.release.sums import SUMS, format_sums

log = logging.getLogger(__name__)

_STAGING = ".unfinished"


def _write_json(path: Path, value: Any) -> None:
    _write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def _write_text(path: Path, text: str) -> None:
    with atomic_output(path) as temporary:
        temporary.write_bytes(text.encode(errors="replace"))
        _flush(temporary)


def _flush(path: Path) -> None:
    with path.open("rb+") as stream:
        os.fsync(stream.fileno())


def _copy(path: Path, folder: Path) -> dict[str, Any]:
    """Returns the manifest's entry for the copy."""
    copy = Path(shutil.copyfile(path, folder / path.name))
    _flush(copy)
    return {"name": copy.name, "bytes": copy.stat().st_size, "sha256": sha256_of(copy)}


class Folder:
    """Holds an earlier release of the same source, or nothing."""

    def __init__(self, path: Path, header: dict[str, Any]) -> None:
        self.path = path
        self._header = header
        self._staging = path / _STAGING
        self._work = self._staging / "work"
        self._earlier = self._read_earlier_release() if (path / MANIFEST).exists() else {}
        self._published: list[Entry] = self._earlier.get("variants", [])
        self._check_has_nothing_else()

    def _read_earlier_release(self) -> dict[str, Any]:
        """Returns its manifest, or raises if it cannot be added to."""
        manifest = read_manifest(self.path)
        if differing := list(differences(identity_of(self._header), manifest)):
            raise UnityError(
                f"{self.path} holds another release, whose manifest differs in"
                f" {' and '.join(differing)}; use another folder"
            )
        AuthorsText.read(self.path, manifest)  # This raises now if it would after the work.
        for file in manifest.get("page", ()):
            if (self.path / file["name"]).exists() and not _has(self.path, file):
                raise UnityError(
                    f"{self.path / file['name']} was changed, and would be lost; move it away"
                )
        return manifest

    def _check_has_nothing_else(self) -> None:
        ours = {*file_names([*self._published, *self._staged()]), *page_names(self._earlier)}
        if self._published:
            ours |= {MANIFEST, CARD, SUMS}
        visible = {each.name for each in self.path.iterdir() if not each.name.startswith(".")}
        if others := visible - ours:
            raise UnityError(
                f"{self.path} holds {min(others)}, which is not part of this release;"
                " use an empty folder"
            )

    @staticmethod
    @contextmanager
    def locked(path: Path, header: dict[str, Any], inputs: Iterable[Path] = ()) -> Iterator[Folder]:
        """Yields the folder, which no other process can write to until the block ends."""
        from filelock import FileLock, Timeout  # Slow to import.

        staging = Path(os.path.realpath(path / _STAGING))  # `path` may be a dangling link.
        for each in inputs:
            if each.resolve().is_relative_to(staging):
                raise UnityError(f"the input {each} is in {staging}, and would be lost; move it")
        staging.mkdir(parents=True, exist_ok=True)
        try:
            with FileLock(staging / "lock", timeout=0):
                try:
                    yield Folder(path, header)
                finally:
                    shutil.rmtree(staging / "work", ignore_errors=True)
        except Timeout:
            raise UnityError(f"another release is being written to {path}") from None
        finally:
            if not any(staging.glob("*.json")) and not (staging / "work").exists():
                shutil.rmtree(staging, ignore_errors=True)

    def finished(self, settings: Entry) -> Entry | None:
        """Returns the variant that has these settings, if its files are here and whole."""
        for entry in *self._staged(), *self._published:
            has_settings = all(entry.get(key) == value for key, value in settings.items())
            if has_settings and self._is_whole(entry):
                return entry
        return None

    def workspace(self) -> Path:
        """Returns an empty folder to build a variant in."""
        shutil.rmtree(self._work, ignore_errors=True)
        self._work.mkdir()
        return self._work

    def keep(self, entry: Entry) -> None:
        """Takes a variant that has passed from the workspace."""
        for name in file_names([entry]):
            _flush(self._work / name)
            (self._work / name).replace(self._staging / name)
        record = self._staging / f"{entry['type']}.{entry['format']}.json"
        _write_json(record, [self._header, entry])

    def with_earlier(self, entries: Sequence[Entry]) -> list[Entry]:
        """Returns the entries with those of any earlier release that stay, largest first."""
        new = {(entry["format"], entry["type"]): entry for entry in entries}
        kept = [old for old in self._published if self._stays(old, new)]
        return sorted([*kept, *new.values()], key=lambda entry: (-entry["bytes"], entry["type"]))

    def path_of(self, entry: Entry) -> Path:
        """Returns where a variant's file, or its first part, is now."""
        file = entry["files"][0]
        place = self._staging if _has(self._staging, file) else self.path
        return place / str(file["name"])

    def publish(
        self,
        variants: Sequence[Entry],
        gathered: Sequence[AuthorsText] = (),
        page: Sequence[Path] = (),
    ) -> dict[str, Any]:
        """Makes these variants the release, and returns the manifest.

        `page` has the files of its web page. With none, it keeps any page that it had.
        `SHA256SUMS` goes first and comes back last, so a folder that has it is always whole.
        """
        workspace = self.workspace()
        manifest: dict[str, Any] = {**self._header, "variants": variants}
        page_files = [_copy(path, workspace) for path in page or self._earlier_page()]
        if page_files:
            manifest["page"] = sorted(page_files, key=lambda file: file["name"])
        # The card is read only now, as its author may have gone on writing during the work.
        own = [AuthorsText.read(self.path, self._earlier)] if self._earlier else []
        _write_json(self._work / MANIFEST, manifest)
        _write_text(self._work / CARD, with_authors_text(model_card(manifest), [*own, *gathered]))
        sums = {name: sha256_of(self._work / name) for name in (MANIFEST, CARD)}
        sums |= {file["name"]: file["sha256"] for file in page_files}
        sums |= {file["name"]: file["sha256"] for entry in variants for file in entry["files"]}
        _write_text(self._work / SUMS, format_sums(sums))

        # From here on nothing needs space on the disk.
        (self.path / SUMS).unlink(missing_ok=True)
        for name in {*file_names(self._published), *page_names(self._earlier)} - sums.keys():
            (self.path / name).unlink(missing_ok=True)
        for name in file_names(self._staged()):
            staged = self._staging / name
            if staged.exists() and sums.get(name) == sha256_of(staged):
                staged.replace(self.path / name)
        for name in MANIFEST, *page_names(manifest), CARD, SUMS:
            (self._work / name).replace(self.path / name)
        for record in self._staging.glob("*.json"):
            record.unlink()
        return manifest

    def _earlier_page(self) -> list[Path]:
        """Returns the files of the earlier release's page, unless any is gone."""
        paths = [self.path / name for name in page_names(self._earlier)]
        if all(path.is_file() for path in paths):
            return paths
        log.warning("the page lacks some files, so it is dropped; --web writes it again")
        return []

    def _stays(self, old: Entry, new: Mapping[tuple[str, str], Entry]) -> bool:
        """Returns whether a variant of the earlier release is kept beside the new ones."""
        names = file_names([old])
        if successor := new.get((old["format"], old["type"])):
            settings = ("recipe", "original", "calibration", "audio", "split_size")
            if changed := [key for key in settings if successor.get(key) != old.get(key)]:
                log.warning("%s is replaced by one with another %s", names[0], changed[0])
            return False
        if self._is_whole(old):
            return True
        if any((self.path / name).exists() for name in names):
            raise UnityError(
                f"{self.path}: its {old['type']} is damaged; release that type too, or delete it"
            )
        log.warning("%s is gone, so the release no longer lists it", names[0])
        return False

    def _staged(self) -> list[Entry]:
        """Returns the variants of this source that have passed, and wait to be moved out."""
        identity = identity_of(self._header)
        records = (json.loads(path.read_bytes()) for path in sorted(self._staging.glob("*.json")))
        return [entry for header, entry in records if identity_of(header) == identity]

    def _is_whole(self, entry: Entry) -> bool:
        return all(_has(self._staging, file) or _has(self.path, file) for file in entry["files"])


def _has(place: Path, file: Mapping[str, Any]) -> bool:
    path: Path = place / file["name"]
    return path.is_file() and sha256_of(path) == str(file["sha256"])
