"""A glossary's translations go only into their own language."""

from pathlib import Path

import pytest

from tests.helpers.job_inputs import load_table, save_table
from tests.support import cli, refusal
from unity_ggml import NativeError, UnityError
from unity_ggml.corpus.glossary_file import read_glossary
from unity_ggml.ray import Translator

BY_LANGUAGE = {"de": {"birds": "Spatzen"}, "fr": {"birds": "Piafs"}}


@pytest.fixture
def translate(tiny_file):
    """The text is a term alone, so that its translation shows which column was used."""
    Path("in.txt").write_text("birds\n")
    save_table("in.csv", [{"text": "birds", "to": each} for each in ("deu", "French", "spa")])
    return "translate", tiny_file(), "--glossary=terms.csv", "--threads=1"


@pytest.mark.parametrize(
    ("content", "flags", "message"),
    [
        ("birds,Spatzen", "--input=in.txt --to=deu,fra -oout/", "several targets"),
        ("source,target\nbirds,Spatzen", "--input=in.csv --to=deu,fra", "several targets"),
        ("birds,Spatzen", "--input=in.csv --to-field=to -oout/", "several targets"),
        ("en,de\nbirds,Spatzen", "--input=in.txt --to=deu,fra -oout/", "no terms for 'fra'"),
        ("en,de\nbirds,Spatzen", "birds --to=fra", "no terms for 'fra', only for de"),
        ("es,de\naves,Spatzen", "birds --to=deu", "the text is in eng"),
        ("cat,kat\nbirds,Spatzen", "birds --to=deu", "if that row is an entry"),
    ],
)
def test_terms_of_another_language_are_refused(content, flags, message, translate):
    Path("terms.csv").write_text(content)
    assert message in refusal(*translate, *flags.split())
    assert not Path("out").exists()


def test_each_target_gets_its_column(translate):
    Path("terms.csv").write_text("fr;English;de\nPiafs;birds;Spatzen\n")
    assert cli(*translate, "birds", "--to=German").stdout == "Spatzen\n"
    assert cli(*translate, "Piafs", "--from=fra", "--to=deu").stdout == "Spatzen\n"
    cli(*translate, "--input=in.txt", "--to=deu,fra", "-o{lang}.txt")
    assert (Path("deu.txt").read_text(), Path("fra.txt").read_text()) == ("Spatzen\n", "Piafs\n")
    message = refusal(*translate, "--input=in.csv", "--to-field=to", "-oout.csv")
    assert "line 4: the glossary has no terms for 'spa'" in message
    assert [row["translation"] for row in load_table("out.csv")] == ["Spatzen", "Piafs", ""]


@pytest.mark.parametrize(
    "content",
    [
        "en,de,fr\nbirds,Spatzen,Piafs\n",
        "Our terms,,\n,,\nsource,de,fr\nbirds,Spatzen,Piafs\n",
        "ID;de;English (US);fr;Notes\n1;Spatzen;birds;Piafs;small\n2;;cats\n3;Kühe;;vaches\n",
        "en\tde\tfr\nbirds\tSpatzen\nen\tde\tfr\nbirds\t\tPiafs\n",
    ],
)
def test_columns_headed_by_languages(content):
    Path("terms.csv").write_text(content, encoding="utf-8")
    assert read_glossary("terms.csv", src_lang="eng") == BY_LANGUAGE


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("Deutsch,English\nSpatzen,birds\n", "line 1: .* could be headings or an entry"),
        ("Terms, March\nde,en\nSpatzen,birds\n", "line 2: .* could be headings or an entry"),
        ("en,de,de\nbirds,Spatzen,Meisen\n", "two of its columns"),
        ("en,de,fr\nbirds,Spatzen,Piafs,Merles\n", "line 2: expected"),
    ],
)
def test_unclear_headings(content, message):
    Path("terms.csv").write_text(content)
    with pytest.raises(UnityError, match=message):
        read_glossary("terms.csv", src_lang="eng")


def test_from_python(model, tiny_file):
    found = model.translate_to("birds", ["deu", "fra"], glossary=BY_LANGUAGE)
    assert found == {"deu": ["Spatzen"], "fra": ["Piafs"]}
    names = model.translate_to("Acme", ["deu", "fra"], glossary={"Acme": "Acme"})
    assert names == {"deu": ["Acme"], "fra": ["Acme"]}
    regions = {"fr-FR": {"birds": "Piafs"}, "fr_CA": {"birds": "Moineaux"}}
    assert model.translate("birds", tgt_lang="fr-CA", glossary=regions) == "Moineaux"
    with pytest.raises(NativeError, match="could be the glossary's fr-FR or fr_CA"):
        model.translate("birds", tgt_lang="fra", glossary=regions)
    with pytest.raises(NativeError, match="several targets"):
        model.translate_to("birds", ["deu", "fra"], glossary=BY_LANGUAGE["de"])

    stage = Translator(tiny_file(), tgt_lang=["deu", "fra"], glossary=BY_LANGUAGE, threads=1)
    assert list(stage({"text": ["birds"]})["translation_fra"]) == ["Piafs"]
    for targets in {"tgt_lang": ["deu", "fra"]}, {"to_field": "to"}:
        with pytest.raises(NativeError, match="several targets"):
            Translator(tiny_file(), glossary=BY_LANGUAGE["de"], **targets)
