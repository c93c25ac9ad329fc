"""A model's languages, under the codes and names that HTTP clients use."""

from __future__ import annotations

import langcodes
from babel import Locale

from unity_ggml.media.documents.languages import short_code
from unity_ggml.model import LoadedModel
from unity_ggml.native_loader import NativeError
from unity_ggml.native_loader.languages import find_language
from unity_ggml.serve.refusals import Refusal

_ENGLISH = Locale("en")
# LibreTranslate's models have these codes of their own, and its clients still send them.
_LIBRETRANSLATE_CODES = {"zt": "zh-Hant", "pb": "pt-BR"}


class Languages:
    def __init__(self, model: LoadedModel) -> None:
        self._codes = model.languages
        self.public_code = {code: self._shortest_code(code) for code in self._codes}
        """For each of the model's codes, the one that clients see, such as `de` for `deu_Latn`."""
        self._code_of = {public: code for code, public in self.public_code.items()}
        self.needs_source = True
        self.targets = dict.fromkeys(self._codes, self._codes)
        """What each language can be translated into."""
        if model.takes_prompts:
            self._find_directions(model)

    def resolve(self, name: str, field: str) -> str:
        """Returns the model's code for what a client wrote in this field."""
        name = _LIBRETRANSLATE_CODES.get(name.lower(), name)
        try:
            return self._code_of.get(name) or find_language(name[:64], self._codes).code
        except NativeError as error:
            raise Refusal(400, f"{field}: {error}", field) from None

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
        name = _ENGLISH.languages.get(tag.language or "")
        if name is None:
            return public
        variety = _ENGLISH.scripts.get(tag.script) if tag.script else tag.territory
        return f"{name} ({variety})" if variety else str(name)

    def _shortest_code(self, code: str) -> str:
        """Returns the shortest code that the runtime takes to mean this language and no other."""
        language, _, script = code.partition("_")
        short = short_code(language) or language
        for candidate in short, language, f"{short}-{script}", f"{language}-{script}":
            try:
                if find_language(candidate, self._codes).code == code:
                    return candidate
            except NativeError:
                continue
        return code

    def _find_directions(self, model: LoadedModel) -> None:
        """T5 has a few tasks, each with its own source. MADLAD's tags take any source."""

        def translates(source: str, target: str) -> bool:
            try:
                model.translate("", src_lang=source, tgt_lang=target)
            except NativeError:
                return False
            return True

        targets = [code for code in self._codes if any(translates(s, code) for s in self._codes)]
        if targets and model.translate("", tgt_lang=targets[0]).source_language is None:
            self.needs_source = False
            self.targets = dict.fromkeys(self._codes, targets)
            return
        self.targets = {
            source: [target for target in targets if translates(source, target)]
            for source in self._codes
        }
