from dataclasses import replace
from pathlib import Path

import tokenizers

import unity_ggml
from tests.helpers.t5_models import save_t5
from unity_ggml.formats import GGUF, read_file


def test_a_tokenizers_that_is_too_new_is_named(monkeypatch):
    save_t5("t5")
    path = unity_ggml.convert_model("t5").path
    advice = "To compare tokenization too, run: pip install 'tokenizers<1'"
    assert advice not in unity_ggml.verify_model(path, "t5").notes
    monkeypatch.setattr(tokenizers, "__version__", "1.0.1")
    assert advice in unity_ggml.verify_model(path, "t5").notes


def test_a_file_that_lacks_the_rules_fails_where_they_matter():
    _, tokenizer = save_t5("t5")
    tokenizer.backend_tokenizer.normalizer = tokenizers.normalizers.Replace("…", "!")
    tokenizer.backend_tokenizer.save("t5/tokenizer.json")
    model = read_file(unity_ggml.convert_model("t5").path).model
    GGUF.write(replace(model, vocabulary=replace(model.vocabulary, pipeline=b"")), Path("x.gguf"))
    failure = unity_ggml.verify_model("x.gguf", "t5").first_failure
    assert failure.worst.detail.endswith("so convert the source again")
