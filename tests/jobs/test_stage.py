"""The stage for Ray Data, called directly. `test_ray.py` runs it on a cluster."""

import pyarrow as pa
import pytest

from tests.helpers.job_inputs import BIRDS, CLIPS, OISEAUX
from unity_ggml.formats import UnityError
from unity_ggml.native_loader import NativeError
from unity_ggml.ray import Translator


def test_rows_with_their_own_language(tiny_file):
    stage = Translator(tiny_file(), src_lang="eng", to_field="to", threads=1)
    rows = stage(pa.table({"text": [BIRDS, BIRDS, None], "to": ["fra", "Klingon", "fra"]}))
    assert rows["translation"].to_pylist() == [OISEAUX, "", ""]
    assert ["Klingon" in error for error in rows["error"].to_pylist()] == [False, True, False]


def test_recordings(tiny_file, model):
    stage = Translator(tiny_file(), field="path", audio=True, tgt_lang="deu")
    batch = stage({"path": [str(CLIPS[0]), "missing.wav"]})
    assert list(batch["translation"]) == [model.translate_audio(CLIPS[0], tgt_lang="deu"), ""]
    assert batch["error"][0] == "" and "No such file" in batch["error"][1]


def test_a_mistake_fails_once_and_not_in_every_row(tiny_file):
    with pytest.raises(NativeError, match="needs a target language"):
        Translator(tiny_file())
    with pytest.raises(NativeError, match="glossary"):
        Translator(tiny_file(), audio=True, glossary={"a": "b"})
    with pytest.raises(UnityError, match="no column 'text'; it has en"):
        Translator(tiny_file(), tgt_lang="fra")({"en": [BIRDS]})
