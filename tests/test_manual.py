"""Runs the examples of the README and the manual, each page in order in a folder of its own.

Offline, the tiny model stands in for every published one. An example of a published model must then
succeed, but only `make test-real` compares its output, and only for t5-small and whisper-tiny.
"""

import contextlib
import io
import json
import os
import re
import shlex
import shutil
import socket
import subprocess
import sys
from pathlib import Path

import click
import pytest

import unity_ggml
from tests.helpers.manual import examples_in, matches
from tests.helpers.speaking_models import V1, save_speaking_model
from tests.support import GOLDENS, ROOT, TINY, read_json, shared
from unity_ggml.cli import main

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
T5 = "google-t5/t5-small"
SMALL_SOURCES, SMALL_FILES = f"{T5}|openai/whisper-tiny", "t5-small|whisper-tiny"
REAL_PAGES = [
    page for page in PAGES if any(re.search(SMALL_FILES, each.source) for each in examples_in(page))
]
LARGE_SOURCES = r"seamlessM4T_medium|nllb-200_dense_distill_600m"
ALIASES = {"convert-unity": ["convert"], "quantize": ["quantize"], "unity-ggml": []}

every_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)


@pytest.fixture(scope="module")
def t5_file(tmp_path_factory):
    folder = tmp_path_factory.mktemp("t5")
    return lambda type: unity_ggml.convert_model(T5, folder / f"{type}.gguf", type=type).path


@pytest.fixture
def servers():
    with contextlib.ExitStack() as stack:
        yield stack


def fill_folder(tiny_file, t5_file):
    """Makes the files that any page may assume."""
    shutil.copytree(ROOT / "examples", "examples")
    shutil.copy(GOLDENS / "audio" / "s00_eng.wav", "talk.wav")
    shutil.copytree(GOLDENS / "audio", "tests/goldens/audio")
    for type, infix in ("f32", ""), ("q8_0", ".q8_0"):
        shutil.copy(tiny_file(type, "gguf"), f"tiny{infix}.gguf")
        shutil.copy(t5_file(type), f"t5-small{infix}.gguf")


def add_stand_in(folder):
    """Puts the tiny checkpoint under a published model's name, which its outputs then take."""
    shutil.copytree(TINY, folder, dirs_exist_ok=True)
    card = read_json(TINY / "card.json") | {"name": folder.name}
    (folder / "card.json").write_text(json.dumps(card))


def environment():
    return os.environ | {"PATH": f"{Path(sys.executable).parent}{os.pathsep}{os.environ['PATH']}"}


def run_command(command, shown):
    """Returns what it printed. `cat` of a missing file first makes it, from what the page shows."""
    if (cat := re.fullmatch(r"cat (\S+)", command)) and not Path(cat[1]).exists():
        Path(cat[1]).parent.mkdir(parents=True, exist_ok=True)
        Path(cat[1]).write_text(shown, encoding="utf-8")
    result = subprocess.run(
        ["bash", "-c", command],
        stdin=subprocess.DEVNULL,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        env=environment(),
        timeout=300,
    )
    should_fail = "Error: " in (shown or "")
    assert (result.returncode != 0) == should_fail, f"$ {command}\n{result.stdout}"
    return result.stdout


@contextlib.contextmanager
def in_background(command):
    """Yields the first line that a server prints, and stops the server afterwards."""
    with subprocess.Popen(
        shlex.split(command),
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        encoding="utf-8",
        env=environment(),
    ) as server:
        try:
            yield server.stdout.readline()
        finally:
            server.kill()


def with_free_ports(source, ports):
    """Replaces the ports that the manual uses. `ports` keeps the replacement of each."""
    if source.startswith("unity-ggml serve") and "--port" not in source:
        source = source.replace(" &", " --port 5000 &")
    for port in re.findall(r"(?:--port |127\.0\.0\.1:)(\d+)", source):
        if port not in ports:
            with socket.create_server(("127.0.0.1", 0)) as unused:
                ports[port] = str(unused.getsockname()[1])
        source = source.replace(port, ports[port])
    return source


def run_python(source, shown, variables):
    mode = "exec" if shown is None else "single"
    with contextlib.redirect_stdout(io.StringIO()) as printed:
        exec(compile(source, "<manual>", mode), variables)
    return printed.getvalue()


def run_page(page, has_real_weights, servers):
    replaced = LARGE_SOURCES if has_real_weights else f"{LARGE_SOURCES}|{SMALL_SOURCES}"
    absent = LARGE_SOURCES if has_real_weights else f"{LARGE_SOURCES}|{SMALL_FILES}"
    variables, ports, uses_stand_in = {}, {}, False
    if "translate medium.gguf" in page.read_text(encoding="utf-8"):
        save_speaking_model(V1, Path("speaking"))
        unity_ggml.convert_model("speaking", "medium.gguf")
    for example in examples_in(page):
        if not example.can_run or (example.needs_real_weights and not has_real_weights):
            continue
        # Where this model is absent the rest is skipped, so the page's other examples come first.
        if example.source.startswith("convert-unity small-mpt"):
            Path("small-mpt").symlink_to(shared("reference/mpt_tiny/hf"))
        for name in re.findall(replaced, example.source):
            add_stand_in(Path(name))
        # An example that names no model goes on with the last one.
        if re.search(absent, example.source):
            uses_stand_in = True
        elif re.search(r"tiny|mpt\.gguf", example.source):
            uses_stand_in = False
        source = with_free_ports(example.source, ports)
        if example.is_python:
            printed = run_python(source, example.output, variables)
        elif source.endswith(" &"):
            printed = servers.enter_context(in_background(source.removesuffix(" &")))
        else:
            printed = run_command(source, example.output)
        if example.output is not None and not uses_stand_in:
            assert matches(example.output, printed), f"$ {example.source}\n{printed}"


@every_page
def test_the_examples_run_on_the_tiny_model(page, tiny_file, servers):
    fill_folder(tiny_file, t5_file=lambda type: tiny_file(type, "gguf"))
    run_page(page, has_real_weights=False, servers=servers)


@pytest.mark.real_weights
@pytest.mark.parametrize("page", REAL_PAGES, ids=lambda page: page.stem)
def test_the_examples_print_what_is_shown_on_published_models(page, tiny_file, t5_file, servers):
    fill_folder(tiny_file, t5_file)
    run_page(page, has_real_weights=True, servers=servers)


@every_page
def test_commands_that_cannot_run_here_have_real_flags(page):
    for example in examples_in(page):
        program, _, rest = example.source.partition(" ")
        if example.can_run or program not in ALIASES:
            continue
        name, *arguments = ALIASES[program] + shlex.split(rest.split(" | ")[0], comments=True)
        command = main.commands[name]
        command.make_parser(click.Context(command)).parse_args(arguments)


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CONTRIBUTING.md", ROOT / "CHANGELOG.md"], ids=lambda page: page.stem
)
def test_links_lead_to_pages_and_headings(page):
    text = re.sub(r"```.*?```|`[^`\n]*`", "", page.read_text(encoding="utf-8"), flags=re.DOTALL)
    for name, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", text):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(encoding="utf-8"), re.MULTILINE)
            anchors = [re.sub(r"[^\w -]", "", each.lower()).replace(" ", "-") for each in headings]
            assert anchor in anchors, f"{name}#{anchor}"


def test_a_changed_word_does_not_match():
    assert matches("Wrote a.gguf: 1.5 MB\n...\nDone.", "Wrote a.gguf:  17.60 MB\nx\ny\nDone.\n")
    assert not matches("Wrote a.gguf: 1.5 MB", "Wrote b.gguf: 1.5 MB")
    assert not matches("Done.", "Warning: x\nDone.")
