"""Windows, word times, temperatures and guards, on seeded Whisper models."""

import collections
import threading
import time
from dataclasses import replace

import numpy as np
import pytest
import soundfile
import torch
from transformers.models.whisper.generation_whisper import _dynamic_time_warping, _median_filter

import unity_ggml
from tests.helpers.sounds import at_level, pink_noise
from tests.helpers.whisper_models import ALIGNMENT_HEADS, CLIPS, samples_of, save_whisper
from tests.support import GOLDENS, refusal
from unity_ggml import NativeError
from unity_ggml.formats import GGUF, Layer, read_file
from unity_ggml.native_loader.streams import Stream

RATE = 16000
SHORT = {"max_length": 8, "src_lang": "en"}


@pytest.fixture(scope="module")
def model(whisper_file):
    return unity_ggml.load(whisper_file())


@pytest.fixture(scope="module")
def talk():
    """About 20 s of speech with pauses, which is many windows of 2 s."""
    clips = sorted((GOLDENS / "audio").glob("*.wav"))
    pause = np.zeros(RATE // 4, np.float32)
    return np.resize(
        np.concatenate([x for c in clips for x in (samples_of(c, 9), pause)]), 20 * RATE
    )


def words_of(translation):
    return [word for segment in translation.segments for word in segment.hypotheses[0].words]


def token_starts(whisper, samples, tokens, num_given):
    """Each written token's time, and the end's, by transformers' attention, filter and warping."""
    whisper.model.set_attn_implementation("eager")
    with torch.no_grad():
        found = whisper.model(
            whisper.features(samples),
            decoder_input_ids=torch.tensor([tokens[:-1]]),
            output_attentions=True,
        )
    heads = torch.stack([found.cross_attentions[layer][0, h] for layer, h in ALIGNMENT_HEADS])
    heads = heads[:, num_given - 1 :, : len(samples) // 320]
    standard = (heads - heads.mean(1, keepdim=True)) / heads.std(1, keepdim=True, unbiased=False)
    steps, positions = _dynamic_time_warping(-_median_filter(standard, 7).mean(0).double().numpy())
    return positions[np.diff(steps, prepend=-1) > 0] * 0.02


@pytest.mark.parametrize("beam_size", [1, 4])
@pytest.mark.parametrize("clip", CLIPS[:2], ids=lambda clip: clip.stem)
def test_word_times_are_those_of_transformers_warping(model, seeded_whisper, clip, beam_size):
    whisper, samples = seeded_whisper()[1], samples_of(clip, 1.5)
    found = model.translate_audio(samples, raw=True, beam_size=beam_size, max_length=20)
    pieces = whisper.tokenizer.convert_ids_to_tokens(found.tokens[4:])
    firsts = [i for i, piece in enumerate(pieces) if i == 0 or piece.startswith("Ġ")]
    expected = token_starts(whisper, samples, found.tokens, 4)[firsts]
    starts = [word.start for word in words_of(found)]
    assert len(set(starts)) > 1
    assert starts == pytest.approx(list(expected))


def test_a_word_does_not_stand_over_a_long_pause(model):
    speech = samples_of(CLIPS[0], 1)
    samples = np.concatenate([np.zeros(RATE, np.float32), speech])
    words = words_of(model.translate_audio(samples, raw=True, max_length=3))
    heard = [word for word in words if word.end > 1.1]
    assert heard
    assert all(word.start > 0.4 for word in heard)


@pytest.mark.parametrize("type", ["f32", "q8_0"])
def test_results_do_not_depend_on_the_batch(whisper_file, talk, type):
    model = unity_ggml.load(whisper_file(type))
    if model.kernels == "ggml":
        pytest.skip("stock products round differently at each batch size")
    alone, *together = (
        model.translate_audio(talk, batch_size=size, max_length=8).to_json() for size in (1, 3, 16)
    )
    assert len(alone["segments"]) >= 8
    assert together == [alone, alone]


def test_segments_and_words_come_in_order(model, talk):
    announced = []
    found = model.translate_audio(talk, on_segment=announced.append, **SHORT)
    assert announced == found.segments
    times = [time for word in words_of(found) for time in (word.start, word.end)]
    assert times == sorted(times)
    assert times[0] < 1
    assert 19 < times[-1] <= 20
    assert found.text == " ".join(segment.text for segment in found.segments)


def test_windows_are_the_same_without_the_models_defaults(tmp_path):
    """Other models would have two segments for each, by its length and by its pause."""
    save_whisper(tmp_path, seconds=30)
    model = unity_ggml.load(unity_ggml.convert_model(tmp_path, tmp_path / "long.gguf").path)
    speech = samples_of(CLIPS[0], 1.5)
    for sound in np.resize(speech, 20 * RATE), np.concatenate([speech, np.zeros(2 * RATE), speech]):
        found = model.translate_audio(sound, model_defaults=False, **SHORT)
        expected = model.translate_audio(sound, **SHORT)
        assert (len(found.segments), found.warnings) == (len(expected.segments), expected.warnings)


def test_the_probability_of_no_speech_is_that_of_transformers(model, seeded_whisper):
    whisper, samples = seeded_whisper()[1], samples_of(CLIPS[0])
    start = torch.tensor([[whisper.model.config.decoder_start_token_id]])
    logits = whisper.model(whisper.features(samples), decoder_input_ids=start).logits[0, 0]
    expected = logits.softmax(0)[whisper.tokenizer.convert_tokens_to_ids("<|nocaptions|>")].item()
    (segment,) = model.translate_audio(samples, raw=True, **SHORT).segments
    assert segment.no_speech_probability == pytest.approx(expected, rel=1e-3)


def test_a_live_recording_is_not_held_up_by_the_batch(model, talk):
    has_text = threading.Event()

    def blocks():
        time.sleep(2.1)  # This is what marks it as live.
        yield talk[: 6 * RATE]  # It reads two windows ahead, and that leaves room for no batch.
        assert has_text.is_set()

    assert model.translate_stream(blocks(), on_segment=lambda _: has_text.set(), **SHORT)


def test_a_temperature_draws_the_same_text_each_time(model):
    def tokens(temperature):
        samples = samples_of(CLIPS[0])
        return model.translate_audio(samples, raw=True, temperature=temperature, **SHORT).tokens

    assert tokens(1e-4) == tokens(0)
    assert tokens(2) == tokens(2) != tokens(0)


def test_a_live_recording_is_not_held_up_by_a_split_window(tmp_path):
    """The model has no doubts and never ends, so each long window is split."""
    whisper = save_whisper(
        tmp_path, seconds=4, is_multilingual=False, tie_word_embeddings=False
    ).model
    whisper.proj_out.weight.data *= 50
    whisper.save_pretrained(tmp_path)
    model = unity_ggml.load(unity_ggml.convert_model(tmp_path, tmp_path / "endless.gguf").path)
    sound, announced = np.resize(samples_of(CLIPS[0], 1.5), 8 * RATE), []

    def blocks():
        time.sleep(2.1)
        yield sound
        assert announced

    model.translate_stream(blocks(), on_segment=announced.append, no_repeat_ngram=2)
    unsplit = model.translate_audio(sound, max_length=8)
    assert announced[0].end < unsplit.segments[0].end - 0.5


@pytest.fixture(scope="module")
def looping_model(tmp_path_factory):
    """Without positions, and with a sharp output, it writes one token over and over."""
    folder = tmp_path_factory.mktemp("looping")
    whisper = save_whisper(folder, seconds=1).model
    whisper.model.decoder.embed_positions.weight.data.zero_()
    whisper.proj_out.weight.data *= 50
    whisper.save_pretrained(folder)
    return unity_ggml.load(unity_ggml.convert_model(folder, folder / "looping.gguf").path)


def test_a_prefix_is_not_cut_off_with_a_loop(looping_model):
    prefix = " ".join(["a"] * 8)
    found = looping_model.translate_audio(samples_of(CLIPS[0], 0.9), prefix=prefix)
    assert found.stop_reason == "repetition"
    assert found.startswith(prefix)


def test_a_prefix_that_repeats_itself_is_no_loop(model):
    prefix = " ".join(["a"] * 30)
    assert model.translate_audio(samples_of(CLIPS[0], 0.3), prefix=prefix, **SHORT).startswith(
        prefix
    )


def test_a_loop_is_not_written(looping_model):
    samples = samples_of(CLIPS[0], 0.9)
    raw = looping_model.translate_audio(samples, raw=True)
    assert collections.Counter(raw.tokens).most_common(1)[0][1] > 30
    guarded = looping_model.translate_audio(samples)
    assert guarded.stop_reason == "repetition"
    assert guarded.warnings == ["the output was stopped for repetition"]
    assert collections.Counter(guarded.tokens).most_common(1)[0][1] == 1


@pytest.mark.parametrize("level", [0, 0.1])
def test_silence_and_steady_noise_give_no_text(model, level):
    found = model.translate_audio(level * np.random.default_rng(0).normal(size=10 * RATE))
    assert (found, found.warnings, found.stop_reason) == ("", ["no speech was found"], "no_input")


@pytest.mark.parametrize("db", [-15, -55])
def test_speech_in_noise_reaches_the_model_however_quiet(model, db):
    speech = samples_of(CLIPS[0], 1.5)
    sound = at_level(speech, db - 3) + at_level(pink_noise(len(speech)), db)
    assert model.translate_audio(sound, **SHORT).warnings != ["no speech was found"]


def test_a_prompt_is_not_part_of_the_result(model):
    samples = samples_of(CLIPS[0])
    plain = model.translate_audio(samples, raw=True, **SHORT)
    prompted = model.translate_audio(samples, raw=True, prompt="Nine black penguins", **SHORT)
    assert prompted.tokens[:4] == plain.tokens[:4]
    assert prompted.tokens != plain.tokens
    assert model.translate_audio(samples, raw=True, prompt=" ", **SHORT).tokens == plain.tokens
    (warning, _) = model.translate_audio(samples, prompt="penguins " * 40, **SHORT).warnings
    assert "only its last 23 were read" in warning


def test_a_prompt_may_have_a_banned_word(model):
    options = {"raw": True, "prompt": "Anna and Ben", **SHORT}
    plain = model.translate_audio(samples_of(CLIPS[0]), **options)
    banned = model.translate_audio(samples_of(CLIPS[0]), ban=["Anna", "Ben"], **options)
    assert banned.tokens == plain.tokens


@pytest.mark.parametrize(("type", "real_ids"), [("f32", False), ("q8_0", True)])
def test_a_model_that_insists_on_times_writes_its_best_text(tmp_path, type, real_ids):
    """Hundreds of times are likelier than any text, and the order of the text is as it was."""
    whisper = save_whisper(tmp_path, tie_word_embeddings=False, real_ids=real_ids).model
    found = []
    for gain in 0, 50:
        whisper.proj_out.weight.data[-1501:].normal_(std=gain / 8)
        whisper.save_pretrained(tmp_path)
        path = unity_ggml.convert_model(tmp_path, tmp_path / f"{gain}.gguf", type=type).path
        model = unity_ggml.load(path)
        found.append(model.translate_audio(samples_of(CLIPS[0], 0.3), beam_size=1, **SHORT))
    plain, insisting = found
    assert len(plain.tokens) == 12
    assert insisting.tokens == plain.tokens
    assert insisting.score < -20


def test_a_search_with_no_token_left_ends_only_its_own_recording(whisper_file, tmp_path):
    """The model may write only times, which raw mode alone allows."""
    source = read_file(whisper_file()).model
    end = source.protocol.ends[0]
    protocol = replace(source.protocol, never_written=tuple(range(end)))
    GGUF.write(replace(source, protocol=protocol), tmp_path / "times.gguf")
    model = unity_ggml.load(tmp_path / "times.gguf")
    samples = samples_of(CLIPS[0])
    stuck, other = Stream([samples], {}), Stream([samples], {"raw": True})
    assert len(list(model.translate_streams([stuck, other], **SHORT))) == 2
    with pytest.raises(NativeError, match="rule out every token"):
        stuck.result()
    assert other.result().tokens == model.translate_audio(samples, raw=True, **SHORT).tokens


def test_a_prompt_cannot_spell_a_control_token(model, seeded_whisper):
    marker = "<|translate|>"
    found = model.translate_audio(samples_of(CLIPS[0]), prefix=marker, raw=True, **SHORT)
    assert found.startswith(marker)
    assert seeded_whisper()[1].tokenizer.convert_tokens_to_ids(marker) not in found.tokens


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"tgt_lang": "deu"}, "does not translate speech to de, but only to en"),
        ({"src_lang": "fra", "tgt_lang": "deu"}, "does not translate speech to de"),
        ({"temperature": -1.0}, "temperature must be"),
        ({"temperature": float("nan")}, "temperature must be"),
        ({"glossary": {"a": "b"}}, "name them in the prompt"),
        ({"speak": True}, "cannot speak"),
        ({"raw": True}, "takes at most 2 s"),
        ({"max_seq_len": 4}, "leaves no room"),
    ],
)
def test_wrong_options_are_refused(model, talk, options, message):
    with pytest.raises(NativeError, match=message):
        model.translate_audio(talk, **options)


def test_a_recording_that_is_too_long_for_raw_mode_is_named(whisper_file, talk, tmp_path):
    soundfile.write(tmp_path / "talk.wav", talk, RATE)
    message = refusal("translate", whisper_file(), "--raw", "--audio", tmp_path / "talk.wav")
    assert "talk.wav: raw mode does not split audio" in message


@pytest.mark.parametrize(
    ("heads", "message"),
    [
        (((1, 0), (2, 1), (1, 0)), "head 0 of layer 1 twice"),
        (((3, 0),), "layer 3, which its decoder lacks"),
        (((1, 2),), "a head that its decoder lacks"),
    ],
)
def test_wrong_alignment_heads_are_refused(whisper_file, tmp_path, heads, message):
    source = read_file(whisper_file()).model
    protocol = replace(source.protocol, alignment_heads=heads)
    GGUF.write(replace(source, protocol=protocol), tmp_path / "heads.gguf")
    with pytest.raises(NativeError, match=message):
        unity_ggml.load(tmp_path / "heads.gguf").translate_audio(samples_of(CLIPS[0]))


def test_a_decoder_that_does_not_attend_to_the_encoder_is_refused(whisper_file, tmp_path):
    def kept(values):
        return {name: each for name, each in values.items() if "encoder_decoder_attn" not in name}

    source = read_file(whisper_file()).model
    root = Layer.from_flat(kept(source.root.flat_config()), kept(source.root.flat_options()))
    GGUF.write(replace(source, root=root, tensors=kept(source.tensors)), tmp_path / "deaf.gguf")
    with pytest.raises(NativeError, match="decoder does not attend to its encoder"):
        unity_ggml.load(tmp_path / "deaf.gguf").translate_audio(samples_of(CLIPS[0]))


def test_other_models_refuse_a_prompt(tiny_file):
    with pytest.raises(NativeError, match="takes no prompt"):
        unity_ggml.load(tiny_file()).translate_audio(CLIPS[0], prompt="Anna")


def test_huge_samples_do_not_overflow(model):
    assert model.translate_audio(samples_of(CLIPS[0]) * 1e30, raw=True, **SHORT).segments


def test_auto_finds_the_language_whatever_the_default(whisper_file, tmp_path):
    french = tmp_path / "french.gguf"
    model = read_file(whisper_file()).model
    GGUF.write(replace(model, protocol=replace(model.protocol, default_language="fr")), french)
    loaded = unity_ggml.load(french)
    assert loaded.resolve_options("speech").src_lang == "fr"
    assert loaded.resolve_options("speech", src_lang="auto").src_lang is None
