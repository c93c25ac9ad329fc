"""The ctypes binding against the C compiler. A mismatch corrupts memory and raises nothing."""

import ctypes
import re
from pathlib import Path

import pytest

from tests.helpers.c_header import declarations
from tests.support import ROOT, installed, program, run
from unity_ggml.native_loader import install_prefix
from unity_ggml.native_loader.library import library
from unity_ggml.native_loader.options import EmbedOptions, GenerateOptions, TranslateOptions

STRUCTURES = {
    name: getattr(library(), name)
    for name in re.findall(r"typedef struct (\w+) \{", declarations())
}


def field_names(structure):
    return [name for name, _ in structure._fields_]


@pytest.fixture(scope="module")
def c_layouts(tmp_path_factory):
    """What the C compiler makes of the header: `(offset, size)` by `Structure.field`."""
    lines = ["#include <stdio.h>", "#include <unity_quantize.h>", "int main(void) {"]
    for name, structure in STRUCTURES.items():
        lines.append(f'printf("{name} 0 %zu\\n", sizeof({name}));')
        for field in field_names(structure):
            offset, size = f"offsetof({name}, {field})", f"sizeof((({name}*)0)->{field})"
            lines.append(f'printf("{name}.{field} %zu %zu\\n", {offset}, {size});')
    lines.append("}")

    folder = tmp_path_factory.mktemp("layouts")
    source, executable = folder / "layouts.c", folder / "layouts"
    source.write_text("\n".join(lines))
    run(program("cc"), source, f"-I{install_prefix() / 'include'}", "-o", executable)
    rows = (line.split() for line in run(executable).stdout.splitlines())
    return {name: (int(offset), int(size)) for name, offset, size in rows}


@pytest.mark.parametrize("name", STRUCTURES)
def test_a_structure_has_the_headers_layout(name, c_layouts):
    structure = STRUCTURES[name]
    found = {name: (0, ctypes.sizeof(structure))}
    for field in field_names(structure):
        descriptor = getattr(structure, field)
        found[f"{name}.{field}"] = descriptor.offset, descriptor.size
    assert found == {key: c_layouts[key] for key in found}


@pytest.mark.parametrize("name", STRUCTURES)
def test_a_structure_has_every_field(name):
    """A small field that is left out can hide in padding, where it moves no other."""
    (body,) = re.findall(rf"typedef struct {name} \{{(.*?)\}}", declarations())
    # The name in `int64_t shape[4];`, or in `bool (*step)(void* user);`.
    fields = re.findall(r"(\w+)(?:\[\d+\]|\)\([^)]*\))?;", body)
    assert field_names(STRUCTURES[name]) == fields


def test_each_function_has_the_headers_number_of_arguments():
    for name, parameters in re.findall(r"UNITY_API [^;(]*\b(\w+)\((.*?)\);", declarations()):
        expected = 0 if parameters == "void" else len(parameters.split(","))
        assert len(getattr(library(), name).argtypes) == expected, name


@pytest.mark.parametrize("name", [name for name in STRUCTURES if name.endswith("options")])
def test_options_start_with_their_size_and_end_without_padding(name):
    structure = STRUCTURES[name]
    first, *_, last = field_names(structure)
    end = getattr(structure, last).offset + getattr(structure, last).size
    assert (first, end) == ("struct_size", ctypes.sizeof(structure))


@pytest.mark.parametrize(
    ("name", "keywords"),
    [
        ("unity_options", TranslateOptions),
        ("unity_embed_options", EmbedOptions),
        ("unity_generate_options", GenerateOptions),
    ],
)
def test_python_has_a_keyword_for_each_option(name, keywords):
    fields = set(field_names(STRUCTURES[name])) - {"struct_size", "user", "tgt_langs"}
    assert set(keywords.__annotations__) - {"model_defaults"} == fields


def test_mypy_catches_a_wrong_option():
    calls = [
        'text: unity_ggml.Translation = model.translate("a", tgt_lang="fra", beam_size=2)',
        'model.translate_each(["a"], beams=2)',
        'model.translate_audio("a.wav", beam_size="2")',
        'model.score_each(["a"], ["b"], n_best=2)',
        'model.embed("a", pooling="sum")',
        'model.generate("a", temprature=0)',
    ]
    lines = ['import unity_ggml; model = unity_ggml.load("x")', *calls]
    Path("user.py").write_text("\n".join(lines))
    Path("mypy.ini").write_text(
        f"[mypy]\nmypy_path = {ROOT / 'src'}\nfollow_imports = silent\n"
        # Nothing here needs the toolkit, which would bring in all of PyTorch.
        "[mypy-unity_ggml.toolkit.*,unity_ggml.converter.*,unity_ggml.formats.*,unity_ggml.media.*,"
        "unity_ggml.locating.*,unity_ggml.audio,numpy.*]\nfollow_imports = skip\n"
    )
    report = run(installed("mypy"), "user.py", status=1).stdout
    assert set(re.findall(r"^user.py:(\d): error", report, re.MULTILINE)) == set("34567")
