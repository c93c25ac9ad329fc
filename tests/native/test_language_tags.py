"""Which of a model's languages a name means, on the codes of the published models."""

import re

import langcodes
import pytest
from langcodes.data_dicts import LIKELY_SUBTAGS
from transformers.models.m2m_100.tokenization_m2m_100 import FAIRSEQ_LANGUAGE_CODES

import unity_ggml
from tests.helpers.t5_models import save_madlad
from tests.support import shared
from unity_ggml import NativeError
from unity_ggml.converter.hub.cards import built_in_cards
from unity_ggml.formats import read_file
from unity_ggml.native_loader.languages import find_language

NLLB = built_in_cards()["nllb-200_dense_1b"].langs
M2M = FAIRSEQ_LANGUAGE_CODES["m2m100"]


def madlads_tags():
    return shared("real/configs/madlad400-3b-mt/tags.txt").read_text().split()


def codes_of(model):
    if model == "madlad":
        return [tag for tag in madlads_tags() if re.fullmatch("(?!zxx)[a-z]{2,3}(_.*)?", tag)]
    return {"nllb": NLLB, "m2m": M2M, "seamless": built_in_cards()["seamlessM4T_medium"].langs}[
        model
    ]


def found(name, codes):
    try:
        return find_language(name, codes).code
    except NativeError:
        return None


@pytest.mark.parametrize(
    ("model", "pairs"),
    [
        ("madlad", "knc_Arab=kr_Arab knc_Latn=kr Kanuri=kr fuv_Latn=fuv ff-SN=ff dik_Latn=din"),
        ("madlad", "ace_Latn=ace ace_Arab=ace_Arab ace-ID=ace Acehnese=ace bjn_Latn=bjn"),
        ("madlad", "crh_Latn=crh_Latn crh-Cyrl=crh kas_Deva=ks_Deva kas_Arab=ks Hindi=hi"),
        ("madlad", "zh-TW=zh_Hant zh-Hant-HK=zh_Hant zh-Hans-TW=zh zho_Latn=zh_Latn az-Cyrl=az_RU"),
        ("madlad", "pt-BR=pt fr-CA=fr_CA fr-BE=fr French=fr en-US=en fil-PH=fil zsm_Arab=ms_Arab"),
        ("madlad", "ku-Arab=ckb kmr_Latn=ku Breton=br chv_Cyrl=cv ko-Kore=ko ndc=ndc_ZW"),
        ("m2m", "nso=ns nso_Latn=ns fuv_Latn=ff zh-CN=zh sr-Cyrl-RS=sr es-419=es Frisian=fy"),
        ("nllb", "ns=nso_Latn zh-MO=zho_Hant ace-ID=ace_Latn ks-Deva=kas_Deva sat_Olck=sat_Beng"),
        ("seamless", "ace_Arab=ace zh_Hant=cmn_Hant cmn_Hans=cmn zh-SG=cmn kr-Latn=knc_Latn"),
    ],
)
def test_names(model, pairs):
    expected = dict(pair.split("=") for pair in pairs.split())
    assert {name: found(name, codes_of(model)) for name in expected} == expected


@pytest.mark.parametrize(
    ("model", "name", "message"),
    [
        ("m2m", "zh-TW", r"'zh-TW' in the script Hant; it has zh \(Chinese, in Hans\)"),
        ("m2m", "zho_Hant", "script Hant; it has zh "),
        ("m2m", "Traditional Chinese", "script Hant; it has zh "),
        ("m2m", "sr-Latn", r"script Latn; it has sr \(Serbian, in Cyrl\)"),
        ("m2m", "zh-yue", "no language 'zh-yue';"),
        ("madlad", "sat_Olck", r"it has sat_Latn \(Santali, in Latn\)"),
        ("madlad", "nan", "it has nan_Latn_TW"),
        ("madlad", "abt-Cyrl", r"abt \(in a script that its code does not name\)"),
        ("madlad", "Kurdish", "could be"),
        ("nllb", "pa-PK", "script Arab; it has pan_Guru"),
        ("nllb", "arb_Latn", "script Latn; it has arb_Arab"),
        ("seamless", "Serbian (Latn)", "script Latn; it has srp"),
    ],
)
def test_refusals(model, name, message):
    with pytest.raises(NativeError, match=message):
        find_language(name, codes_of(model))


def script_of(code):
    """By CLDR, but for the codes where the models' authors say otherwise."""
    own = {"ns": "Latn", "tzm": "Tfng", "ko": "Hang", "din": "Latn", "lus": "Latn", "quy": "Latn"}
    if script := (own | {"prs": "Arab"}).get(code):
        return script
    return langcodes.Language.get(code, normalize=False).maximize().script


@pytest.mark.parametrize(("model", "least"), [("madlad", 170), ("m2m", 98)])
def test_each_of_nllbs_codes_keeps_its_script(model, least):
    codes = codes_of(model)
    chosen = {full: code for full in NLLB if (code := found(full, codes))}
    assert {full: script_of(code) for full, code in chosen.items()} == {f: f[4:] for f in chosen}
    assert len(set(chosen.values())) == len(chosen) >= least
    # Nothing is refused that the model has under the standard's code.
    for full in set(NLLB) - chosen.keys() - {"prs_Arab"}:  # CLDR calls Dari `fa`.
        short = langcodes.get(full[:3]).language
        assert short not in codes or script_of(short) != full[4:], full


@pytest.mark.parametrize("model", ["madlad", "m2m"])
def test_each_code_is_found_in_the_form_of_bcp_47(model):
    codes = codes_of(model)
    assert [found(code.replace("_", "-").upper(), codes) for code in codes] == codes


@pytest.mark.parametrize("model", ["m2m", "nllb"])
def test_a_region_that_implies_another_script(model):
    for tag, likely in LIKELY_SUBTAGS.items():
        if re.fullmatch("[a-z]{2}-[A-Z]{2}", tag) and (code := found(tag, codes_of(model))):
            assert find_language(code, codes_of(model)).full_code[4:] == likely.split("-")[1], tag


def test_a_model_with_madlads_tags():
    tags = [f"<2{tag}>" for tag in madlads_tags()]
    save_madlad("madlad", sentencepiece_options={"user_defined_symbols": ",".join(tags)})
    path = unity_ggml.convert_model("madlad").path
    model, protocol = unity_ggml.load(path, threads=1), read_file(path).model.protocol
    assert model.languages == list(protocol.languages) == codes_of("madlad")
    options = {"beam_size": 1, "max_length": 6, "raw": True}
    for name, tag in ("knc_Arab", "kr_Arab"), ("fuv_Latn", "fuv"), ("ace_Latn", "ace"):
        translation = model.translate("House", tgt_lang=name, **options)
        assert translation.language == tag
        assert translation.step_scores == model.translate(f"<2{tag}> House", **options).step_scores
