"""What trimming does to translations, and what it says of that."""

import itertools
import json
import re
from pathlib import Path

import pytest

import unity_ggml
from tests.helpers.t5_models import save_m2m
from tests.support import GOLDENS, SPEECH_SAMPLES, TEXT_SAMPLES, TINY, cli, refusal, shared
from unity_ggml.formats import GGUF, read_file
from unity_ggml.formats.trimming import keep_tokens, kept_in
from unity_ggml.toolkit.trimming import languages, sample
from unity_ggml.toolkit.trimming.sample_sentences import SENTENCES

SENTENCE = "Four goats sleep."


@pytest.fixture
def whole(tiny_file):
    return tiny_file("f32", "gguf")


@pytest.fixture
def short_lists(monkeypatch):
    monkeypatch.setattr(languages, "_MAX_LISTED_WORDS", 1000)


def golden_texts(language):
    sources = [each["text"] for each in TEXT_SAMPLES if each["src_lang"] == language]
    targets = [each["reference"] for each in TEXT_SAMPLES if each["tgt_lang"] == language]
    return [*sources, *filter(None, targets)]


def check_translates_alike(whole, trimmed, codes):
    before, after = unity_ggml.load(whole), unity_ggml.load(trimmed)
    for source, target in itertools.permutations(codes, 2):
        options = {"src_lang": source, "tgt_lang": target}
        texts = golden_texts(source)
        assert after.translate(texts, **options) == before.translate(texts, **options)
    return before, after


def test_a_trimmed_file_gives_the_whole_files_translations(whole):
    output = cli("convert", whole, "--languages=eng,fra", "-o", "x.gguf").stdout
    assert "Coverage" not in output
    before, after = check_translates_alike(whole, "x.gguf", ["eng", "fra"])
    assert after.translate(SENTENCE, tgt_lang="fra") == "Quatre chèvres dorment."
    assert "▁schlafen" not in read_file(Path("x.gguf")).model.vocabulary.pieces
    for clip in SPEECH_SAMPLES[:3]:
        path = GOLDENS / clip["wav"]
        for target in "eng", "fra":
            expected = before.translate_audio(path, tgt_lang=target)
            assert after.translate_audio(path, tgt_lang=target) == expected


@pytest.mark.real_weights
@pytest.mark.parametrize("codes", list(itertools.combinations(["eng", "fra", "deu", "spa"], 2)))
def test_so_does_every_pair_of_languages(whole, codes):
    check_translates_alike(whole, unity_ggml.convert_model(whole, "x.gguf", languages=codes), codes)


@pytest.mark.usefixtures("short_lists")
def test_the_count_is_that_of_the_two_files(whole):
    summary = unity_ggml.convert_model(whole, "x.gguf", languages="eng,fra", vocabulary_size=200)
    (found,) = summary.trimming.samples
    assert (found.directions, found.translations) == (["eng to fra", "fra to eng"], 36)

    before, after = unity_ggml.load(whole), unity_ggml.load("x.gguf")
    french = before.translate(SENTENCES[1::2], tgt_lang="fra", beam_size=1, max_length=40)
    expected = []
    for texts, source, target in (SENTENCES[::2], "eng", "fra"), (french, "fra", "eng"):
        options = {"src_lang": source, "tgt_lang": target, "beam_size": 1, "max_length": 40}
        rows = zip(texts, *(m.translate(texts, **options) for m in (before, after)), strict=True)
        expected += [row for row in rows if row[1] != row[2]]
    assert len(expected) > 18
    assert [(each.source, each.before, each.after) for each in found.changes] == expected

    line = f"Trimming changed {len(expected)} of 36 translations of the built-in sample"
    options = "--languages=eng,fra", "--vocabulary-size=200"
    assert line in cli("quantize", "q4_0", whole, *options, "-o", "y.gguf", "--no-measure").stdout
    assert "changed" not in cli("quantize", "q4_0", whole, *options, "--dry-run").stdout
    assert line in cli("release", whole, "--types=q8_0", *options, "-o", "out").stdout
    assert f"That changed {len(expected)} of 36 translations" in Path("out/README.md").read_text()
    assert not list(Path().rglob(".unity-*"))


def test_a_users_lines_are_translated_from_their_own_languages(whole):
    english, spanish = "The lion plays in the garden.", "El león juega en el jardín."
    Path("mine.txt").write_text(f"{english}\n\n{spanish}\n{SENTENCE}\n", encoding="utf-8")
    summary = unity_ggml.convert_model(whole, "x.gguf", vocabulary_from="mine.txt")
    built_in, own = summary.trimming.samples
    assert built_in.directions == ["eng to spa", "spa to eng"] == sorted(own.directions)
    assert own.translations == 3
    # Only this line's translation has words that the text lacks.
    assert [(each.source, each.before) for each in own.changes] == [
        (SENTENCE, "Cuatro cabras duermen.")
    ]


@pytest.mark.usefixtures("short_lists")
def test_a_large_model_is_tried_in_four_bits(whole, monkeypatch):
    monkeypatch.setattr(sample, "_MAX_UNROUNDED_PARAMETERS", 0)
    options = {"languages": "eng,fra,deu,spa", "vocabulary_size": 428}
    (found,) = unity_ggml.convert_model(whole, "x.gguf", **options).trimming.samples
    assert (found.changed, found.translations, len(found.directions)) == (0, 36, 6)


@pytest.mark.usefixtures("short_lists")
def test_a_model_with_no_english_or_no_text_encoder(whole):
    cli("convert", whole, "--languages=deu,spa", "-o", "a.gguf")
    again = cli("convert", "a.gguf", "--vocabulary-size=170", "-o", "b.gguf").stdout
    assert re.search(r"changed [1-9]\d* of 36 .* \(deu to spa, spa to deu\)", again)
    output = cli("convert", TINY, "--parts=speech,text_decoder", "--languages=eng").stdout
    assert "is not known: the model does not translate text" in output


@pytest.mark.usefixtures("short_lists")
def test_coverage_is_of_the_original_vocabulary(whole):
    first = unity_ggml.convert_model(whole, "a.gguf", languages="eng,fra", vocabulary_size=140)
    assert max(first.trimming.coverage.values()) < 0.85
    second = unity_ggml.convert_model("a.gguf", "b.gguf", languages="eng,fra")
    assert second.trimming.coverage == first.trimming.coverage
    assert (second.trimming.source_tokens, second.trimming.earlier_tokens) == (428, 140)

    options = {"languages": "eng,fra", "vocabulary_size": 125}
    third = unity_ggml.convert_model("b.gguf", "c.gguf", **options).trimming
    direct = unity_ggml.convert_model(whole, "d.gguf", **options).trimming
    assert third.coverage == pytest.approx(direct.coverage, abs=0.03)
    assert third.removed_parameters == direct.removed_parameters
    assert "from 428 tokens" in cli("inspect", "c.gguf").stdout


@pytest.mark.usefixtures("short_lists")
@pytest.mark.parametrize(
    ("source_tokens", "expected"),
    [(428, "about 74.00% of its tokens in the original"), (300, "not known")],
)
def test_coverage_after_a_file_with_the_first_kind_of_record(whole, source_tokens, expected):
    """Such a file that was trimmed twice recorded only the second time."""
    part = unity_ggml.convert_model(whole, "a.gguf", languages="eng,fra", vocabulary_size=180)
    model = read_file(whole).model
    kept = kept_in(read_file(part.path).model, model)
    sizes = {"source_tokens": source_tokens, "tokens": 180, "removed_parameters": 1}
    record = json.dumps({**sizes, "coverage": {"eng": 0.74}, "by_script": []})
    GGUF.write(keep_tokens(model, kept, record, "eng fra"), Path("old.gguf"))
    Path("mine.txt").write_text(SENTENCE)
    output = cli("convert", "old.gguf", "--languages=eng,fra", "--vocabulary-from=mine.txt").stdout
    assert f"word list of eng: {expected}" in output
    assert "word list of fra: not known" in output
    assert "your text: not known" in output
    assert "100" not in output.partition("Coverage")[2]


def test_the_default_name_spares_the_whole_file():
    Path("mine.txt").write_text(SENTENCE)
    whole = unity_ggml.convert_model(TINY)
    for _ in range(2):
        trimmed = unity_ggml.convert_model(TINY, vocabulary_from="mine.txt")
        assert trimmed.path.name == "unity_tiny-trimmed.ggml"
    quantized = unity_ggml.quantize_model(whole, "q8_0")
    trimmed = unity_ggml.quantize_model(whole, "q8_0", vocabulary_from="mine.txt")
    assert trimmed.path.name == "unity_tiny-trimmed.q8_0.ggml"
    assert [unity_ggml.inspect_model(each)["trimming"] for each in (whole, quantized)] == [None] * 2


@pytest.mark.parametrize(
    ("encoding", "options"), [("utf-16", []), ("cp1252", ["--encoding=windows-1252"])]
)
def test_a_text_as_windows_saves_it(whole, encoding, options):
    text = "Quatre chèvres rêvent."
    Path("mine.txt").write_text(text, encoding=encoding, newline="\r\n")
    cli("convert", whole, "--vocabulary-from=mine.txt", *options, "-o", "x.gguf")
    assert {"è", "▁rêvent"} <= set(read_file(Path("x.gguf")).model.vocabulary.pieces)


def test_a_table_is_not_taken_for_text(whole):
    Path("mine.csv").write_text("en,fr\ngoats,chèvres\n", encoding="utf-8")
    arguments = "quantize", "f32", whole, "--vocabulary-from=mine.csv", "--dry-run"
    assert "is a table" in cli(*arguments, status=2).stderr
    assert "your text: 100.00%" in cli(*arguments, "--plain-lines").stdout


def test_a_word_that_only_m2m_100s_ids_have_is_kept(monkeypatch):
    monkeypatch.setattr(sample, "_MAX_TOKENS", 2)
    save_m2m("m2m")
    Path("mine.txt").write_text("the ☃", encoding="utf-8")
    native = unity_ggml.load(unity_ggml.convert_model("m2m", "x.gguf", vocabulary_from="mine.txt"))
    assert "the ☃" in native.detokenize(native.tokenize("the ☃"))


def test_max_kl_fails_a_file_that_lacks_the_bases_words(whole):
    Path("mine.txt").write_text(SENTENCE)
    cli("convert", whole, "--vocabulary-from=mine.txt", "-o", "x.gguf")
    assert "x.gguf lacks" in refusal("compare", whole, "x.gguf", "--input=mine.txt", "--max-kl=0.1")


@pytest.mark.real_weights
def test_t5_small_keeps_its_translations_of_news():
    whole = unity_ggml.convert_model("google-t5/t5-small", "whole.gguf", type="q8_0")
    trimmed = unity_ggml.convert_model(whole, "x.gguf", languages="eng,deu")
    lines = shared("real/ntrex/eng.txt").read_text(encoding="utf-8").splitlines()[::4]
    before, after = (
        unity_ggml.load(each).translate(lines, tgt_lang="deu", beam_size=1)
        for each in (whole, trimmed)
    )
    assert sum(old != new for old, new in zip(before, after, strict=True)) <= 2
