"""A model's languages, under the codes and names that HTTP clients use."""

from __future__ import annotations

import langcodes
from babel import Locale

from unity_ggml.converter.hub.cards import built_in_cards
from unity_ggml.media.documents.languages import short_code
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import NativeError
from unity_ggml.native_loader.languages import code_among, find_language
from unity_ggml.serve.refusals import Refusal

_ENGLISH = Locale("en")
# LibreTranslate's models have these codes of their own, and its clients still send them.
_LIBRETRANSLATE_CODES = {"zt": "zh-Hant", "pb": "pt-BR"}


class Languages:
    def __init__(self, model: LoadedModel) -> None:
        directions = model.directions
        self.takes_any_source = any(source is None for source, _ in directions)
        self.needs_source = model.needs_source or (
            model.takes_prompts and not self.takes_any_source
        )
        self._codes = model.languages + (_unnamed_sources(model) if self.takes_any_source else [])
        self.public_code = {code: self._shortest_code(code) for code in self._codes}
        """For each of the model's codes, the one that clients see, such as `de` for `deu_Latn`."""
        self._code_of = {public: code for code, public in self.public_code.items()}
        self.targets = dict.fromkeys(self._codes, self._codes)
        """What each language can be translated into."""
        for code in self._codes if directions or model.hears_windows else ():
            reached = {target for source, target in directions if source in (None, code)}
            if model.hears_windows:
                reached.add(code)  # That is transcribing.
            self.targets[code] = [target for target in self._codes if target in reached]

    def resolve(self, name: str, field: str) -> str:
        """Returns the model's code for what a client wrote in this field."""
        name = _LIBRETRANSLATE_CODES.get(name.lower(), name)
        try:
            return self._code_of.get(name) or find_language(name[:64], self._codes).code
        except NativeError as error:
            raise Refusal(400, f"{field}: {error}", field) from None

    def source_for(self, name: str, target: str) -> str | None:
        """Returns the code of a client's source, or refuses one that is not translated so."""
        if name.lower() == "auto":
            if self.needs_source:
                raise Refusal(
                    400, "this model cannot detect the language of a text; name the source"
                )
            return None
        try:
            source = self.resolve(name, "source")
        except Refusal:
            if not self.takes_any_source:
                raise
            return name  # The runtime knows more languages than the model names.
        if target not in self.targets[source]:
            message = f"{self.name(target)} is not available as a target from {self.name(source)}"
            raise Refusal(400, f"{message}; /languages lists the directions")
        return source

    def default_direction(self) -> tuple[str, str]:
        """Returns a source and a target that the model translates: from English, if it can."""
        sources = [code for code, targets in self.targets.items() if targets]
        source = next((code for code in sources if self.public_code[code] == "en"), sources[0])
        targets = self.targets[source]
        return source, next((code for code in targets if code != source), targets[0])

    def name(self, code: str) -> str:
        """Returns the English name of one of the model's codes, or the code if it has none."""
        public = self.public_code[code]
        if not langcodes.tag_is_valid(public):
            return public
        tag = langcodes.get(public, normalize=False)
        current = langcodes.get(public).language  # Whisper has a former code for Javanese.
        name = _ENGLISH.languages.get(tag.language or "") or _ENGLISH.languages.get(current or "")
        if name is None:
            return public
        variety = _ENGLISH.scripts.get(tag.script) if tag.script else tag.territory
        return f"{name} ({variety})" if variety else str(name)

    def _shortest_code(self, code: str) -> str:
        """Returns the shortest code that the runtime takes to mean this language and no other."""
        language, _, script = code.partition("_")
        short = short_code(language) or language
        for candidate in short, language, f"{short}-{script}", f"{language}-{script}":
            if code_among(candidate, self._codes) == code:
                return candidate
        return code


def _unnamed_sources(model: LoadedModel) -> list[str]:
    """Returns the further sources that the runtime takes for a group, such as Opus-MT's `mul`.

    A client offers its user only the sources that are listed.
    """

    def is_taken(code: str) -> bool:
        try:
            found = model.resolve_options("text", src_lang=code, tgt_lang=model.directions[0][1])
        except NativeError:  # A trimmed file takes only those that it names.
            return False
        return found.src_lang not in model.languages

    # MADLAD and SMaLL-100 read the languages that they write, so they name them all.
    if model.takes_prompts or model.protocol.get("default_language"):
        return []
    return list(filter(is_taken, built_in_cards()["nllb-200_dense_1b"].langs))
