"""Jobs whose files change under them, and outputs that exist already or collide."""

import shutil
import stat
from pathlib import Path

import pytest

import unity_ggml
from tests.helpers.job_inputs import BIRDS
from tests.support import cli, refusal
from unity_ggml import FileChangedError, UnityError
from unity_ggml.base.output import atomic_output
from unity_ggml.jobs import Request, Settings, Watcher, run_job
from unity_ggml.jobs.journal import Journal
from unity_ggml.jobs.parts import TableCopy


class Meddler(Watcher):
    """Writes over a file in place, once the job has done so many items."""

    def __init__(self, num_items, path, data):
        self.num_items, self.path, self.data = num_items, Path(path), data
        self.original = self.path.read_bytes()

    def progress(self, num_done, num_items):
        if num_done == self.num_items:
            self.path.write_bytes(self.data)

    def restore(self):
        self.path.write_bytes(self.original)


@pytest.mark.parametrize("first_line", ["1", BIRDS], ids=["weights unread", "weights read"])
def test_a_model_that_is_overwritten_and_restored(first_line, tiny_file):
    live = Path(shutil.copy(tiny_file("q8_0", "gguf"), "live.gguf"))
    Path("in.txt").write_text(f"{first_line}\n" + "1\n" * 299 + f"{BIRDS}\nFour goats sleep.\n")
    request = Request(live, "out.txt", ["in.txt"], settings=Settings(["fra"]))
    meddler = Meddler(256, live, tiny_file("f16", "gguf").read_bytes())
    with pytest.raises((UnityError, FileChangedError), match=r"live\.gguf: the file changed"):
        run_job(request, unity_ggml.load(live, 1), watcher=meddler)
    meddler.restore()
    assert run_job(request, unity_ggml.load(live, 1), resume=True).num_failed == 0
    undisturbed = cli("translate", live, "--input=in.txt", "--to=fra", "--threads=1").stdout_bytes
    assert Path("out.txt").read_bytes() == undisturbed


def test_an_input_that_is_emptied_shifts_no_result(tiny_file, model):
    names = ["a.txt", "b.txt", "c.txt"]
    for number, name in enumerate(names):
        Path(name).write_text(f"{number}\n" * 300)
    request = Request(tiny_file(), "out.txt", names, settings=Settings(["fra"]))
    meddler = Meddler(0, "b.txt", b"")
    with pytest.raises(UnityError, match=r"b\.txt: the file changed"):
        run_job(request, model, watcher=meddler)
    meddler.restore()
    run_job(request, model, resume=True)
    assert Path("out.txt").read_text() == "0\n" * 300 + "1\n" * 300 + "2\n" * 300


@pytest.mark.parametrize("edited", ["text\n3\n4\n", "text\n3\n"], ids=["other rows", "fewer"])
def test_a_table_that_is_edited_as_its_output_is_written(edited, translate, monkeypatch):
    Path("in.csv").write_text("text\n1\n2\n")
    command, write = (*translate, "--input=in.csv", "--to=fra", "-oout.csv"), TableCopy.write

    def edit_and_write(*arguments):
        Path("in.csv").write_text(edited)
        write(*arguments)

    with monkeypatch.context() as patch:
        patch.setattr(TableCopy, "write", edit_and_write)
        assert "in.csv: the file changed" in refusal(*command)
    assert not Path("out.csv").exists()
    Path("in.csv").write_text("text\n1\n2\n")
    cli(*command, "--resume")
    assert Path("out.csv").read_text() == "text,translation\n1,1\n2,2\n"


def test_a_glossary_that_is_edited_during_the_job(translate, monkeypatch):
    Path("in.txt").write_text("1\n" * 299 + f"{BIRDS}\n")
    Path("terms.tsv").write_text("birds\tmerles\n")
    command = *translate, "--input=in.txt", "--to=fra", "--glossary=terms.tsv"
    expected, append = cli(*command).stdout_bytes, Journal.append

    def edit_and_append(journal, results):
        Path("terms.tsv").write_text("birds\tcorbeaux\n")
        append(journal, results)

    monkeypatch.setattr(Journal, "append", edit_and_append)
    cli(*command, "-oout.txt")
    assert Path("out.txt").read_bytes() == expected


def mode_of(path):
    return stat.S_IMODE(Path(path).stat().st_mode)


@pytest.mark.parametrize("mode", [0o600, 0o664, 0o444], ids=oct)
def test_an_output_keeps_its_mode(mode, translate, tiny_file):
    Path("in.txt").write_text("1\n")
    for output, command in [
        ("job.txt", (*translate, "--input=in.txt", "--to=fra")),
        ("text.txt", (*translate, "1", "--to=fra")),
        ("vectors.npy", ("embed", tiny_file(), "--input=in.txt")),
    ]:
        Path(output).touch()
        Path(output).chmod(mode)
        cli(*command, "-o", output)
        assert Path(output).stat().st_size > 0
        assert mode_of(output) == mode


def test_a_private_output_is_private_while_it_is_written(tiny_file, model):
    Path("out.txt").touch(0o600)
    with atomic_output(Path("out.txt")) as partial:
        assert mode_of(partial) == 0o600
    modes = set()

    class Onlooker(Watcher):
        def progress(self, num_done, num_items):
            modes.add(mode_of(".out.txt.job") & 0o777)

    Path("in.txt").write_text("1\n")
    request = Request(tiny_file(), "out.txt", ["in.txt"], settings=Settings(["fra"]))
    run_job(request, model, watcher=Onlooker())
    assert modes == {0o700}


@pytest.mark.parametrize(
    ("speak", "output"),
    [
        ("o/", "o/0001.wav"),
        ("o", "o/../o/0012.wav"),
        ("o/", "link/0001.wav"),
        ("o/", "behind_a_link.txt"),
        ("o/", "o/0002.wav/text.txt"),
        ("new/sounds/", "new"),
        ("x.wav", "x.wav"),
        ("x.wav", "x.wav/text.txt"),
    ],
)
def test_the_text_never_takes_the_place_of_a_sound(speak, output, translate):
    Path("o").mkdir()
    Path("link").symlink_to("o")
    Path("o/0003.wav").symlink_to("../behind_a_link.txt")
    before = set(Path().rglob("*"))
    result = cli(*translate, BIRDS, "--to=fra", "--speak", speak, "-o", output, status=2)
    assert "--output and --speak need different names" in result.stderr
    assert set(Path().rglob("*")) == before


@pytest.mark.parametrize(
    ("link", "target", "output"),
    [
        ("out.fra.txt", "out.deu.txt", "out.{lang}.txt"),
        ("out.fra,deu.txt.errors.jsonl", "out.deu.txt", "out.{lang}.txt"),
        ("out.fra.txt", ".out.fra,deu.txt.job/results", "out.{lang}.txt"),
        ("fra", "deu", "{lang}/out.txt"),
    ],
)
def test_outputs_of_a_job_that_a_link_joins(link, target, output, translate):
    Path("in.txt").write_text("1\n")
    Path(link).symlink_to(target)
    message = refusal(*translate, "--input=in.txt", "--to=fra,deu", "-o", output)
    assert "choose another name" in message
    assert {path.name for path in Path().iterdir()} == {"in.txt", link}
