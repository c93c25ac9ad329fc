"""Chooses one of a recording's sound tracks."""

from __future__ import annotations

from collections.abc import Sequence

import av
import langcodes
from av.stream import Disposition
from langcodes.data_dicts import MACROLANGUAGES

from unity_ggml.base.errors import UnityError
from unity_ggml.media.sound import TrackChoice, Warn
from unity_ggml.native_loader.languages import full_code_of

_NO_LANGUAGE = (None, "und", "mul", "mis", "zxx")
# Such a track has other words than the programme's.
_EXTRAS = Disposition.comment | Disposition.visual_impaired


def choose_track(
    tracks: Sequence[av.AudioStream], choice: TrackChoice, name: str, warn: Warn
) -> av.AudioStream:
    """Returns the track that `choice` asks for, and warns if it could as well be another."""
    if not tracks:
        raise UnityError(f"{name} has no sound track")
    if choice.number is not None:
        if not 1 <= choice.number <= len(tracks):
            raise UnityError(
                f"{name} has no sound track {choice.number}; it has {_listed(tracks, tracks)}"
            )
        return tracks[choice.number - 1]
    # The tag of an only track is not checked, as many programs write `eng` on everything.
    if len(tracks) == 1:
        return tracks[0]

    fitting = _in_language(tracks, choice.language)
    if not fitting:
        raise UnityError(
            f"{name} has no sound track in {choice.language}; choose one of"
            f" {_listed(tracks, tracks)} with --track, or give no source language"
        )
    fitting = [track for track in fitting if not track.disposition & _EXTRAS] or fitting
    defaults = [track for track in fitting if track.disposition & Disposition.default]
    chosen = (defaults or fitting)[0]
    is_guess = choice.language is not None and _language_of(chosen.language) is None
    if len(fitting) > 1 or is_guess:
        warn(
            f"there are {len(tracks)} sound tracks, and only number {_listed([chosen], tracks)}"
            " was used; --track chooses another"
        )
    return chosen


def _in_language(tracks: Sequence[av.AudioStream], code: str | None) -> list[av.AudioStream]:
    """Returns the tracks tagged with this language, or else with its family, or else with none."""
    language = _language_of(code)
    if language is None:
        return list(tracks)
    # A model may know Mandarin and Bokmål where tracks say Chinese and Norwegian, or the reverse.
    members = [each for each, family in MACROLANGUAGES.items() if family == language]
    for wanted in [language], [MACROLANGUAGES.get(language, language), *members], [None]:
        if found := [track for track in tracks if _language_of(track.language) in wanted]:
            return found
    return []


def _language_of(tag: str | None) -> str | None:
    """Returns `de` for `ger`, `deu`, `de-AT` and `German`, and None for what names no language."""
    if not tag or not tag.isascii():
        return None
    code = tag if langcodes.tag_is_valid(tag) else full_code_of(tag)
    language = langcodes.get(code).language if code else None
    return None if language in _NO_LANGUAGE else language


def _listed(shown: Sequence[av.AudioStream], tracks: Sequence[av.AudioStream]) -> str:
    """Returns the numbers and tags of some of the tracks, as in `1 (ger), 2 (eng)`."""
    return ", ".join(
        f"{number} ({track.language})" if _language_of(track.language) else str(number)
        for number, track in enumerate(tracks, 1)
        if track in shown
    )
