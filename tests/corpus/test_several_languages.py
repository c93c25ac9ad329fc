"""`translate_to` gives what separate calls do, and encodes once."""

import pytest

import unity_ggml
from tests.helpers.t5_models import TEXTS, save_t5
from tests.support import TEXT_SAMPLES
from unity_ggml.native_loader.library import library

SOURCES = [
    *(sample["text"] for sample in TEXT_SAMPLES[:12]),
    *("", "12", "Three <b>blue</b> birds sing. Four {animals} sleep.\n\nTwo red cows eat."),
]
BY_LANGUAGE = {"fr": {"cows": "Q"}, "deu": {"cows": "R"}, "Spanish": {}}


def assert_as_separate_calls(model, texts, languages, **options):
    found = model.translate_to(texts, languages, **options)
    assert list(found) == languages
    for language, translations in found.items():
        expected = model.translate(texts, tgt_lang=language, **options)
        assert [each.to_json() for each in translations] == [each.to_json() for each in expected]


@pytest.mark.parametrize("type", ["f32", "q8_0"])
@pytest.mark.parametrize(
    "options",
    [{}, {"batch_size": 2, "n_best": 2}, {"ban": ["trois"], "glossary": BY_LANGUAGE}],
)
def test_equals_separate_calls(type, options, tiny_file):
    native = unity_ggml.load(tiny_file(type), threads=2)
    assert_as_separate_calls(native, SOURCES, ["French", "de", "spa"], max_length=30, **options)


def test_t5_has_the_language_in_its_source():
    save_t5("t5")
    native = unity_ggml.load(unity_ggml.convert_model("t5"))
    assert_as_separate_calls(native, TEXTS, ["de", "ru"], max_length=8)


def test_each_sentence_is_encoded_once(tiny_file):
    native, rows = unity_ggml.load(tiny_file(), threads=1), []

    @library().unity_observer
    def count(_user, name, _inputs, num_rows, _row_size):
        if name == b"text_encoder.layers.0.ffn.inner_proj.weight":
            rows.append(num_rows)

    with native._context() as context:
        library().unity_context_observe(context, count, None)
    native.translate_to(["Three blue birds sing."], ["fra", "deu", "spa"])
    assert sum(rows) == len(native.tokenize("Three blue birds sing."))


def test_arguments(model):
    assert model.translate_to("Two red cows eat.", "fra").keys() == {"fra"}
    assert model.translate_to([], ["fra", "deu", "fra"]) == {"fra": [], "deu": []}
    for languages, options, message in [
        ([], {}, "at least one"),
        (["fra", "xx"], {}, "no language 'xx'"),
        (["fra"], {"tgt_lang": "deu"}, "no `tgt_lang`"),
        (["fra"], {"speak": True}, "one target language at a time"),
    ]:
        with pytest.raises(unity_ggml.NativeError, match=message):
            model.translate_to(["Red."], languages, **options)
