"""Stand-ins for a model, which keep tags as `Model.translate` does."""

import re

from unity_ggml.media.documents import translate_text

TAG = re.compile(r'(</?g\d+>|<[xm]\d+/>|<br id="\d+"/>)')
# Each of these is markup in some format.
MARKUP = '<b> & &amp; *a* _b_ `c` [d](e) {f} --> "g" \\N | 5%'


def upper(text):
    return "".join(part if TAG.fullmatch(part) else part.upper() for part in TAG.split(text))


def translated(text, suffix, translate=upper, **languages):
    """`translate` is a function of one text, or a dictionary with every text that is sent."""
    one = translate.__getitem__ if isinstance(translate, dict) else translate
    return translate_text(text, suffix, lambda texts: list(map(one, texts)), **languages)


def sent(text, suffix):
    """Returns the texts that a model would get."""
    texts = []
    translated(text, suffix, lambda each: texts.append(each) or each)
    return texts
