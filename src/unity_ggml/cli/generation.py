"""`generate` and `perplexity`, which also take the spellings of ggml's MPT example."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Any

import click

from unity_ggml.cli.command import MODEL, PATH, TEXT_FILE, Command
from unity_ggml.cli.options import (
    check_early_stop,
    json_option,
    model_defaults_option,
    runtime_options,
)
from unity_ggml.cli.printing import print_json
from unity_ggml.cli.reading_options import encoding_option
from unity_ggml.cli.streams import check_not_standard_output
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import Generation
from unity_ggml.text_files import read_text

_context_option = click.option(
    "-c",
    "--context",
    "--ctx-size",
    type=click.IntRange(1),
    metavar="N",
    help="Tokens in a sequence.",
)
_batch_option = click.option(
    "-b", "--batch-size", "--batch_size", type=click.IntRange(1), metavar="N", help="Default: 256."
)
_tokenizer_option = click.option(
    "--tokenizer", type=PATH, help="A tokenizer.json, for a legacy file."
)


@click.command(cls=Command)
@click.argument("arguments", metavar="FILE PROMPT", nargs=-1)
@click.option("-m", "--model", metavar="FILE", help="In place of FILE.")
@click.option("-p", "--prompt", help="In place of PROMPT.")
@click.option(
    "-f",
    "--file",
    "--prompt-file",
    "prompt_file",
    type=TEXT_FILE,
    metavar="FILE|-",
    help="Has the prompt.",
)
@encoding_option
@click.option("-n", "--max-tokens", "--n_predict", type=click.IntRange(0), help="Default: 200.")
@click.option("--temperature", "--temp", type=float, help="0 is greedy. Default: 0.8.")
@click.option("--top-k", "--top_k", type=int, metavar="N", help="Default: 0, for every token.")
@click.option("--top-p", "--top_p", type=float, help="Default: 1.")
@click.option("--repeat-penalty", type=float, help="Default: 1, for none.")
@click.option("--repeat-last-n", type=int, metavar="N", help="Its window; -1 is all. Default: 64.")
@click.option("--no-repeat-ngram", type=int, metavar="N", help="Never repeat N tokens.")
@model_defaults_option
@click.option("-s", "--seed", type=int, help="Default: a random one.")
@_context_option
@_batch_option
@click.option("--special", is_flag=True, help="Read <|im_start|> and the like as tokens.")
@click.option("--ignore-eos", is_flag=True, help="Go on past the end of a text.")
@click.option("--stop-loops", is_flag=True, help="Stop at one n-gram many times over.")
@click.option("--early-stop-window", type=int, metavar="N", help="Stop after N sure tokens.")
@click.option("--early-stop-threshold", type=float, help="Sure is above this. Default: 0.9.")
@click.option("--draft", type=MODEL, help="A smaller model that proposes tokens.")
@click.option("--lookup", is_flag=True, help="Propose what followed the last tokens before.")
@click.option("--draft-tokens", type=int, metavar="N", help="Proposals at once. Default: 4.")
@click.option("--perplexity", "scores", is_flag=True, help="Print the prompt's perplexity instead.")
@_tokenizer_option
@json_option
@runtime_options
def generate(
    arguments: tuple[str, ...],
    model: str | None,
    prompt: str | None,
    prompt_file: str | None,
    encoding: str | None,
    scores: bool,
    tokenizer: Path | None,
    as_json: bool,
    threads: int | None,
    device: str,
    **options: Any,
) -> None:
    """Continue PROMPT with a language model, and print it as it grows.

    Where the model came with settings of its own, they replace the defaults below.
    """
    words = [word for word in (model, *arguments, prompt) if word is not None]
    num_needed = 1 if prompt_file else 2
    has_model = bool(model or arguments)
    if len(words) != num_needed or not has_model:
        raise click.UsageError("give one FILE, and one PROMPT or --prompt-file")
    check_early_stop(options)
    if scores and options["special"]:
        raise click.UsageError("--special is not for --perplexity")
    check_not_standard_output(words[0])
    loaded = LoadedModel(words[0], threads, tokenizer, device=device)
    text = read_text(prompt_file, encoding) if prompt_file else words[1]
    if scores:
        _print_perplexity(loaded, text, options["context"], options["batch_size"], as_json)
        return
    unprinted_prompt = text  # It waits for the first token, so that a refusal prints nothing.

    def show(_index: int, more: str) -> None:
        nonlocal unprinted_prompt
        output = unprinted_prompt + more
        unprinted_prompt = ""
        click.echo(output.encode(), nl=False)

    result = loaded.generate(text, on_text=None if as_json else show, **options)
    if as_json:
        print_json(result.to_json())
        return
    show(0, "\n")
    if result.stop_reason == "repetition":
        click.echo("Warning: the output was stopped for repetition", err=True)
    elif _filled_context(loaded, result, options["context"]):
        click.echo("Warning: the context is full; --context raises it", err=True)
    if options["draft"] or options["lookup"]:
        counts = f"{result.num_accepted} of {result.num_drafted} drafted tokens"
        click.echo(f"Acceptance rate: {result.acceptance_rate or 0:.0%} ({counts})", err=True)


@click.command(cls=Command)
@click.argument("file", type=MODEL)
@click.argument("textfile", type=TEXT_FILE)
@encoding_option
@_context_option
@_batch_option
@_tokenizer_option
@json_option
@runtime_options
def perplexity(
    file: Path,
    textfile: str,
    encoding: str | None,
    tokenizer: Path | None,
    threads: int | None,
    device: str,
    **options: Any,
) -> None:
    """Measure how well a language model predicts TEXTFILE.

    The text is read in chunks of --context tokens, by default up to 512.
    """
    model = LoadedModel(file, threads, tokenizer, device=device)
    _print_perplexity(model, read_text(textfile, encoding), **options)


def _filled_context(model: LoadedModel, result: Generation, context: int | None) -> bool:
    limit = context or int(model.hparams["max_seq_len"])
    return result.stop_reason == "length" and len(result.tokens) >= limit


def _print_perplexity(
    model: LoadedModel, text: str, context: int | None, batch_size: int | None, as_json: bool
) -> None:
    found = model.perplexity(text, context, batch_size)
    if as_json:
        print_json(asdict(found))
    else:
        click.echo(
            f"Perplexity {found.perplexity:.3f}, on {found.num_scored:,} of {found.num_tokens:,}"
            f" tokens in chunks of {found.context:,}"
        )
