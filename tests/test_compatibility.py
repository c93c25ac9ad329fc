"""What earlier releases wrote still opens.

Nothing in `tests/released` may change. A new format version gets a folder.
"""

import shutil
import sys

import pytest

import unity_ggml
from tests.helpers.copies import assert_is_a_sound_copy
from tests.helpers.speaking_models import TEXT_OPTIONS
from tests.helpers.whisper_models import CLIPS, samples_of
from tests.support import ROOT, cli, read_json, run
from unity_ggml.formats import read_file
from unity_ggml.quantize import Calibration

RELEASED = ROOT / "tests" / "released"
FAMILIES = RELEASED / "v1.families"


def test_importing_the_package_does_not_import_torch():
    script = "import sys, unity_ggml; unity_ggml.calibrate_model; print('torch' in sys.modules)"
    assert run(sys.executable, "-c", script).stdout == "False\n"


def test_the_first_release_opens_whole():
    report = unity_ggml.check_model(RELEASED / "v1")
    assert [each.detail for each in report.findings if not each.ok] == []
    assert sum("layers run right" in each.detail for each in report.findings) == 2
    assert unity_ggml.gather_releases([RELEASED / "v1"], "again") == read_json(
        RELEASED / "v1/manifest.json"
    )


def test_a_release_with_a_page_opens_whole():
    """Two small files stand in for the page, so that the sample holds no compiled runtime."""
    folder = RELEASED / "v5.page"
    assert unity_ggml.gather_releases([folder], "again") == read_json(folder / "manifest.json")
    assert unity_ggml.check_model("again").findings[0].detail == "all 5 files match"


def test_its_mpt_files_open_whole():
    findings = unity_ggml.check_model(RELEASED / "v1.mpt").findings
    assert [each.ok for each in findings] == [True] * 3
    assert "layers run right" in findings[2].detail
    legacy, gguf = (
        unity_ggml.load(each.path).generate([[5, 6]], temperature=0) for each in findings[1:]
    )
    assert legacy[0].tokens == gguf[0].tokens


@pytest.mark.parametrize("pattern", ["*.ggml", "*00001-of*"])
def test_its_models_translate(pattern):
    (path,), expected = (
        (RELEASED / "v1").glob(pattern),
        read_json(RELEASED / "v1.expected.json")[pattern],
    )
    found = unity_ggml.load(path).translate(
        "A b.", tgt_lang="fra", beam_size=1, max_length=4, min_length=4
    )
    assert found.tokens == expected["tokens"]
    assert found.step_scores == pytest.approx(expected["step_scores"], abs=0.02)
    assert read_file(path).model.tensor("text_encoder.layers.0.ffn.inner_proj.weight").calibrated


@pytest.mark.parametrize("name", ["t5.gguf", "t5.trimmed.gguf"])
def test_its_t5_files_translate(name):
    expected = read_json(FAMILIES / "expected.json")[name]
    options = {"raw": True, "beam_size": 1, "min_length": 6, "max_length": 6}
    found = unity_ggml.load(FAMILIES / name).translate(
        "The house is small.", tgt_lang="deu", **options
    )
    assert found.tokens == expected["tokens"]
    assert found.step_scores == pytest.approx(expected["step_scores"], abs=1e-4)
    assert unity_ggml.quantize_model(FAMILIES / name, "f16", "again.gguf").path.exists()


def test_its_file_of_many_types_translates():
    path = RELEASED / "v4.types" / "t5.gguf"
    expected = read_json(path.with_name("expected.json"))  # From the same weights in f32.
    options = {"raw": True, "beam_size": 1, "min_length": 6, "max_length": 6}
    found = unity_ggml.load(path).translate("A house.", tgt_lang="deu", **options)
    assert found.tokens == expected["tokens"]
    assert found.step_scores == pytest.approx(expected["step_scores"], abs=0.02)


def test_its_speaking_file_speaks():
    expected = read_json(FAMILIES / "expected.json")["speaking.gguf"]
    found = unity_ggml.load(FAMILIES / "speaking.gguf").translate(
        "A b.", speak=True, **TEXT_OPTIONS
    )
    assert (found.tokens, found.units) == (expected["tokens"], expected["units"])
    assert len(found.audio) == expected["num_samples"]


@pytest.mark.parametrize("name", ["whisper.gguf", "whisper.bin"])
def test_its_whisper_files_transcribe(name):
    path = RELEASED / "v3.whisper" / name
    expected = read_json(path.with_name("expected.json"))[name]
    for each in path, unity_ggml.convert_model(path, "again.gguf").path:
        found = unity_ggml.load(each, threads=1).translate_audio(
            samples_of(CLIPS[0]), raw=True, src_lang="en", max_length=6
        )
        assert found.tokens == expected["tokens"]
        assert found.step_scores == pytest.approx(expected["step_scores"], abs=1e-3)


@pytest.mark.parametrize("version", ["v1", "v2"])
def test_its_recipe_and_calibration_open(version):
    (path,) = (RELEASED / "v1").glob("*00001-of*")
    options = "--calibration", RELEASED / f"{version}.calibration", "--force", "-o", "x.gguf"
    cli("quantize", RELEASED / "v1.recipe.json", path, *options)
    assert unity_ggml.inspect_model("x.gguf")["recipe"] == read_json(RELEASED / "v1.recipe.json")
    cli("quantize", "auto", path, *options, "--max-size=200kB")


def test_both_versions_of_its_calibration_hold_the_same_moments():
    (path,) = (RELEASED / "v1").glob("*00001-of*")
    model = read_file(path).model
    first, second = (Calibration(RELEASED / f"v{n}.calibration", model) for n in (1, 2))
    names = [name for name in model.specs if name in first]
    assert names
    for name in names:
        expected, found = first.moments(name), second.moments(name)
        assert found.squares == pytest.approx(expected.squares, rel=1e-6)
        assert found.correlations == pytest.approx(expected.correlations, abs=1 / 511)


def test_a_tuned_file_still_verifies():
    path = RELEASED / "v3.tuned" / "tuned.gguf"
    tensor = read_file(path).model.tensor("text_encoder.layers.0.self_attn.q_proj.weight")
    assert tensor.tuned_distance == pytest.approx(0.117839, abs=1e-6)
    report = unity_ggml.verify_model(path, path.with_name("source.gguf"))
    assert report.ok, report.verdict()


@pytest.mark.parametrize(
    ("name", "source"), [("ours", "v3.tuned/tuned.gguf"), ("t5", "v1.families/t5.trimmed.gguf")]
)
def test_a_sealed_file_opens_whole_before_and_after_an_edit(name, source):
    """gguf-py's `gguf-new-metadata` wrote the edited ones."""
    for sample in f"{name}.gguf", f"{name}.edited.gguf":
        path = shutil.copyfile(RELEASED / "v5.sealed" / sample, sample)
        assert_is_a_sound_copy(path, RELEASED / source)
