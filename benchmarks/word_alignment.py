"""Which words of a translation stand for which of its source, as XLM-RoBERTa sees it.

This is SimAlign's Argmax method (Jalili Sabet et al., 2020): two tokens are aligned if each is the
other's nearest, in the model's eighth layer.
"""

from __future__ import annotations

from typing import Any

import torch
import transformers

NAME = "FacebookAI/xlm-roberta-base"
LAYER = 8


class Aligner:
    def __init__(self) -> None:
        self._tokenizer = transformers.AutoTokenizer.from_pretrained(NAME)
        self._model = transformers.AutoModel.from_pretrained(NAME, num_hidden_layers=LAYER)

    def align(self, source: list[str], target: list[str]) -> set[tuple[int, int]]:
        """Returns pairs of an index into `source` and one into `target`."""
        source_vectors, source_words = self._embed(source)
        target_vectors, target_words = self._embed(target)
        similarity = source_vectors @ target_vectors.T
        nearest_target = similarity.argmax(1).tolist()
        nearest_source = similarity.argmax(0).tolist()
        return {
            (source_words[i], target_words[j])
            for i, j in enumerate(nearest_target)
            if nearest_source[j] == i
        }

    def _embed(self, words: list[str]) -> tuple[Any, list[int]]:
        """Returns a unit vector for each token, and the index of the word that it is in."""
        tokens = self._tokenizer(words, is_split_into_words=True, return_tensors="pt")
        with torch.inference_mode():
            vectors = self._model(**tokens).last_hidden_state[0, 1:-1]
        return torch.nn.functional.normalize(vectors, dim=1), tokens.word_ids()[1:-1]
