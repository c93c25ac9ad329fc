"""`close`, `with`, and results that outlive their model."""

import pickle
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import numpy as np
import pytest

import unity_ggml
from tests.helpers.mpt_models import save_mpt
from tests.support import GOLDENS, TINY
from unity_ggml import NativeError
from unity_ggml.audio import read_audio
from unity_ggml.toolkit.verify.report import VerificationError

SOURCE, FRENCH = "Three blue birds sing.", "Trois oiseaux bleus chantent."
RECORDING = GOLDENS / "audio" / "s00_eng.wav"


@pytest.fixture
def path(tiny_file):
    return Path(shutil.copy(tiny_file("f32", "gguf"), "own.gguf")).resolve()


def is_open(path):
    return path in [each.resolve() for each in Path("/proc/self/fd").iterdir()]


def test_with_releases_the_file_and_later_calls_say_why_they_fail(path):
    with unity_ggml.load(path) as model:
        assert model.translate(SOURCE, tgt_lang="fra") == FRENCH
        assert is_open(path) and not model.closed
    assert model.closed and not is_open(path)
    model.close()
    for call in (
        lambda: model.translate(SOURCE, tgt_lang="fra"),
        lambda: model.translate_audio(RECORDING),
        lambda: model.tokenize(SOURCE),
        lambda: model.forward("text_encoder_frontend", [[5]]),
        lambda: model.hparams,
        model.check,
        model.__enter__,
    ):
        with pytest.raises(NativeError, match="the model is closed"):
            call()


def test_a_running_call_finishes_and_then_releases_the_file(path):
    model = unity_ggml.load(path)
    expected = model.translate_audio(RECORDING, tgt_lang="deu")
    samples = read_audio(RECORDING, 60)
    is_running, is_closed = threading.Event(), threading.Event()

    def blocks():
        is_running.set()
        is_closed.wait()
        yield samples

    with ThreadPoolExecutor(1) as pool:
        result = pool.submit(model.translate_stream, blocks(), tgt_lang="deu")
        is_running.wait()
        model.close()
        was_open = is_open(path)
        is_closed.set()
    assert result.result() == expected
    assert was_open and not is_open(path)


def test_closing_among_busy_threads(path):
    model = unity_ggml.load(path, threads=1)
    have_started = threading.Barrier(4)

    def work():
        have_started.wait()
        with pytest.raises(NativeError, match="the model is closed"):
            while True:
                assert model.translate(SOURCE, tgt_lang="fra", beam_size=1) == FRENCH

    with ThreadPoolExecutor(3) as pool:
        workers = [pool.submit(work) for _ in range(3)]
        have_started.wait()
        model.translate(SOURCE, tgt_lang="fra")
        model.close()
    for worker in workers:
        worker.result()


def test_a_state_outlives_its_model(path):
    state, x = unity_ggml.State(), np.ones((2, 3, 128), np.float32)
    with unity_ggml.load(path) as model:
        model.forward("text_decoder", x, x, state=state)
    state.reorder([1, 0, 0])
    with pytest.raises(NativeError, match="the model is closed"):
        model.forward("text_decoder", x, x, state=state)
    del state
    assert not is_open(path)


def test_every_result_can_be_pickled(path):
    save_mpt("mpt")
    Path("guide.md").write_text(SOURCE)
    summary = unity_ggml.convert_model(TINY, "text.gguf", type="q8_0", parts="text", verify=True)
    with unity_ggml.load(path) as model, unity_ggml.load(unity_ggml.convert_model("mpt")) as mpt:
        results = [
            model.translate(SOURCE, tgt_lang="fra", n_best=2),
            model.translate_audio(RECORDING),
            model.score(SOURCE, FRENCH, tgt_lang="fra"),
            mpt.generate([[5, 6]], max_tokens=3)[0],
            mpt.perplexity([5, 6, 7, 8] * 4, context=8),
            unity_ggml.translate_document(model, "guide.md", "guide.fr.md", tgt_lang="fra"),
            summary,
            summary.verification,
            unity_ggml.check_model(path),
            unity_ggml.compare_models(path, summary, texts=[SOURCE]),
            unity_ggml.calibrate_model(summary, "x.calibration", texts=[SOURCE], tgt_langs="fra"),
            unity_ggml.list_devices()[0],
        ]
    for result in results:
        for protocol in 0, pickle.HIGHEST_PROTOCOL:
            restored = pickle.loads(pickle.dumps(result, protocol))
            assert (type(restored), restored, vars(restored)) == (
                type(result),
                result,
                vars(result),
            )


def test_a_failed_verification_can_be_pickled(path):
    error = VerificationError(unity_ggml.verify_model(path, TINY), "nothing was written")
    copy = pickle.loads(pickle.dumps(error))
    assert (str(copy), copy.report.ok) == (str(error), error.report.ok)
