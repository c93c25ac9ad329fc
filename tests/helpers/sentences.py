"""A test set for `unity_tiny`, just large enough for `compare` to give a verdict."""

import itertools
from pathlib import Path

_NUMBERS = {"Two": "Zwei", "Three": "Drei", "Five": "Fünf", "Seven": "Sieben"}
_COLOURS = {"blue": "blaue", "red": "rote", "black": "schwarze"}
_ANIMALS = {"cows": "Kühe", "dogs": "Hunde", "cats": "Katzen", "goats": "Ziegen"}
_DEEDS = {"sleep in the garden.": "schlafen im Garten.", "play today.": "spielen heute."}


def write_test_set():
    """Writes English lines and their German, and returns the options that name both."""
    rows = list(itertools.product(*(x.items() for x in (_NUMBERS, _COLOURS, _ANIMALS, _DEEDS))))
    for side, name in enumerate(["lines", "right"]):
        lines = (" ".join(pair[side] for pair in row) for row in rows)
        Path(name).write_text("\n".join(lines), encoding="utf-8")
    return "--input=lines", "--references=right", "--to=deu", "--beam-size=1"
