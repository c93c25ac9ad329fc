"""Code asks for traits, so that a new architecture needs no edits outside its own files."""

import ast

from tests.support import ROOT

PACKAGES = ["converter", "formats", "native_loader", "quantize", "src"]
CODECS_OF_ONE_ARCHITECTURE = {
    "formats/conventions.py",
    "formats/legacy_file.py",
    "formats/whisper_file.py",
}


def mentions_the_architecture(node):
    is_attribute = isinstance(node, ast.Attribute) and node.attr == "architecture"
    return is_attribute or (isinstance(node, ast.Constant) and node.value == "general.architecture")


def compares_the_architecture(path):
    tree = ast.parse(path.read_text(encoding="utf-8"))
    comparisons = (node for node in ast.walk(tree) if isinstance(node, ast.Compare))
    return any(mentions_the_architecture(node) for each in comparisons for node in ast.walk(each))


def test_only_a_codec_compares_an_architectures_name():
    paths = (path for package in PACKAGES for path in (ROOT / package).rglob("*.py"))
    found = {path.relative_to(ROOT).as_posix() for path in paths if compares_the_architecture(path)}
    assert found == CODECS_OF_ONE_ARCHITECTURE
