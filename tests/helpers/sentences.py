"""Sentences in the words that `unity_tiny` knows."""

import itertools
from pathlib import Path

_NUMBERS = {"Two": "Zwei", "Three": "Drei", "Five": "Fünf", "Seven": "Sieben"}
_COLOURS = {"blue": "blaue", "red": "rote", "black": "schwarze"}
_ANIMALS = {"cows": "Kühe", "dogs": "Hunde", "cats": "Katzen", "goats": "Ziegen"}
_DEEDS = {"sleep in the garden.": "schlafen im Garten.", "play today.": "spielen heute."}


def unlike_sentences(count):
    """Returns up to 60,000, of about 33 characters. One sentence repeated would be no work."""
    orders = itertools.permutations([*_COLOURS, *_ANIMALS, "sleep", "play"], 6)
    return [f"Two {' '.join(words)}." for words in itertools.islice(orders, count)]


def write_test_set():
    """Writes English lines and their German, and returns the options that name both.

    There are just enough for `compare` to give a verdict.
    """
    rows = list(itertools.product(*(x.items() for x in (_NUMBERS, _COLOURS, _ANIMALS, _DEEDS))))
    for side, name in enumerate(["lines", "right"]):
        lines = (" ".join(pair[side] for pair in row) for row in rows)
        Path(name).write_text("\n".join(lines), encoding="utf-8")
    return "--input=lines", "--references=right", "--to=deu", "--beam-size=1"
