"""A GPU against transformers in f16 and, where it runs, CTranslate2, with random weights."""

from __future__ import annotations

import argparse
import importlib.util
import statistics
import tempfile
from collections.abc import Callable, Iterator, Mapping
from contextlib import closing, contextmanager
from functools import partial
from pathlib import Path

import numpy as np
import torch
import transformers
from transformers.models.seamless_m4t.modeling_seamless_m4t import SeamlessM4TSpeechEncoder

import unity_ggml
from benchmarks import engines, measure
from benchmarks.engines import Request
from benchmarks.measure import print_header, print_row
from benchmarks.random_models import write_card_model
from benchmarks.sentences import TOKENS, make_request
from benchmarks.workers import Program, Worker
from unity_ggml.converter import Source, load_source

CARDS = {"600M": "nllb-200_dense_distill_600m", "3.3B": "nllb-200_dense_3b"}
OUR_TYPES = ("q8_0", "f16")
BASELINE, CT2 = "transformers", "CTranslate2"

Translate = Callable[[Request], list[list[int]]]


def our_translator(model: unity_ggml.LoadedModel) -> Translate:
    def translate(request: Request) -> list[list[int]]:
        options = {key: value for key, value in request.items() if key != "texts"}
        results = model.translate(request["texts"], raw=True, batch_size=64, **options)
        return [each.tokens[2:-1] for each in results]

    return translate


def transformers_translator(ours: unity_ggml.LoadedModel, torch_device: str) -> Translate:
    """Its model has our shapes, and takes our tokens."""
    h = ours.hparams
    config = transformers.M2M100Config(
        vocab_size=ours.layer_config["final_proj.output_dim"],
        d_model=h["model_dim"],
        encoder_layers=h["num_encoder_layers"],
        decoder_layers=h["num_decoder_layers"],
        encoder_attention_heads=h["num_encoder_attn_heads"],
        decoder_attention_heads=h["num_decoder_attn_heads"],
        encoder_ffn_dim=h["ffn_inner_dim"],
        decoder_ffn_dim=h["ffn_inner_dim"],
    )
    with torch.device(torch_device):
        model = transformers.M2M100ForConditionalGeneration(config).half().eval()

    def translate(request: Request) -> list[list[int]]:
        sources = torch.tensor([ours.tokenize(text) for text in request["texts"]])
        # One more token stands for the language, so that it runs as many steps as we do.
        steps = request["max_length"] + 1
        outputs = model.generate(
            sources.to(torch_device),
            num_beams=request["beam_size"],
            min_new_tokens=steps,
            max_new_tokens=steps,
        )
        return [tokens[2:] for tokens in outputs.tolist()]

    return translate


@contextmanager
def ct2_translator(checkpoint: Path, torch_device: str) -> Iterator[Translate | None]:
    """None if it is not installed, or cannot use this GPU."""
    if not importlib.util.find_spec("ctranslate2"):
        yield None
        return
    from benchmarks.ct2_models import write_ct2_model

    folder = write_ct2_model(load_source(Source.of(checkpoint)), checkpoint.parent)
    engine = engines.ct2_tokens_on_cuda if torch_device.startswith("cuda") else engines.ct2_tokens
    with closing(Worker(Program(engine, folder))) as worker:
        try:
            worker({"texts": ["red"], "beam_size": 1, "min_length": 1, "max_length": 1})
        except BrokenPipeError:
            yield None
        else:
            yield worker


def print_times(work: str, jobs: Mapping[str, Callable[[], object]], rounds: int) -> None:
    medians = {
        name: statistics.median(seconds)
        for name, seconds in measure.interleaved(jobs, rounds).items()
    }
    cells = [
        f"{medians[name] * 1000:.1f} ms, {medians[BASELINE] / medians[name]:.2f}"
        if name in medians
        else "not run"
        for name in (*OUR_TYPES, BASELINE, CT2)
    ]
    print_row(work, *cells)


def load_ours(checkpoint: Path, device: str, parts: str = "") -> dict[str, unity_ggml.LoadedModel]:
    paths = {
        type: unity_ggml.convert_model(
            checkpoint, checkpoint.with_name(f"{type}.gguf"), type=type, parts=parts
        )
        for type in OUR_TYPES
    }
    return {type: unity_ggml.load(path, device=device) for type, path in paths.items()}


def print_fallbacks(models: Mapping[str, unity_ggml.LoadedModel]) -> None:
    for type, model in models.items():
        for operation in model.fallbacks:
            print_row(f"In {type}, the CPU ran {operation}")


def compare_translation(size: str, folder: Path, options: argparse.Namespace) -> None:
    checkpoint = write_card_model(CARDS[size], folder)
    ours = load_ours(checkpoint, options.device)
    translators = {type: our_translator(model) for type, model in ours.items()}
    translators[BASELINE] = transformers_translator(ours["f16"], options.torch_device)
    with ct2_translator(checkpoint, options.torch_device) as ct2:
        if ct2:
            translators[CT2] = ct2
        for batch_size in options.batches:
            for beam_size in options.beams:
                request = make_request(ours["f16"], batch_size, beam_size)
                jobs = {
                    name: partial(run_in_full, each, request) for name, each in translators.items()
                }
                work = f"NLLB-{size}, batch of {batch_size}, beam {beam_size}"
                print_times(work, jobs, options.rounds)
    print_fallbacks(ours)


def run_in_full(translate: Translate, request: Request) -> None:
    """An engine that stopped early would look fast. Some count the EOS and some do not."""
    lengths = [len(tokens) for tokens in translate(request)]
    assert len(lengths) == len(request["texts"]) and min(lengths) >= TOKENS - 1, lengths


def compare_speech(folder: Path, options: argparse.Namespace) -> None:
    ours = load_ours(write_card_model("seamlessM4T_medium", folder), options.device, "speech")
    samples = np.random.default_rng(0).normal(0, 0.1, 10 * 16000).astype(np.float32)
    frames = ours["f16"].forward("fbank", samples)
    with torch.device(options.torch_device):
        config = transformers.SeamlessM4TConfig(speech_encoder_layers=12)
        theirs = SeamlessM4TSpeechEncoder(config).half().eval()

    @torch.inference_mode()
    def run_theirs() -> object:
        pairs = torch.tensor(frames).view(1, -1, 160).to(options.torch_device, torch.half)
        return theirs(pairs).last_hidden_state.cpu()

    jobs = {type: partial(model.forward, "speech_encoder", frames) for type, model in ours.items()}
    print_times("The speech encoder on 10 s", {**jobs, BASELINE: run_theirs}, options.rounds)
    print_fallbacks(ours)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--device", default="cuda", help="Ours.")
    parser.add_argument("--torch-device", default="cuda", help="The same GPU, as PyTorch names it.")
    parser.add_argument("--sizes", nargs="*", choices=CARDS, default=list(CARDS))
    parser.add_argument("--batches", nargs="+", type=int, default=[1, 64])
    parser.add_argument("--beams", nargs="+", type=int, default=[1, 5])
    parser.add_argument("--rounds", type=int, default=5)
    options = parser.parse_args()
    unity_ggml.native_loader.check_device(options.device)
    torch.empty(1, device=options.torch_device)  # Fails now if PyTorch cannot use it.

    for device in unity_ggml.list_devices():
        print(f"{device.name}: {device.description}")
    print(f"On {options.device}: medians of {options.rounds}, and speed against transformers")
    print_header(
        "Work", *(f"Ours, {type}" for type in OUR_TYPES), f"{BASELINE}, f16", f"{CT2}, int8"
    )
    for size in options.sizes:
        with tempfile.TemporaryDirectory() as folder:
            compare_translation(size, Path(folder), options)
    with tempfile.TemporaryDirectory() as folder:
        compare_speech(Path(folder), options)


if __name__ == "__main__":
    main()
