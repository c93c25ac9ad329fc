"""The runtime's folders depend on each other in one direction."""

import re
from pathlib import Path

SOURCE = Path(__file__).parents[2] / "native_loader" / "src"
# A folder may include only those before it.
ORDER = [
    *("base", "file", "compute", "compute/ggml"),
    *("compute/cpu", "compute/cpu/x86", "compute/cpu/arm", "compute/cpu/wasm", "compute/cpu/simd"),
    *("audio", "text", "search", "quantize", "layers", "model"),
    *("tasks", "tasks/generate", "tasks/speak", "tasks/translate", "tasks/transcribe"),
    *("tasks/corpus", "api"),
]
BEHIND_THE_SEAM = {folder for folder in ORDER if folder.startswith("compute/")}


def files_by_folder():
    files = [path for path in SOURCE.rglob("*") if path.suffix in (".h", ".cpp")]
    assert files
    return [(path.parent.relative_to(SOURCE).as_posix(), path) for path in files]


def included_folders(path):
    return re.findall(r'#include "(.+)/\w+\.h"', path.read_text(encoding="utf-8"))


def test_includes_go_one_way():
    for folder, path in files_by_folder():
        for included in included_folders(path):
            assert ORDER.index(included) <= ORDER.index(folder), f"{path} includes {included}/"


def test_only_the_api_knows_an_implementation_of_the_seam():
    for folder, path in files_by_folder():
        if folder not in {*BEHIND_THE_SEAM, "api"}:
            assert BEHIND_THE_SEAM.isdisjoint(included_folders(path)), path


def test_layers_and_tasks_build_no_nodes_of_their_own():
    """Each of ggml's operations takes a graph first."""
    for folder, path in files_by_folder():
        if ORDER.index(folder) >= ORDER.index("layers"):
            assert not re.findall(r"ggml_\w+\((?:ops\.)?graph\b", path.read_text("utf-8")), path
