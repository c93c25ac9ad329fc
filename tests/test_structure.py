"""The product's modules depend on each other in one direction, and a name means one class."""

import ast
from graphlib import TopologicalSorter
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
# Each part, and the others that it may import.
PARTS = {
    "formats": set(),
    "native_loader": set(),
    "converter": {"formats"},
    "quantize": {"formats", "native_loader"},
}


def parsed_modules(folder, package):
    trees = {}
    for path in (ROOT / folder).rglob("*.py"):
        name = ".".join([package, *path.relative_to(ROOT / folder).with_suffix("").parts])
        trees[name.removesuffix(".__init__")] = ast.parse(path.read_text("utf-8"))
    assert trees
    return trees


@pytest.fixture(scope="module")
def modules():
    trees = parsed_modules("src/unity_ggml", "unity_ggml")
    for part in PARTS:
        trees |= parsed_modules(part, f"unity_ggml.{part}")
    return trees


def packages_of(name):
    return {name[:index] for index, character in enumerate(name) if character == "."}


@pytest.fixture(scope="module")
def imports(modules):
    """What each module imports, also inside functions and for annotations alone."""
    graph = {}
    for name, tree in modules.items():
        named = set()
        for node in ast.walk(tree):
            if isinstance(node, ast.Import):
                named.update(alias.name for alias in node.names)
            elif isinstance(node, ast.ImportFrom):
                assert node.level == 0, f"{name} has a relative import"
                inner = (f"{node.module}.{alias.name}" for alias in node.names)
                named.update(each if each in modules else node.module for each in inner)
        # An import also runs the packages around its module, but for the importer's own.
        around = set().union(*map(packages_of, named)) - packages_of(name) - {name}
        graph[name] = (named | around) & modules.keys()
    return graph


def top_of(name):
    """Returns the package or module of `unity_ggml` that holds this one."""
    return name.removeprefix("unity_ggml.").partition(".")[0]


def test_no_modules_import_each_other(imports):
    TopologicalSorter(imports).prepare()  # Raises an error that lists the cycle.


def test_no_packages_import_each_other(imports):
    sorter = TopologicalSorter()
    for name, found in imports.items():
        sorter.add(top_of(name), *{top_of(each) for each in found} - {top_of(name)})
    sorter.prepare()


@pytest.mark.parametrize("part", PARTS)
def test_only_the_package_joins_the_four_parts(imports, part):
    used = {top_of(each) for name in imports if top_of(name) == part for each in imports[name]}
    assert used <= {part, "base", *PARTS[part]}


@pytest.mark.parametrize("name", ["Model", "Job", "Source", "Plan", "Fields", "Settings"])
def test_a_common_name_means_one_class(modules, name):
    homes = [
        module
        for module, tree in modules.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.ClassDef) and node.name == name
    ]
    assert len(homes) <= 1, homes
