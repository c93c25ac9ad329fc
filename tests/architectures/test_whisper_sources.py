"""Whisper as people have it: fine-tunes, adapters, old tokenizers and OpenAI's checkpoints."""

import base64
import copy
import json
import re
import shutil
import sys
from pathlib import Path

import peft
import pytest
import safetensors.torch
import torch
import transformers
from transformers.models.whisper.tokenization_whisper import TO_LANGUAGE_CODE

import unity_ggml
from tests.helpers.whisper_models import (
    CLIPS,
    encoded,
    logits_of,
    new_tokenizer,
    raw_tokens,
    samples_of,
    save_whisper,
)
from tests.support import assert_close, cli, read_json, refusal
from unity_ggml.converter.loading import load_source
from unity_ggml.converter.source import Source
from unity_ggml.converter.whisper_generation import LANGUAGE_CODES
from unity_ggml.formats import UnityError, read_file
from unity_ggml.formats.byte_spelling import unspell
from unity_ggml.formats.tensor import same_weights

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning:peft")

SAMPLES = samples_of(CLIPS[1])
GENERATION = "generation_config.json"
END, START, ENGLISH, GERMAN = 500, 501, 502, 504
TRANSLATE, TRANSCRIBE, PLAIN = 601, 602, 606


def load(location="tuned", **options):
    return load_source(Source.of(location, **options))


def run(location="tuned", **options):
    path = unity_ggml.convert_model(location, "tuned.gguf", **options).path
    return unity_ggml.load(path, threads=1)


def edit(name, **changes):
    path = Path("tuned", name)
    path.write_text(json.dumps(read_json(path) | changes))


def remove(*names):
    for name in names:
        Path("tuned", name).unlink()


def assert_same(found, expected):
    assert found.tensors.keys() == expected.tensors.keys()
    assert all(same_weights(found.tensor(name), expected.tensor(name)) for name in expected.specs)
    assert (found.root, found.vocabulary.pieces) == (expected.root, expected.vocabulary.pieces)


@pytest.fixture
def tuned(seeded_whisper):
    """The usual model, with a copy of its folder to spoil."""
    folder, whisper = seeded_whisper()
    shutil.copytree(folder, "tuned")
    return whisper


@pytest.fixture(scope="module")
def sound(seeded_whisper):
    return load(seeded_whisper()[0])


def test_a_sound_folder_converts_in_silence(tuned, caplog):
    model, given = load(), tuned.model.generation_config
    assert list(model.protocol.never_written) == given.suppress_tokens
    assert list(model.protocol.never_first) == given.begin_suppress_tokens
    assert list(map(list, model.protocol.alignment_heads)) == given.alignment_heads
    assert {f"<|{c}|>": token for c, token in model.protocol.languages.items()} == given.lang_to_id
    assert (model.generation, model.protocol.default_language, caplog.text) == ({}, "", "")


@pytest.mark.parametrize(
    "changes, warning",
    [
        ({"lang_to_id": None, "task_to_id": None, "is_multilingual": None}, ""),
        ({"suppress_tokens": None, "begin_suppress_tokens": None}, ""),
        ({"suppress_tokens": [-1], "begin_suppress_tokens": []}, ""),
        ({"num_beams": 1, "max_length": 448, "return_timestamps": True}, ""),
        ({"forced_decoder_ids": [[1, PLAIN]]}, ""),
        ({"suppress_tokens": []}, r"suppress_tokens = \[\], as .* give \[501\]"),
        ({"suppress_tokens": [7, END]}, "not this vocabulary's bans"),
        ({"suppress_tokens": [7, 50362]}, "not this vocabulary's bans"),
        ({"suppress_tokens": "-1"}, "not this vocabulary's bans"),
        ({"begin_suppress_tokens": [220, END - 1]}, "lacks this vocabulary's"),
        ({"forced_decoder_ids": [[1, ENGLISH], [2, TRANSCRIBE], [3, PLAIN]]}, "name English"),
        ({"forced_decoder_ids": [[1, ENGLISH], [2, TRANSLATE]]}, "name English"),
        ({"forced_decoder_ids": [[1, GERMAN], [2, TRANSLATE], [3, PLAIN - 1]]}, "and task"),
        ({"forced_decoder_ids": [[1, [GERMAN]], 2]}, "and task"),
        ({"language": "klingon"}, "no such language"),
        ({"language": ["de", "fr"]}, "no such language"),
        ({"is_multilingual": False}, "also lists the model's languages"),
        ({"task": "summarize"}, "no such task"),
        ({"max_length": 20}, "max_length = 20, as it would cut"),
        ({"max_new_tokens": 25}, "max_new_tokens = 25, as it would cut"),
        ({"repetition_penalty": 1.2}, "does not follow repetition_penalty = 1.2"),
    ],
)
def test_a_spoiled_generation_config_gives_the_sound_file(tuned, sound, caplog, changes, warning):
    edit(GENERATION, **changes)
    model = load()
    assert (model.protocol, model.generation) == (sound.protocol, {})
    assert len(caplog.records) == bool(warning)
    assert re.search(warning, caplog.text)


def test_without_a_generation_config_it_still_finds_the_language(tuned, caplog):
    """OpenAI's config.json forces English, although the model is multilingual."""
    remove(GENERATION)
    edit("config.json", forced_decoder_ids=[[1, ENGLISH], [2, TRANSCRIBE], [3, PLAIN]])
    assert raw_tokens(run(), SAMPLES) == tuned.sequence(SAMPLES)
    assert tuned.sequence(SAMPLES) != tuned.sequence(SAMPLES, language="en")
    assert "name English" in caplog.text


def test_the_generation_config_of_large_v2_does_not_make_large_v3_translate(seeded_whisper, caplog):
    folder, expected = seeded_whisper(mel_bins=128)
    shutil.copytree(folder, "tuned")
    shutil.copy(seeded_whisper()[0] / GENERATION, "tuned")
    model = load()
    assert list(model.protocol.never_written) == expected.model.generation_config.suppress_tokens
    assert (model.generation, model.protocol.alignment_heads) == ({}, ())
    assert "has <|notimestamps|> at id 606, but the tokenizer at 607" in caplog.text


@pytest.mark.parametrize(
    "changes, theirs",
    [
        ({"language": "German", "task": "transcribe"}, {"language": "de"}),
        ({"language": "<|de|>", "task": "translate"}, {"language": "de", "task": "translate"}),
        ({"task": "translate"}, {"task": "translate"}),
        ({"forced_decoder_ids": [[1, GERMAN], [2, TRANSCRIBE], [3, PLAIN]]}, {"language": "de"}),
        ({"forced_decoder_ids": [[1, None], [2, TRANSLATE]]}, {"task": "translate"}),
        (
            {"language": "fr", "forced_decoder_ids": [[1, GERMAN], [2, TRANSLATE]]},
            {"language": "fr"},
        ),
        ({"num_beams": 3, "no_repeat_ngram_size": 2}, {"num_beams": 3, "no_repeat_ngram_size": 2}),
    ],
)
def test_a_fine_tunes_choices_are_its_defaults(tuned, whisper_file, caplog, changes, theirs):
    edit(GENERATION, **changes)
    native = run()
    assert not caplog.text
    found = raw_tokens(native, SAMPLES)
    assert found == tuned.sequence(SAMPLES, **theirs)
    assert found != raw_tokens(unity_ggml.load(whisper_file()), SAMPLES)
    other = native.translate_audio(SAMPLES, src_lang="zho", tgt_lang="zho", raw=True, max_length=2)
    assert other.tokens[:4] == [START, ENGLISH + 1, TRANSCRIBE, PLAIN]


def test_it_takes_each_name_of_a_language_that_transformers_does():
    assert LANGUAGE_CODES == TO_LANGUAGE_CODE


def test_its_own_bans_replace_the_symbols_but_not_the_controls(tuned):
    edit(GENERATION, suppress_tokens=[131])
    assert load().protocol.never_written == (131, START, *range(TRANSLATE, PLAIN))


@pytest.mark.parametrize(
    "heads",
    [
        None,
        [[7, 0], [10, 17]],
        [[3, 0], [3, 6]],
        [[1, 0], [2, 0], [2, 5], [3, 0], [3, 1], [3, 2], [3, 3], [3, 4]],
        [[2, "2"]],
    ],
    ids=["none", "a deeper teacher's", "too wide", "tiny.en's", "no numbers"],
)
def test_a_fine_tune_of_tiny_gets_its_alignment_heads(seeded_whisper, caplog, heads):
    shape = {"width": 96, "decoder_layers": 4, "decoder_attention_heads": 6}
    shutil.copytree(seeded_whisper(**shape)[0], "tuned")
    edit(GENERATION, alignment_heads=heads)
    assert load().protocol.alignment_heads == ((2, 2), (3, 0), (3, 2), (3, 3), (3, 4), (3, 5))
    assert ("alignment_heads" in caplog.text) == bool(heads)


def test_turbo_transcribes_every_language_but_does_not_translate(caplog):
    shape = {"encoder_layers": 32, "decoder_layers": 4, "encoder_ffn_dim": 32}
    save_whisper("tuned", width=64, mel_bins=128, **shape)
    native = run()
    assert not caplog.text
    assert raw_tokens(native, SAMPLES, src_lang="yue")
    with pytest.raises(UnityError, match="does not translate speech to en; to transcribe"):
        native.translate_audio(SAMPLES, tgt_lang="eng")


def test_a_distilled_model_knows_one_language_until_it_is_told_of_more(seeded_whisper, caplog):
    folder, expected = seeded_whisper(encoder_layers=4)
    shutil.copytree(folder, "tuned")
    assert len(load().protocol.languages) == 99
    assert "may know only one language; --direction" in caplog.text
    edit(GENERATION, language="<|en|>", task="transcribe")
    native = run()
    assert raw_tokens(native, SAMPLES) == expected.sequence(SAMPLES, language="en")
    with pytest.raises(UnityError, match="has no language 'deu'"):
        native.translate_audio(SAMPLES, src_lang="deu")

    cli("convert", "tuned.gguf", "--direction", "deu:eng", "-o", "told.gguf")
    found = raw_tokens(unity_ggml.load("told.gguf"), SAMPLES)
    assert found == expected.sequence(SAMPLES, language="de", task="translate")


@pytest.mark.parametrize(
    "directions, languages, source, target",
    [
        (["hin:hin"], 1, "hi", None),
        (["hi:hi", "en:en"], 2, "", None),
        (["hi:en"], 2, "hi", "en"),
        (["hi:hi", "hi:en"], 2, "hi", None),
        ([":eng"], 99, "", None),
    ],
)
def test_directions(tuned, directions, languages, source, target):
    edit(GENERATION, language="de", task="translate")
    path = unity_ggml.convert_model("tuned", "tuned.gguf", directions=directions).path
    model = read_file(path).model
    assert len(model.protocol.languages) == languages
    assert (model.protocol.default_language, model.generation.get("tgt_lang")) == (source, target)
    assert raw_tokens(unity_ggml.load(path), SAMPLES)


@pytest.mark.parametrize(
    ("is_multilingual", "warning"), [(False, "an English model's"), (True, "delete that setting")]
)
def test_a_vocabulary_of_the_other_kind_is_reported(is_multilingual, warning, caplog):
    save_whisper("tuned", 32, is_multilingual=is_multilingual, real_ids=True)
    edit(GENERATION, is_multilingual=not is_multilingual, lang_to_id=None)
    assert list(load().protocol.languages) == ["en"]
    assert warning in caplog.text


def test_an_unreadable_generation_config_may_be_deleted(tuned):
    Path("tuned", GENERATION).write_text("")
    assert "or delete it" in refusal("convert", "tuned")


def test_an_english_model_with_added_words_is_still_english(caplog):
    model, tokenizer, _ = save_whisper("tuned", 32, is_multilingual=False, real_ids=True)
    tokenizer.add_tokens(["stent", "ileum"])
    model.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    model.save_pretrained("tuned"), tokenizer.save_pretrained("tuned")
    remove(GENERATION)
    found = load()
    assert (len(found.vocabulary.pieces), found.protocol.target) == (51866, (50257, 50362))
    assert "has no language 'deu'" in refusal("convert", "tuned", "--direction", "deu:eng")


@pytest.mark.parametrize("has_times", [True, False])
@pytest.mark.parametrize("is_separate", [True, False])
def test_tokenizers(tuned, sound, has_times, is_separate):
    remove("tokenizer.json", "tokenizer_config.json")
    tokenizer = new_tokenizer(has_times=has_times)
    if is_separate:
        tokenizer.backend_tokenizer.model.save("tuned")
        added = {piece: i for piece, i in tokenizer.get_added_vocab().items() if i > END}
        Path("tuned/added_tokens.json").write_text(json.dumps(added))
    else:
        tokenizer.save_pretrained("tuned")
    model = load()
    assert (model.vocabulary.pieces, model.protocol) == (sound.vocabulary.pieces, sound.protocol)
    assert model.vocabulary.merges == sound.vocabulary.merges
    native, text = run(), "Kühe <|endoftext|><|0.02|>"
    assert native.detokenize([*native.tokenize(text), END, PLAIN, PLAIN + 1]) == text


@pytest.mark.parametrize(
    "size, advice",
    [
        (51864, "add --tokenizer openai/whisper-tiny.en"),
        (51865, "add --tokenizer openai/whisper-tiny\n"),
        (51866, "add --tokenizer openai/whisper-large-v3"),
        (51900, "name one with --tokenizer"),
    ],
)
def test_a_trainers_checkpoint_is_told_which_tokenizer_to_name(tuned, size, advice):
    remove("tokenizer.json", "tokenizer_config.json", "preprocessor_config.json")
    edit("config.json", vocab_size=size)
    assert advice in refusal("convert", "tuned")


def test_a_trainers_checkpoint_keeps_its_own_generation_config(tuned, seeded_whisper):
    remove("tokenizer.json", "tokenizer_config.json")
    edit(GENERATION, language="hindi")
    assert load(tokenizer=seeded_whisper()[0]).protocol.default_language == "hi"


@pytest.mark.parametrize("name", ["x.gguf", "x.bin"])
def test_a_converted_file_takes_no_tokenizer(seeded_whisper, name):
    folder, _ = seeded_whisper(real_ids=True)
    unity_ggml.convert_model(folder, name)
    message = refusal("convert", name, "--tokenizer", folder, "-o", "again.gguf")
    assert "has its whole tokenizer already; leave out --tokenizer" in message


def test_the_tokenizer_of_large_v2_is_refused_for_large_v3(tuned, seeded_whisper):
    edit("config.json", vocab_size=51866)
    message = refusal("convert", "tuned", "--tokenizer", seeded_whisper(real_ids=True)[0])
    assert "51,865 tokens, but the model has 51,866 rows" in message
    assert "--tokenizer openai/whisper-large-v3" in message


@pytest.mark.parametrize(
    "key, value",
    [("sampling_rate", 8000), ("hop_length", 128), ("feature_size", 128), ("chunk_length", 30)],
)
def test_other_features_are_refused(tuned, key, value):
    edit("preprocessor_config.json", **{key: value})
    assert f"has {key} = {value}, but" in refusal("convert", "tuned")
    remove("preprocessor_config.json")
    extractor = copy.copy(tuned.extractor)
    setattr(extractor, key, value)
    transformers.WhisperProcessor(extractor, tuned.tokenizer).save_pretrained("tuned")
    assert f"has {key} = {value}, but" in refusal("convert", "tuned")


@pytest.mark.parametrize(
    "options",
    [
        {"target_modules": ["q_proj", "v_proj"]},
        {"target_modules": ["conv1", "conv2", "k_proj"], "use_dora": True},
        {"target_modules": ["proj_out", "conv2"]},
        {"target_modules": ["fc1"], "modules_to_save": ["proj_out", "conv1"]},
        {"target_modules": r".*decoder.*\.out_proj"},
    ],
)
@torch.no_grad()
def test_lora(tuned, options):
    base = transformers.WhisperForConditionalGeneration.from_pretrained("tuned")
    model = peft.get_peft_model(base, peft.LoraConfig(r=4, lora_alpha=6, **options)).eval()
    for parameter in model.parameters():
        if parameter.requires_grad:
            parameter += 0.1 * torch.randn_like(parameter)
    model.save_pretrained("adapter")
    # transformers asks each convolution for its stride, which PEFT's wrappers lack.
    base.model.encoder.conv1.stride, base.model.encoder.conv2.stride = (1,), (2,)
    features, target = tuned.features(SAMPLES), torch.tensor([[START, GERMAN, 7, 300]])
    expected = model(input_features=features, decoder_input_ids=target).logits
    assert_close(logits_of(run("adapter"), features, target), expected, 1e-4)
    assert (expected - tuned.model(features, decoder_input_ids=target).logits).abs().max() > 0.1


def test_lightning_and_torch_compile(tuned, sound, caplog):
    remove("model.safetensors")
    state = {f"net._orig_mod.{key}": value for key, value in tuned.model.state_dict().items()}
    torch.save({"state_dict": state | {"loss.weight": torch.ones(2)}}, "tuned/last.ckpt")
    assert_same(load("tuned/last.ckpt"), sound)
    assert "left out loss" in caplog.text


def test_the_class_without_an_output(tuned, sound):
    tuned.model.model.save_pretrained("tuned")
    assert_same(load(), sound)
    edit("config.json", tie_word_embeddings=False)
    assert "has no proj_out.weight" in refusal("convert", "tuned")


@pytest.mark.parametrize("kind", ["classifier", "encoder", "part"])
@torch.no_grad()
def test_the_encoder_alone(tuned, caplog, kind):
    if kind == "classifier":
        transformers.WhisperForAudioClassification.from_pretrained("tuned").save_pretrained("tuned")
    elif kind == "encoder":
        copy.deepcopy(tuned.model.model.encoder).save_pretrained("tuned")
    native = run(parts="speech" if kind == "part" else ())
    assert ("left out classifier, projector" in caplog.text) == (kind == "classifier")
    features = tuned.features(SAMPLES)
    expected = tuned.model.model.encoder(features).last_hidden_state
    assert_close(encoded(native, features), expected, 1e-4)
    with pytest.raises(UnityError, match=r"text_decoder|vocabulary"):
        native.translate_audio(SAMPLES)


def test_the_decoder_alone_and_a_wrong_depth_are_refused(tuned):
    edit("config.json", decoder_layers=2)
    assert "text_decoder: the checkpoint has 3, but config.json says 2" in refusal(
        "convert", "tuned"
    )
    assert load(hparams={"decoder_layers": 3}).protocol.alignment_heads == ((1, 0), (2, 1))
    edit("config.json", architectures=["WhisperForCausalLM"])
    assert "tuned: Whisper's decoder alone" in refusal("convert", "tuned")


_OPENAI_NAMES = [
    (r"^model\.", ""),
    (r"embed_positions\.weight", "positional_embedding"),
    ("embed_tokens", "token_embedding"),
    (r"encoder\.layer_norm", "encoder.ln_post"),
    (r"decoder\.layer_norm", "decoder.ln"),
    ("layers", "blocks"),
    ("final_layer_norm", "mlp_ln"),
    ("_layer_norm", "_ln"),
    ("self_attn", "attn"),
    ("encoder_attn", "cross_attn"),
    *zip(("q_proj", "k_proj", "v_proj", "out_proj"), ("query", "key", "value", "out"), strict=True),
    ("fc1", "mlp.0"),
    ("fc2", "mlp.2"),
]


def openai_state(model):
    state = {}
    for key, tensor in model.model.state_dict().items():
        for theirs, openai in _OPENAI_NAMES:
            key = re.sub(theirs, openai, key)
        state[key] = tensor
    return state


def save_openai(whisper, path):
    dims = {"n_audio_head": 2, "n_text_head": 2, "n_mels": 80}
    torch.save({"dims": dims, "model_state_dict": openai_state(whisper.model)}, path)


def test_openais_checkpoint(seeded_whisper, sound):
    folder, expected = seeded_whisper()
    save_openai(expected, "small.pt")
    assert_same(load("small.pt", tokenizer=folder), sound)
    assert raw_tokens(run("small.pt", tokenizer=folder), SAMPLES) == expected.sequence(SAMPLES)
    assert not load("small.pt", parts="speech").vocabulary


def test_a_trainers_copy_of_it_has_heads_of_64(seeded_whisper, sound):
    folder, expected = seeded_whisper()
    shutil.copy(folder / "tokenizer.json", ".")
    state = {f"model.{key}": tensor for key, tensor in openai_state(expected.model).items()}
    torch.save({"state_dict": state}, "last.ckpt")
    assert load("last.ckpt").hparams["encoder_attention_heads"] == 1
    heads = {"encoder_attention_heads": 2, "decoder_attention_heads": 2}
    assert_same(load("last.ckpt", hparams=heads), sound)


def test_openais_checkpoint_takes_the_tokens_of_its_package(seeded_whisper, monkeypatch):
    expected = seeded_whisper(real_ids=True)[1]
    save_openai(expected, "tiny.pt")
    monkeypatch.delitem(sys.modules, "whisper", raising=False)
    package = Path("site/whisper")
    (package / "assets").mkdir(parents=True)
    (package / "__init__.py").write_text("raise SystemExit")
    monkeypatch.syspath_prepend(package.parent.resolve())
    assert "add --tokenizer openai/whisper-tiny, or" in refusal("convert", "tiny.pt")

    pieces = expected.tokenizer.convert_ids_to_tokens(list(range(50257)))
    lines = [b"%b %d\n" % (base64.b64encode(unspell(p)), rank) for rank, p in enumerate(pieces)]
    (package / "assets/multilingual.tiktoken").write_bytes(b"".join(lines))
    found = load("tiny.pt")
    assert found.vocabulary.pieces == tuple(
        expected.tokenizer.convert_ids_to_tokens(list(range(51865)))
    )
    assert list(found.protocol.never_written) == expected.model.generation_config.suppress_tokens

    report = unity_ggml.convert_model("tiny.pt", "x.gguf", verify=True).verification
    assert "tokens" in [check.what for layer in report.layers for check in layer.checks]

    Path("gpt2.tiktoken").write_bytes(b"".join(lines[:-1]))
    assert "needs multilingual.tiktoken" in refusal(
        "convert", "tiny.pt", "--tokenizer", "gpt2.tiktoken"
    )


def test_other_runtimes_folders_are_refused_by_name(tuned):
    remove("model.safetensors")
    Path("tuned/model.bin").write_bytes(b"\6\0\0\0\x0c\0WhisperSpec\0")
    assert "is a CTranslate2 model" in refusal("convert", "tuned")
    remove("model.bin")
    Path("tuned/config.json").write_text('{"n_audio_state": 64, "model_type": "whisper"}')
    Path("tuned/weights.npz").touch()
    assert "is an MLX model" in refusal("convert", "tuned")
    remove("weights.npz")
    state = {k.replace("mlp.0", "mlp1"): t for k, t in openai_state(tuned.model).items()}
    for name in "weights.safetensors", "model.safetensors":
        safetensors.torch.save_file(state, Path("tuned", name))
        assert "is an MLX model" in refusal("convert", "tuned")
        remove(name)
