"""SeamlessM4T and NLLB as transformers saves them, against transformers."""

import json
import shutil
from pathlib import Path

import pytest
import safetensors.torch
import torch
import transformers

import unity_ggml
from benchmarks import measure
from benchmarks.random_models import random_tensor, write_tokenizer
from tests.helpers.transformers_models import (
    CLIPS,
    TEXT,
    check_speech,
    check_text,
    new_tokenizer,
    random_model,
    save,
    write_old_tokenizer,
)
from tests.support import (
    GOLDENS,
    SPEECH_SAMPLES,
    TEXT_SAMPLES,
    cli,
    installed,
    read_json,
    refusal,
    run,
    shared,
)
from unity_ggml.converter import Source, load_source
from unity_ggml.formats import read_file
from unity_ggml.formats.speech import without_vocoder

NLLB, V1, V2 = "M2M100ForConditionalGeneration", "SeamlessM4TModel", "SeamlessM4Tv2Model"


def edit_json(path, **changes):
    Path(path).write_text(json.dumps(read_json(Path(path)) | changes))


def test_the_trained_model():
    folder = shared("reference/unity_tiny_hf")
    cli("convert", folder, "--verify")
    expected = transformers.SeamlessM4TModel.from_pretrained(folder)
    check_text(expected, "unity_tiny_hf.ggml")
    check_speech(expected, "unity_tiny_hf.ggml")
    model = unity_ggml.load("unity_tiny_hf.ggml")
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder, split_special_tokens=True)
    for case in read_json(GOLDENS / "tokenizer.json")["cases"]:
        assert model.tokenize(case["text"], "eng") == tokenizer(case["text"]).input_ids
    for sample in TEXT_SAMPLES[:24]:
        found = model.translate(
            sample["text"], src_lang=sample["src_lang"], tgt_lang=sample["tgt_lang"], beam_size=1
        )
        source = torch.tensor([model.tokenize(sample["text"], sample["src_lang"])])
        tokens = expected.generate(
            source, tgt_lang=sample["tgt_lang"], generate_speech=False
        ).sequences
        assert found.tokens == tokens[0].tolist()


def test_hparams_give_fairseq2s_conventions(model):
    hparams = {"mt_model_config__first_position": 2, "w2v2_encoder_config__pad_last_frame": False}
    converted = unity_ggml.load(
        unity_ggml.convert_model(shared("reference/unity_tiny_hf"), hparams=hparams)
    )
    for sample in SPEECH_SAMPLES[:4]:
        found, expected = (
            m.translate_audio(GOLDENS / sample["wav"], tgt_lang="spa") for m in (converted, model)
        )
        assert found.step_scores == pytest.approx(expected.step_scores, abs=1e-5)


@pytest.mark.parametrize(
    ("class_name", "options"),
    [
        (NLLB, {}),
        (
            NLLB,
            {"activation_function": "gelu", "scale_embedding": False, "tie_word_embeddings": False},
        ),
        (V1, {"layer_norm_eps": 0.1, "adaptor_kernel_size": 5, "adaptor_stride": 3}),
        ("SeamlessM4TForTextToText", {}),
        ("SeamlessM4TForSpeechToText", {}),
        (V2, {}),
        (V2, {"speech_encoder_left_chunk_num": -1, "speech_encoder_hidden_act": "gelu"}),
        ("SeamlessM4Tv2ForTextToText", {}),
        ("SeamlessM4Tv2ForSpeechToText", {"speech_encoder_chunk_size": 20000}),
    ],
)
def test_each_class(class_name, options):
    expected = save(random_model(class_name, **options), "source")
    path = unity_ggml.convert_model("source", verify=True)
    if "Speech" not in class_name:
        check_text(expected, path)
    if hasattr(expected, "speech_encoder"):
        check_speech(expected, path, CLIPS[:1])
    else:
        assert "cannot translate speech" in refusal("translate", path.path, "--audio", CLIPS[0])
    assert ("t2u" in unity_ggml.inspect_model(path)["parts"]) == (class_name in (V1, V2))


def test_chunks_on_ggmls_path(monkeypatch):
    monkeypatch.setenv("UNITY_KERNELS", "ggml")
    expected = save(random_model(V2), "source")
    check_speech(expected, unity_ggml.convert_model("source"), CLIPS[:1])


def resave(folder, state, suffix, num_shards):
    Path(folder, "model.safetensors").unlink()
    stem = "pytorch_model" if suffix == "bin" else "model"
    names = [f"{stem}-{i + 1:05}-of-{num_shards:05}.{suffix}" for i in range(num_shards)]
    files = {
        key: names[i % num_shards] if num_shards > 1 else f"{stem}.{suffix}"
        for i, key in enumerate(state)
    }
    for name in set(files.values()):
        write = torch.save if suffix == "bin" else safetensors.torch.save_file
        write({key: t for key, t in state.items() if files[key] == name}, Path(folder, name))
    if num_shards > 1:
        Path(folder, f"{stem}.{suffix}.index.json").write_text(json.dumps({"weight_map": files}))


@pytest.mark.parametrize("class_name", [NLLB, V2])
@pytest.mark.parametrize(
    ("suffix", "num_shards", "dtype", "kept"),
    [
        ("safetensors", 1, torch.bfloat16, "lm_head"),
        ("safetensors", 3, torch.float16, "decoder.embed_tokens"),
        ("bin", 1, torch.float16, "encoder.embed_tokens"),
        ("bin", 2, torch.float32, ""),
    ],
)
def test_each_storage_form(class_name, suffix, num_shards, dtype, kept):
    expected = save(random_model(class_name), "source")
    for parameter in expected.parameters():
        parameter.data = parameter.data.to(dtype).float()
    state = {
        key: tensor.to(dtype, copy=True)
        for key, tensor in expected.state_dict().items()
        if tensor.shape != (428, 64) or kept in key
        if not key.startswith("t2u_model.lm_head")
    }
    resave("source", state, suffix, num_shards)
    path = unity_ggml.convert_model("source", "x.gguf")
    check_text(expected, path)
    if class_name == V2:
        check_speech(expected, path, CLIPS[:1])
    assert sum(t.shape == (428, 64) for t in read_file(path.path).model.tensors.values()) == 1


def test_an_output_that_differs_stays_untied():
    expected = random_model(NLLB)
    expected.lm_head.weight = torch.nn.Parameter(torch.randn(428, 64))
    save(expected, "source")
    path = unity_ggml.convert_model("source", "x.gguf")
    check_text(expected, path)
    assert sum(t.shape == (428, 64) for t in read_file(path.path).model.tensors.values()) == 2


@pytest.mark.parametrize("class_name", [NLLB, "SeamlessM4Tv2ForTextToText"])
@pytest.mark.parametrize("form", ["old", "new", "both"])
def test_each_tokenizer_form(class_name, form):
    random_model(class_name).save_pretrained("source")
    expected = new_tokenizer(class_name == NLLB)
    if form != "new":
        write_old_tokenizer("source", class_name == NLLB)
    if form != "old":
        expected.save_pretrained("source")
    model = unity_ggml.load(unity_ggml.convert_model("source"))
    assert len(model.languages) == 3
    for text in [TEXT, "a 猫 b", *(sample["text"] for sample in TEXT_SAMPLES[:24])]:
        assert model.tokenize(text) == expected(text).input_ids
    assert model.detokenize(expected(TEXT).input_ids) == TEXT


def test_the_legacy_order_of_nllbs_tokens():
    save(random_model(NLLB), "source")
    write_old_tokenizer("source", True, legacy_behaviour=True, src_lang="deu_Latn")
    assert unity_ggml.load(unity_ggml.convert_model("source")).tokenize("a")[-2:] == [2, 423]


def test_an_added_language_and_word():
    expected, tokenizer = random_model(NLLB, vocab_size=425), new_tokenizer(True)
    tokenizer.add_tokens(["tyv_Cyrl"], special_tokens=True)
    tokenizer.add_tokens(["ңөү"])
    write_old_tokenizer("source", True)
    tokenizer.save_pretrained("source")
    expected.save_pretrained("source")
    assert "resize the embeddings" in refusal("convert", "source")
    expected.resize_token_embeddings(len(tokenizer), pad_to_multiple_of=64)
    expected.save_pretrained("source")
    path = unity_ggml.convert_model("source")
    found = check_text(expected, path, "tyv")
    assert found.tokens[1] == tokenizer.convert_tokens_to_ids("tyv_Cyrl") == 425
    model = unity_ggml.load(path)
    assert 426 in model.tokenize("a ңөү")
    assert model.detokenize(model.tokenize("a ңөү")) == "a ңөү"


def test_only_the_needed_files_are_downloaded(hub):
    save(random_model(V2), "source", max_shard_size="500kB")
    Path("source/pytorch_model.bin").touch()
    for path in Path("source").resolve().iterdir():
        hub.publish("me/v2", path.name, path, "refs%2Fpr%2F1")
    convert = installed("convert-unity"), "me/v2", "--parts=text"
    assert "config.json" in run(*convert, env=hub.environment, status=1).stderr
    run(*convert, "--revision=refs/pr/1", env=hub.environment)
    fetched = {key.rpartition("/")[2] for key, _ in hub.downloads}
    files = read_json(Path("source/model.safetensors.index.json"))["weight_map"]
    needed = {name for key, name in files.items() if key.startswith(("text_", "shared", "lm_head"))}
    assert (
        {name for name in fetched if name.endswith(("tensors", ".bin"))}
        == needed
        < set(files.values())
    )

    first, hub.num_requests = Path("v2.ggml").read_bytes(), 0
    run(*convert, "--revision=refs/pr/1", env=hub.environment | {"HF_HUB_OFFLINE": "1"})
    assert (Path("v2.ggml").read_bytes(), hub.num_requests) == (first, 0)
    assert unity_ggml.verify_model("v2.ggml", "source").ok


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"model_type": "nllb-moe"}, "mixture of experts"),
        ({"architectures": ["SeamlessM4TCodeHifiGan"]}, "vocoder"),
        ({"quantization_config": {"load_in_8bit": True}}, "quantized checkpoint"),
        ({"activation_function": "mish"}, "'mish'"),
        ({"vocab_size": 256206}, "its tokenizer has 425 tokens"),
    ],
)
def test_refusals_come_before_the_weights(changes, message, hub):
    save(random_model(NLLB), "source")
    edit_json("source/config.json", **changes)
    for path in Path("source").resolve().iterdir():
        hub.publish("me/model", path.name, path)
    assert (
        message in run(installed("convert-unity"), "me/model", env=hub.environment, status=1).stderr
    )
    assert not [key for key, _ in hub.downloads if key.endswith("safetensors")]


def test_a_missing_or_straying_shard_is_named():
    save(random_model(NLLB), "source", max_shard_size="300kB")
    (shard := sorted(Path("source").glob("*.safetensors"))[1]).unlink()
    assert f"has no {shard.name}" in refusal("convert", "source")
    edit_json("source/model.safetensors.index.json", weight_map={"lm_head.weight": "../x"})
    assert "weight_map" in refusal("convert", "source")


def write_published_v2(folder, make_tensor, save_shard, suffix):
    """The published config, tokenizer files and index, with transformers' shapes."""
    shutil.copytree(
        shared("real/configs/seamless-m4t-v2-large"), folder, copy_function=shutil.copyfile
    )
    folder.chmod(0o755)
    write_tokenizer(folder / "sentencepiece.bpe.model")
    with torch.device("meta"):
        state = transformers.SeamlessM4Tv2Model(
            transformers.AutoConfig.from_pretrained(folder)
        ).state_dict()
    index = folder / "model.safetensors.index.json"
    files = {
        key: name.replace("safetensors", suffix)
        for key, name in read_json(index)["weight_map"].items()
    }
    edit_json(index, weight_map=files)
    for name in set(files.values()):
        save_shard(
            {k: make_tensor(k, state[k].shape) for k in files if files[k] == name}, folder / name
        )


def test_every_published_v2_tensor_is_mapped_or_dropped():
    write_published_v2(
        Path("v2"), lambda key, shape: torch.zeros(()).expand(shape), torch.save, "bin"
    )
    model = load_source(Source.of("v2"))
    manifest = read_json(shared("reference/manifests/unity_base_v2.json"))
    assert without_vocoder(model).num_parameters == manifest["num_parameters"]
    assert "vocoder.hifi_gan.resblocks.14" in model.layers
    assert model.vocabulary.pieces[256097] == "__zlm__"


def test_the_published_nllb_config():
    with torch.device("meta"):
        config = shared("real/configs/nllb-200-distilled-600M/config.json")
        state = transformers.M2M100ForConditionalGeneration(
            transformers.M2M100Config.from_json_file(config)
        ).state_dict()
    write_old_tokenizer("nllb", True)
    write_tokenizer(Path("nllb/sentencepiece.bpe.model"))
    shutil.copyfile(config, "nllb/config.json")
    zero = torch.zeros(())
    torch.save({key: zero.expand(t.shape) for key, t in state.items()}, "nllb/pytorch_model.bin")
    manifest = read_json(shared("reference/manifests/nllb_dense_600m.json"))
    assert load_source(Source.of("nllb")).num_parameters == manifest["num_parameters"]


@pytest.mark.full_size
def test_full_size_v2():
    try:
        write_published_v2(Path("v2"), random_tensor, safetensors.torch.save_file, "safetensors")
        result = measure.run([installed("convert-unity"), "v2", "--type=q8_0"])
        print(f"{result.seconds:.1f} s, {result.peak_bytes / 2**20:.0f} MiB")
        assert result.peak_bytes < 2**30
        model, options = unity_ggml.load("v2.q8_0.gguf"), {"tgt_lang": "fra", "max_length": 5}
        for found in model.translate(TEXT, **options), model.translate_audio(CLIPS[0], **options):
            assert found.tokens[:2] == [3, 256026]
            assert found.text
    finally:
        shutil.rmtree("v2")
        Path("v2.q8_0.gguf").unlink(missing_ok=True)
