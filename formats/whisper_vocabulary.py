"""Whisper's vocabulary, from the bytes of its text tokens alone, as tiktoken keeps them."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from itertools import pairwise

from unity_ggml.base.errors import UnityError
from unity_ggml.formats.byte_spelling import spell
from unity_ggml.formats.pipeline import Step, pack_steps
from unity_ggml.formats.vocabulary import Vocabulary
from unity_ggml.formats.whisper_facts import LANGUAGES

_NUM_TIMES = 1501
_NUM_CONTROLS = 8  # The special tokens that are neither languages nor times.


def special_pieces(count: int) -> list[str]:
    """Returns the pieces that follow the text tokens, where there are `count` of them."""
    num_languages = count - _NUM_CONTROLS - _NUM_TIMES
    if num_languages not in (99, 100):
        raise UnityError(f"its text tokens leave {count} rows for Whisper's 1608 or 1609 others")
    names = [
        *("endoftext", "startoftranscript", *LANGUAGES[:num_languages]),
        *("translate", "transcribe", "startoflm", "startofprev"),
        *("nocaptions" if num_languages == 99 else "nospeech", "notimestamps"),
        *(f"{0.02 * step:.2f}" for step in range(_NUM_TIMES)),
    ]
    return [f"<|{name}|>" for name in names]


def from_ranks(tokens: Sequence[bytes], size: int) -> Vocabulary:
    """Returns the vocabulary of `size` tokens whose text tokens are these, with its merges."""
    text, special = list(map(spell, tokens)), special_pieces(size - len(tokens))
    steps = []
    for index, piece in enumerate(special, len(text)):
        # These are the flags that transformers' tokenizer has.
        flags = "control normalized special" if index >= size - _NUM_TIMES else "control special"
        steps.append(Step("added", f"{index} {flags}", piece.encode()))
    ranks = {piece: rank for rank, piece in enumerate(text)}
    merges = filter(None, (_merge_that_makes(piece, ranks) for piece in text))
    return Vocabulary(
        (*text, *special),
        Vocabulary.rank_scores(size),
        merges="\n".join(merges).encode(),
        pipeline=pack_steps(steps),
    )


def _merge_that_makes(piece: str, ranks: Mapping[str, int]) -> str | None:
    """Returns the two parts that BPE joins last when it spells this piece, if it can spell it."""
    never = len(ranks)
    parts = list(piece)
    while len(parts) > 2:
        offers = [ranks.get(left + right, never) for left, right in pairwise(parts)]
        if (best := min(offers)) == never:
            return None
        index = offers.index(best)
        parts[index : index + 2] = [parts[index] + parts[index + 1]]
    return " ".join(parts) if len(parts) == 2 and all(part in ranks for part in parts) else None
