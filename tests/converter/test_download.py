"""Card names and URLs, against a stand-in hub."""

import json
import shutil
from pathlib import Path

import pytest
import torch
import transformers

import unity_ggml
from benchmarks.random_models import write_card_model
from tests.helpers.speaking_models import randomize_vocoder, save_metas_vocoder
from tests.support import TINY, TINY_CHECKPOINT, installed, read_json, run
from unity_ggml.converter.hub.cards import load_card
from unity_ggml.formats.architectures.config import to_hparams

REPO, CHECKPOINT = "facebook/seamless-m4t-medium", "multitask_unity_medium.pt"
CHECKPOINT_KEY = f"/{REPO}/resolve/main/{CHECKPOINT}"


@pytest.fixture(scope="module")
def small_medium(tmp_path_factory):
    """The tiny model with the medium card's 202 languages, and the options that shrink the card."""
    folder = tmp_path_factory.mktemp("medium")
    state = torch.load(TINY_CHECKPOINT)["model"]
    table = state["final_proj.weight"].repeat(2, 1)[:626].clone()
    state |= {key: table for key, tensor in state.items() if tensor.shape == (428, 128)}
    # The hub's client keeps whole 10 MiB pieces, so half of the file must be more than that.
    torch.save({"model": state, "last_optimizer_state": torch.zeros(5 << 20)}, folder / CHECKPOINT)
    hparams = to_hparams(load_card(TINY / "card.json").config)
    hparams["mt_model_config__vocab_info__size"] = 626
    return folder / CHECKPOINT, [f"--hparams={key}={value}" for key, value in hparams.items()]


@pytest.fixture
def convert(hub, small_medium):
    checkpoint, options = small_medium
    hub.publish(REPO, CHECKPOINT, checkpoint)
    hub.publish(REPO, "tokenizer.model", TINY / "tokenizer.model")

    def convert(*arguments, status=0, **environment):
        command = installed("convert-unity"), *arguments, *options
        return run(*command, env=hub.environment | environment, status=status)

    return convert


def starts(hub, key=CHECKPOINT_KEY):
    return [start for path, start in hub.downloads if path == key]


def test_a_card_name_downloads_once_and_survives_a_cut(hub, convert):
    hub.cut = CHECKPOINT_KEY
    convert("seamlessM4T_medium")
    run(installed("quantize"), "q8_0")
    info = unity_ggml.inspect_model("seamlessM4T_medium.q8_0.ggml")
    assert (len(info["languages"]), info["license"]) == (202, "cc-by-nc-4.0")
    assert starts(hub) == [0, 10 << 20]

    convert("seamlessM4T_medium")
    convert("seamlessM4T_medium", HF_HUB_OFFLINE="1")
    assert len(starts(hub)) == 2


def test_a_card_name_brings_its_vocoder(hub, convert, tmp_path):
    published = transformers.SeamlessM4TCodeHifiGan(transformers.SeamlessM4TConfig())
    randomize_vocoder(published)
    vocoder = save_metas_vocoder(published, tmp_path / "published.pt")
    hub.publish("facebook/seamless-m4t-vocoder", "vocoder_36langs.pt", vocoder)
    convert("seamlessM4T_medium", "--parts", "text,vocoder", "--type", "f16")
    model = unity_ggml.load("seamlessM4T_medium.f16.gguf")
    # Bengali's first speaker is not its lowest.
    default, second = (model.vocode([9999, 5], "ben", speaker) for speaker in (None, 2))
    assert default.size % 320 == 0
    assert default.tolist() == second.tolist() != model.vocode([9999, 5], "ben", 1).tolist()


@pytest.mark.parametrize("on_hub", [True, False])
def test_a_second_run_resumes(on_hub, hub, convert, small_medium):
    source = "seamlessM4T_medium"
    if not on_hub:
        source = Path("mine.json")
        source.write_text(
            json.dumps({"base": "seamlessM4T_medium", "checkpoint": hub.url + CHECKPOINT_KEY})
        )
    hub.cut, hub.stays_down = CHECKPOINT_KEY, True
    convert(source, status=1)
    hub.refusal = None
    convert(source, "-o", "x.ggml")
    assert starts(hub) == [0, 10 << 20]
    convert(small_medium[0], "--card", source, "-o", "local.ggml")
    assert Path("x.ggml").read_bytes() == Path("local.ggml").read_bytes()


@pytest.mark.parametrize(("status", "offline"), [(403, "0"), (404, "0"), (None, "1")])
def test_a_refusal_says_what_to_fetch_by_hand(status, offline, hub, convert):
    hub.refusal = status
    message = convert("seamlessM4T_medium", status=1, HF_HUB_OFFLINE=offline).stderr
    assert (f"HTTP {status}" if status else "HF_HUB_OFFLINE") in message
    assert f"https://huggingface.co{CHECKPOINT_KEY}" in message
    assert "convert-unity CHECKPOINT --card seamlessM4T_medium --tokenizer TOKENIZER" in message


def test_a_damaged_download_is_refused_and_the_next_run_succeeds(hub, convert, small_medium):
    data = small_medium[0].read_bytes()
    hub.replacements[CHECKPOINT_KEY] = data[:100_000] + bytes(4096) + data[104_096:]
    assert "its hash is not" in convert("seamlessM4T_medium", "-o", "x.ggml", status=1).stderr
    assert not list(Path().iterdir())
    convert("seamlessM4T_medium", "-o", "x.ggml")
    assert starts(hub) == [0, 0]


def test_local_files_cause_no_request(hub, convert, small_medium):
    shutil.copy(small_medium[0], "local.pt")
    message = convert("local.pt", "--card", "seamlessM4T_medium", status=1).stderr
    assert f"{REPO}/resolve/main/tokenizer.model" in message
    convert("local.pt", "--card", "seamlessM4T_medium", "--tokenizer", TINY / "tokenizer.model")
    convert("models/typo.pt", status=1)
    Path("card.json").write_text(json.dumps(read_json(TINY / "card.json") | {"tokenizer": hub.url}))
    convert(".", status=1)
    assert hub.num_requests == 0


@pytest.mark.full_size
def test_the_main_job_at_full_size(hub, tmp_path):
    try:
        checkpoint = write_card_model("seamlessM4T_medium", tmp_path)
        hub.publish(REPO, CHECKPOINT, checkpoint)
        hub.publish(REPO, "tokenizer.model", tmp_path / "tokenizer.model")
        hub.cut = CHECKPOINT_KEY
        run(installed("convert-unity"), "seamlessM4T_medium", env=hub.environment)
        run(installed("quantize"), "q8_0")
        assert starts(hub) == [0, pytest.approx(checkpoint.stat().st_size / 2, rel=0.01)]
        Path("seamlessM4T_medium.ggml").unlink()
        verify = "verify", "seamlessM4T_medium.q8_0.ggml", "--source", "seamlessM4T_medium"
        run(installed("unity-ggml"), *verify, env=hub.environment)
    finally:
        for path in tmp_path.iterdir():
            path.unlink()
