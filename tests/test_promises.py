"""Every Python name, import path, flag and C name that the manual mentions exists.

`test_manual.py` runs the examples. This covers the prose, and the examples that cannot run.
"""

import pkgutil
import re

import pytest

import unity_ggml
from tests.helpers.c_header import declarations
from tests.helpers.manual import examples_in
from tests.support import ROOT, installed, run
from unity_ggml.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


def spans_in(page):
    """Returns each piece of code in the page's prose."""
    prose = re.sub(r"```.*?```", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    return re.findall(r"`([^`]+)`", prose)


def python_in(page):
    return "\n".join([*spans_in(page), *(e.source for e in examples_in(page) if e.is_python)])


def exists(dotted_name):
    try:
        pkgutil.resolve_name(dotted_name)
    except (ImportError, AttributeError):
        return False
    return True


@every_page
def test_python_names_exist(page):
    names = re.findall(r"(?<![\w/])unity_ggml(?:\.\w+)+", python_in(page))
    text = page.read_text(encoding="utf-8")
    for module, imported in re.findall(r"from (unity_ggml[\w.]*) import ([\w, ]+)", text):
        names += [f"{module}.{name.split()[0]}" for name in imported.split(",")]
    assert [name for name in names if not exists(name)] == []


@every_page
def test_a_models_attributes_exist(page, model):
    names = re.findall(r"^model\.([a-z_]+)(?:[(\[]|$)", "\n".join(spans_in(page)), re.MULTILINE)
    file_suffixes = {"gguf", "ggml", "pt", "safetensors", "bin", "json", "yaml"}
    assert {name for name in names if not hasattr(model, name)} - file_suffixes == set()


@pytest.fixture(scope="module")
def flags():
    parameters = [each for command in main.commands.values() for each in command.params]
    ours = {flag for each in parameters for flag in (*each.opts, *each.secondary_opts)}
    console = run(installed("unity"), "--help").stdout
    benchmarks = "".join(path.read_text() for path in (ROOT / "benchmarks").glob("*.py"))
    return {*ours, *re.findall(r"--[\w-]+", console), *re.findall(r'"(--[\w-]+)"', benchmarks)}


@every_page
def test_flags_exist(page, flags):
    programs = {"unity", "unity-ggml", "convert-unity", *main.commands}
    ours = [each for each in spans_in(page) if each[0] == "-" or each.partition(" ")[0] in programs]
    shown = set(re.findall(r"(?<!\S)--[a-z][\w-]*", " ".join(ours)))
    assert shown - flags == set()


@every_page
def test_c_names_exist(page):
    shown = re.findall(r"^(?:unity|UNITY_ERROR|UNITY_FROM)_\w+", "\n".join(spans_in(page)), re.M)
    metrics = r"unity_\w+_(total|seconds|requests|jobs|texts)"
    others = {name for name in shown if re.fullmatch(metrics, name)}
    others |= {"unity_ggml", "unity_quantize", "unity_tiny"}  # A package, a header and a model.
    assert set(shown) - others - set(re.findall(r"\w+", declarations())) == set()


def test_every_exported_name_exists():
    assert [name for name in unity_ggml.__all__ if not exists(f"unity_ggml.{name}")] == []
    assert not exists("unity_ggml.load.absent") and not exists("unity_ggml.absent")
