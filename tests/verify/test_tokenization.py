import tokenizers

import unity_ggml
from tests.helpers.t5_models import save_t5


def test_a_tokenizers_that_is_too_new_is_named(monkeypatch):
    save_t5("t5")
    path = unity_ggml.convert_model("t5").path
    advice = "To compare tokenization too, run: pip install 'tokenizers<1'"
    assert advice not in unity_ggml.verify_model(path, "t5").notes
    monkeypatch.setattr(tokenizers, "__version__", "1.0.1")
    assert advice in unity_ggml.verify_model(path, "t5").notes
