"""The stage for Ray Data, called directly. `test_ray.py` runs it on a cluster."""

import pyarrow as pa
import pytest

from tests.helpers.job_inputs import BIRDS, CLIPS, OISEAUX
from unity_ggml.formats import UnityError
from unity_ggml.jobs import Settings, ray_runner
from unity_ggml.jobs.items import Item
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


def test_a_worker_of_a_job_must_have_the_same_program_and_model(tiny_file):
    def run(identity):
        stage = ray_runner._Stage(tiny_file(), identity, Settings(["fra"]), 1, "cpu")
        [packed] = stage(ray_runner._block([Item("", source=BIRDS)]))["batch"].to_pylist()
        return ray_runner._unpack(packed)[0][1].texts

    same = ray_runner._identity(tiny_file())
    assert run(same) == [OISEAUX]
    with pytest.raises(UnityError, match=r"and the job has 0\.0"):
        run(same._replace(version="0.0"))
    with pytest.raises(UnityError, match="not the same model"):
        run(ray_runner._identity(tiny_file("q8_0")))


def test_a_doubtful_translation_is_flagged(tiny_file, model):
    options = {"tgt_lang": "fra", "max_length": 2}
    batch = Translator(tiny_file(), threads=1, **options)({"text": [BIRDS, ""]})
    [warning] = model.translate(BIRDS, **options).warnings
    assert list(batch["warning"]) == [warning, ""]
