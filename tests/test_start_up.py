"""Translating text imports only what it needs, since Python's start-up comes before the model's."""

import sys
from importlib import import_module
from pathlib import Path

import pytest

import unity_ggml
from tests.support import cli, run

SLOW_LIBRARIES = ["av", "filelock", "gguf", "huggingface_hub", "numpy", "torch", "tqdm", "yaml"]
OTHER_JOBS = ["converter", "formats", "quantize", "toolkit"]
NOT_FOR_TEXT = {*SLOW_LIBRARIES, *(f"unity_ggml.{name}" for name in OTHER_JOBS)}


def output_and_modules(script, *arguments):
    printed = run(sys.executable, "-c", f"import sys; {script}; print(*sys.modules)", *arguments)
    *output, modules = printed.stdout.splitlines()
    return output, set(modules.split())


def test_translating_text_from_python(tiny_file):
    script = (
        "import unity_ggml; model = unity_ggml.load(sys.argv[1]);"
        " print(model.translate('Three blue birds sing.', src_lang='eng', tgt_lang='fra'))"
    )
    output, modules = output_and_modules(script, tiny_file())
    assert output == ["Trois oiseaux bleus chantent."]
    assert modules & {*NOT_FOR_TEXT, "click", "regex"} == set()


@pytest.mark.parametrize("source", ["Three blue birds sing.", "--input=lines.txt"])
def test_translating_text_with_the_command(source, tiny_file):
    Path("lines.txt").write_text("Three blue birds sing.\n")
    script = "from unity_ggml.cli import main; main(standalone_mode=False)"
    arguments = "translate", tiny_file(), source, "--from=eng", "--to=fra"
    output, modules = output_and_modules(script, *arguments)
    assert output == ["Trois oiseaux bleus chantent."]
    assert modules & NOT_FOR_TEXT == set()


@pytest.mark.parametrize("name", ["unity_ggml", "unity_ggml.cli", "unity_ggml.jobs"])
def test_a_lazy_package_has_its_names_and_no_others(name):
    package = import_module(name)
    assert set(package.__all__) <= set(dir(package))
    assert all(hasattr(package, each) for each in package.__all__)
    assert not any(hasattr(package, each) for each in ["missing", "__main__", "a.b", ""])


def test_any_module_can_be_the_first_to_be_imported():
    """Nothing fixes the order of imports, so a cycle would show only from some starting points."""
    folder = Path(unity_ggml.__file__).parent
    packages = [path.parent.name for path in folder.glob("*/__init__.py")]
    modules = [path.stem for path in folder.glob("[a-z]*.py")]
    script = """
import importlib, sys
for name in sys.argv[1:]:
    for loaded in [each for each in sys.modules if each.startswith("unity_ggml")]:
        del sys.modules[loaded]
    getattr(importlib.import_module("unity_ggml"), name)
"""
    assert {"converter", "toolkit"} <= {*packages, *modules}
    run(sys.executable, "-c", script, *packages, *modules)


def test_help_lists_the_commands_and_an_unknown_one_is_refused():
    assert "Translate text, documents or speech." in cli("--help").stdout
    assert "No such command 'transalte'" in cli("transalte", status=2).stderr
