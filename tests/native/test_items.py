"""One bad item spoils no other, and wrong options are found without any item."""

import os
import shutil
import sys

import numpy as np
import pytest

import unity_ggml
from tests.helpers.speaking_models import TEXT_OPTIONS
from tests.support import ROOT, run
from unity_ggml import FileChangedError, NativeError

GOOD = ["Three blue birds sing.", "Red cows eat. Four goats sleep."]
NOT_UTF_8, TOO_LONG, UNREADABLE = "Caf\udce9.", "a " * 3000, "Три синие птицы"
FAMILIES = ROOT / "tests/released/v1.families"


def split(items):
    """Returns the good items, and the message of each bad one by its index."""
    errors = {i: str(each) for i, each in enumerate(items) if isinstance(each, NativeError)}
    return [each for i, each in enumerate(items) if i not in errors], errors


def details(translations):
    return [each.to_json() for each in translations]


# Stock ggml's last bits depend on what shares a batch.
BATCH_SIZE = 1 if os.environ.get("UNITY_KERNELS") == "ggml" else 32


@pytest.mark.parametrize("path", [None, FAMILIES / "t5.gguf"])
def test_translating(path, model):
    model = unity_ggml.load(path) if path else model
    options = {"raw": True, "max_length": 12, "batch_size": BATCH_SIZE}
    languages = ["rus" if path else "fra", "deu"]
    texts = [NOT_UTF_8, GOOD[0], "a " * 20000, GOOD[1]]
    together = model.translate_each_to(texts, languages, **options)
    for language in languages:
        expected = details(model.translate(GOOD, tgt_lang=language, **options))
        for items in together[language], model.translate_each(texts, tgt_lang=language, **options):
            good, errors = split(items)
            assert details(good) == expected
            assert errors.keys() == {0, 2}
            assert errors[0] == "the text is not UTF-8, at byte 4"
            # T5 has no limit of its own, so its text fails only once the batch is running.
            assert ("over 2^30 scores" if path else "the model takes at most") in errors[2]


def test_scoring(model):
    sources = [GOOD[0], TOO_LONG, GOOD[0], GOOD[1], UNREADABLE]
    targets = ["Trois.", "Un.", NOT_UTF_8, "Quatre.", "Un."]
    good, errors = split(model.score_each(sources, targets, tgt_lang="fra"))
    assert good == model.score(GOOD, ["Trois.", "Quatre."], tgt_lang="fra")
    assert errors.keys() == {1, 2, 4}
    assert "takes at most" in errors[1] and "UTF-8" in errors[2] and "cannot be read" in errors[4]


def test_embedding(model):
    good, errors = split(model.embed_each([UNREADABLE, GOOD[0], TOO_LONG, GOOD[1], NOT_UTF_8]))
    np.testing.assert_array_equal([each.values for each in good], model.embed(GOOD))
    assert errors.keys() == {0, 2, 4}
    cut, foreign = model.embed_each([TOO_LONG, "Three blue birds sing ж."], truncate=True)
    assert (cut.is_truncated, cut.has_unknown) == (True, False)
    assert (foreign.is_truncated, foreign.has_unknown) == (False, True)


def test_sound_keeps_the_index_of_its_text():
    model, heard = unity_ggml.load(FAMILIES / "speaking.gguf"), {}
    options = {"speak": True, **TEXT_OPTIONS}

    def listen(index, samples):
        heard.setdefault(index, []).extend(samples)

    _, errors = split(model.translate_each([NOT_UTF_8, "A b."], on_audio=listen, **options))
    assert errors.keys() == {0}
    assert heard == {1: list(model.translate("A b.", **options).audio)}


def test_the_plain_methods_raise_and_say_which(model):
    with pytest.raises(NativeError, match=r"^texts\[1\]: the text is not UTF-8"):
        model.translate([GOOD[0], NOT_UTF_8], tgt_lang="fra")
    with pytest.raises(NativeError, match=r"^texts\[1\]: the text is not UTF-8"):
        model.translate_to([GOOD[0], NOT_UTF_8], ["fra", "deu"])
    with pytest.raises(NativeError, match=r"^sources\[1\] and targets\[1\]: a translation has"):
        model.score(GOOD, ["Un.", TOO_LONG], tgt_lang="fra")
    with pytest.raises(NativeError, match=r"^texts\[0\]: too much of the text"):
        model.embed([UNREADABLE, GOOD[0]])
    with pytest.raises(NativeError, match=r"^the text is not UTF-8"):
        model.translate(NOT_UTF_8, tgt_lang="fra")


def test_a_changed_file_is_no_items_fault(tiny_file):
    model = unity_ggml.load(shutil.copy(tiny_file(), "copy.ggml"))
    os.truncate("copy.ggml", 100)
    with pytest.raises(FileChangedError):
        model.translate_each(GOOD, tgt_lang="fra")


@pytest.mark.skipif("asan" in os.environ.get("LD_PRELOAD", ""), reason="ASan reserves terabytes")
@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_huge_text_runs_out_of_memory_alone(tiny_file):
    script = """if True:
        import resource, sys, unity_ggml
        model, short = unity_ggml.load(sys.argv[1], threads=1), "Three blue birds sing."
        texts = [short, "a " * 20_000_000, short]
        expected = model.translate(short, tgt_lang="fra").to_json()
        used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
        resource.setrlimit(resource.RLIMIT_AS, (used + (150 << 20),) * 2)
        batch_size = int(sys.argv[2])
        first, error, last = model.translate_each(texts, tgt_lang="fra", batch_size=batch_size)
        assert first.to_json() == last.to_json() == expected
        print(error)
        print(model.embed_each(texts)[1])
        print(model.score_each(texts, texts, tgt_lang="fra")[1])
    """
    assert run(sys.executable, "-c", script, tiny_file(), BATCH_SIZE).stdout.splitlines() == [
        f"out of memory for a text of {n}0000000 bytes; split it" for n in (4, 4, 8)
    ]


def test_resolving_gives_the_models_codes(model):
    assert model.resolve_options("text", tgt_lang="French") == ("eng", "fra", 5)
    assert model.resolve_options("score", src_lang="de", tgt_lang="es")[:2] == ("deu", "spa")
    assert model.resolve_options("speech", raw=True, beam_size=2) == (None, None, 2)
    assert model.resolve_options("speech", src_lang="fr")[:2] == ("fra", "fra")
    t5 = unity_ggml.load(FAMILIES / "t5.gguf")
    assert t5.resolve_options("text")[:2] == (None, None)
    assert t5.resolve_options("text", tgt_lang="German")[:2] == ("en", "de")


@pytest.mark.parametrize(
    ("task", "options", "message"),
    [
        ("text", {}, "needs a target language"),
        ("text", {"tgt_lang": "xx"}, "no language 'xx'"),
        ("text", {"tgt_lang": "fra", "batch_size": -1}, "batch_size must be"),
        ("text", {"tgt_lang": "fra", "speak": True}, "cannot speak"),
        ("text", {"tgt_lang": "fra", "prefix": "a " * 9, "max_seq_len": 8}, "leaves no room"),
        ("text", {"tgt_lang": "fra", "raw": True, "glossary": {"a": "b"}}, "raw mode"),
        ("speech", {"min_pause": 99}, "min_pause must be"),
        ("speech", {"glossary": {"a": "b"}}, "cannot be used with a recording"),
        ("score", {"tgt_lang": "fra", "prefix": TOO_LONG}, "the prefix has"),
    ],
)
def test_wrong_options_fail_the_check_and_the_whole_call(task, options, message, model):
    calls = {
        "text": lambda: model.translate_each(GOOD, **options),
        "speech": lambda: model.translate_audio(np.zeros(8000), **options),
        "score": lambda: model.score_each(GOOD, GOOD, **options),
    }
    for call in calls[task], lambda: model.resolve_options(task, **options):
        with pytest.raises(NativeError, match=message):
            call()


def test_the_size_of_an_embedding(model):
    for layer in 0, -1:
        assert model.embed(GOOD[0], layer=layer).shape == (model.embedding_size("text"),)
        found = model.embed_audio(np.arange(8000) % 7 / 7, layer=layer)
        assert found.shape == (model.embedding_size("speech", layer=layer),)
    with pytest.raises(NativeError, match="layer must be"):
        model.embedding_size("text", layer=99)
    with pytest.raises(NativeError, match="told no language"):
        model.embedding_size("speech", src_lang="eng")
