"""The ctypes binding against `unity.h`. A mismatch there corrupts memory and raises nothing."""

import ctypes
import re

import pytest

from tests.helpers.c_header import declarations
from tests.support import program, run
from unity_ggml.native_loader import install_prefix, library, structures

STRUCTURES = {
    name: value
    for name, value in vars(structures).items()
    if isinstance(value, type) and issubclass(value, ctypes.Structure)
}


def c_name(name):
    if name == "Perplexity":
        return "unity_perplexity_result"  # `unity_perplexity` is the function.
    return "unity" + re.sub(r"[A-Z]", r"_\g<0>", name).lower()


def field_names(structure):
    return [name for name, _ in structure._fields_]


@pytest.fixture(scope="module")
def c_layouts(tmp_path_factory):
    """What the C compiler makes of the header: `(offset, size)` by `Structure.field`."""
    lines = ["#include <stdio.h>", "#include <unity.h>", "int main(void) {"]
    for name, structure in STRUCTURES.items():
        struct = c_name(name)
        lines.append(f'printf("{name} 0 %zu\\n", sizeof({struct}));')
        for field in field_names(structure):
            offset, size = f"offsetof({struct}, {field})", f"sizeof((({struct}*)0)->{field})"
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
    (body,) = re.findall(rf"typedef struct {c_name(name)} \{{(.*?)\}}", declarations())
    # The name in `int64_t shape[4];`, or in `bool (*step)(void* user);`.
    fields = re.findall(r"(\w+)(?:\[\d+\]|\)\([^)]*\))?;", body)
    assert field_names(STRUCTURES[name]) == fields


def test_each_function_has_the_headers_number_of_arguments():
    declared = {}
    for name, parameters in re.findall(r"UNITY_API [^;(]*\bunity_(\w+)\((.*?)\);", declarations()):
        declared[name] = 0 if parameters == "void" else len(parameters.split(","))
    bound = {name: len(arguments) for name, (_result, *arguments) in library._FUNCTIONS.items()}
    assert bound == {name: declared.get(name) for name in bound}
