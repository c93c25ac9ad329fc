"""The vocoder and speech to speech against transformers in f32, with random weights.

It needs 15 GB of memory and 15 GB of disk, for v2's large model.
"""

from __future__ import annotations

import json
import math
import statistics
import sys
import tempfile
from collections.abc import Callable, Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import soundfile
import torch
import transformers

import unity_ggml
from benchmarks import measure
from benchmarks.measure import THREADS, print_header, print_row, spread
from benchmarks.random_models import random_tensor, write_tokenizer

RATE = 16000
CLIPS = Path(__file__).parents[1] / "tests" / "goldens" / "audio"
# Ten seconds of speech are about this many tokens, and this many of v1's units.
INPUT_SECONDS, NUM_TOKENS, NUM_UNITS = 10, 30, 250
_MEDIUM = {
    **dict.fromkeys(["speech_encoder_layers", "encoder_layers", "decoder_layers"], 12),
    **dict.fromkeys(["encoder_ffn_dim", "decoder_ffn_dim"], 4096),
    **dict.fromkeys(["t2u_encoder_layers", "t2u_decoder_layers"], 4),
    "vocab_size": 256206,
}
MODELS = {"medium": ("SeamlessM4TModel", _MEDIUM), "v2 large": ("SeamlessM4Tv2Model", {})}


def save_model(name: str, folder: Path) -> None:
    class_name, sizes = MODELS[name]
    model_class = getattr(transformers, class_name)
    config = model_class.config_class(**sizes)
    with torch.device("meta"):
        shapes = {key: each.shape for key, each in model_class(config).state_dict().items()}
    torch.manual_seed(0)
    copies = ("embed_tokens.weight", "lm_head.weight")
    state = {
        key: random_tensor(key, each) for key, each in shapes.items() if not key.endswith(copies)
    }
    # So that no special token or language is ever chosen, which would leave nothing to say.
    state["shared.weight"][:4] = state["shared.weight"][-2:] = 0
    units = random_tensor("units", shapes["t2u_model.lm_head.weight"])
    units[:4] = units[10004:] = 0  # Nor is a symbol that the vocoder lacks.
    state["t2u_model.lm_head.weight"] = state["t2u_model.model.decoder.embed_tokens.weight"] = units
    # v1's units last for two frames. v2's characters last for three units, of one frame each.
    durations = {"vocoder.dur_predictor": 2}
    if "v2" in name:
        durations = {"vocoder.dur_predictor": 1, "t2u_model.model.decoder.duration_predictor": 3}
    for predictor, duration in durations.items():
        state[f"{predictor}.proj.weight"].zero_()
        state[f"{predictor}.proj.bias"].fill_(math.log1p(duration))

    config.save_pretrained(folder)
    torch.save(state, folder / "pytorch_model.bin")
    write_tokenizer(folder / "sentencepiece.bpe.model", config.vocab_size - 3)
    languages = {"__eng__": config.vocab_size - 2, "__fra__": config.vocab_size - 1}
    generation = {
        **{
            key: getattr(config, key)
            for key in ("pad_token_id", "eos_token_id", "decoder_start_token_id")
        },
        "text_decoder_lang_to_code_id": {"fra": languages["__fra__"]},
        "t2u_lang_code_to_id": {"fra": 10054},
        "vocoder_lang_code_to_id": {"fra": 0},
    }
    if "v2" in name:  # Every token is as long, so that any text gives as many units.
        generation["id_to_text"] = dict.fromkeys(range(config.vocab_size), "▁words")
        generation["char_to_id"] = {character: 4 + i for i, character in enumerate("▁words")}
    documents = {
        "generation_config": generation,
        "added_tokens": languages,
        "special_tokens_map": {"additional_special_tokens": list(languages)},
        "tokenizer_config": {"tokenizer_class": "SeamlessM4TTokenizer"},
    }
    for stem, document in documents.items():
        (folder / f"{stem}.json").write_text(json.dumps(document))


def recording(seconds: int) -> np.ndarray:
    clips = [soundfile.read(path, dtype="float32")[0] for path in sorted(CLIPS.iterdir())]
    return np.resize(np.concatenate(clips), seconds * RATE)


def load_theirs(folder: str | Path) -> Any:
    torch.set_num_threads(THREADS)
    return transformers.AutoModel.from_pretrained(folder, dtype=torch.float32).eval()


@torch.inference_mode()
def run_theirs(model: Any, beam_size: int = 1) -> int:
    """Returns the number of samples, as `run_ours` does."""
    extractor = transformers.SeamlessM4TFeatureExtractor()
    inputs = extractor(recording(INPUT_SECONDS), sampling_rate=RATE, return_tensors="pt")
    options = {"text_min_new_tokens": NUM_TOKENS, "text_max_new_tokens": NUM_TOKENS}
    if "v2" not in model.config.model_type:
        options |= {"speech_min_new_tokens": NUM_UNITS, "speech_max_new_tokens": NUM_UNITS}
        options["speech_num_beams"] = beam_size
    samples, _ = model.generate(**inputs, tgt_lang="fra", text_num_beams=beam_size, **options)
    return int(samples.numel())


def run_ours(model: unity_ggml.LoadedModel, beam_size: int) -> int:
    options: dict[str, Any] = {"beam_size": beam_size, "search_rule": "transformers"}
    options |= {"min_length": NUM_TOKENS, "max_length": NUM_TOKENS, "raw": True}
    if "t2u_model.decoder_frontend.embed_char" not in model.layers:
        options |= {"unit_min_length": NUM_UNITS, "unit_max_length": NUM_UNITS}
        options["unit_beam_size"] = beam_size
    found = model.translate_audio(recording(INPUT_SECONDS), tgt_lang="fra", speak=True, **options)
    assert found.audio is not None
    return found.audio.size


def compare(label: str, jobs: Mapping[str, Callable[[], int]], rounds: int) -> None:
    """Each job returns how many samples it made."""
    counts: set[int] = set()
    counted = {name: partial(lambda job: counts.add(job()), job) for name, job in jobs.items()}
    seconds = measure.interleaved(counted, rounds)
    (num_samples,) = counts
    theirs = statistics.median(seconds["transformers"])
    cells = [
        f"{spread(each)}, {theirs / statistics.median(each):.1f}x,"
        f" RTF {statistics.median(each) * RATE / num_samples:.2g}"
        for each in seconds.values()
    ]
    print_row(f"{label}, {num_samples / RATE:.1f} s", *cells)


def compare_vocoders(theirs: Any, ours: Mapping[str, unity_ggml.LoadedModel], rounds: int) -> None:
    @torch.inference_mode()
    def vocode_theirs(units: np.ndarray) -> int:
        first = torch.zeros(1, 1, dtype=torch.long)
        return int(theirs.vocoder(torch.tensor(units)[None], first, first)[0].numel())

    def vocode_ours(model: unity_ggml.LoadedModel, units: np.ndarray) -> int:
        return model.vocode(units, "fra").size

    for count in NUM_UNITS // 2, NUM_UNITS:
        units = np.random.default_rng(0).integers(10000, size=count)
        jobs = {type: partial(vocode_ours, model, units) for type, model in ours.items()}
        compare("Vocoder", {"transformers": partial(vocode_theirs, units), **jobs}, 2 * rounds)


def peak_memory(name: str, folder: Path, path: Path) -> list[str]:
    script = "import sys, benchmarks.speaking as s; s.run_theirs(s.load_theirs(sys.argv[1]))"
    runs = [measure.run([sys.executable, "-c", script, folder])]
    limits = ["--min-length", NUM_TOKENS, "--max-length", NUM_TOKENS]
    if "v2" not in name:
        limits += ["--unit-max-length", NUM_UNITS]
    for seconds in 30, 300:
        soundfile.write(folder / "input.wav", recording(seconds), RATE)
        command = [sys.executable, "-m", "unity_ggml", "translate", path, "--threads", THREADS]
        command += ["--audio", folder / "input.wav", "--to", "fra", "--speak", folder / "out.wav"]
        runs.append(measure.run([*map(str, command + limits)]))
    ratio = runs[2].peak_bytes / runs[1].peak_bytes
    return [name, *(f"{run.peak_bytes / 2**20:.0f} MiB" for run in runs), f"{ratio:.2f}"]


def compare_model(name: str, folder: Path, rounds: int) -> list[str]:
    """Prints its rows of speeds, and returns its row of memory."""
    save_model(name, folder)
    types = ["q8_0"] if "v2" in name else ["q8_0", "f32"]
    paths = {t: unity_ggml.convert_model(folder, folder / f"{t}.gguf", type=t).path for t in types}
    memory = peak_memory(name, folder, paths["q8_0"])

    theirs = load_theirs(folder)
    ours = {type: unity_ggml.load(path, THREADS) for type, path in paths.items()}
    print_header(f"{name}, {ours['q8_0'].kernels}", "transformers", *(f"Ours, {t}" for t in types))
    if "v2" not in name:
        compare_vocoders(theirs, ours, rounds)
    for beam_size in 1, 5:
        jobs = {type: partial(run_ours, model, beam_size) for type, model in ours.items()}
        jobs = {"transformers": partial(run_theirs, theirs, beam_size), **jobs}
        compare(f"Speech to speech, beam {beam_size}", jobs, rounds)
    return memory


def main() -> None:
    rounds = measure.rounds_option(__doc__, 3)
    transformers.logging.set_verbosity_error()
    print(f"{measure.cpu_name()}, {THREADS} threads, medians of {rounds}")
    rows = []
    for name in MODELS:
        with tempfile.TemporaryDirectory() as folder:
            rows.append(compare_model(name, Path(folder), rounds))
    print_header("Peak memory", "transformers, 10 s", "Ours, q8_0, 30 s", "5 minutes", "Ratio")
    for row in rows:
        print_row(*row)


if __name__ == "__main__":
    main()
