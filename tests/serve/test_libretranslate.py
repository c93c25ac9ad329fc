import json
from contextlib import closing
from types import SimpleNamespace
from urllib.error import HTTPError

import pytest
from libretranslatepy import LibreTranslateAPI

import unity_ggml
from tests.helpers.servers import BIRDS, FORM, JSON, OISEAUX, answer_of
from tests.helpers.t5_models import save_madlad, save_t5
from tests.helpers.transformers_models import random_model, save
from tests.helpers.translation_models import NARROW, save_marian, save_mbart
from tests.support import ROOT, TINY
from unity_ggml.native_loader.results import Hypothesis, Segment, Translation
from unity_ggml.serve.languages import Languages
from unity_ggml.serve.libretranslate import _alternatives
from unity_ggml.serve.refusals import Refusal

IN_CP1251 = (
    '--cut\r\nContent-Disposition: form-data; name="q"\r\n\r\nПтицы поют.\r\n--cut--\r\n'
).encode("cp1251")


def test_their_client(server):
    client = LibreTranslateAPI(server.url)
    assert client.translate(BIRDS, "en", "fr") == OISEAUX
    listed = {each["code"]: each for each in client.languages()}
    names = {code: each["name"] for code, each in listed.items()}
    assert names == {"en": "English", "fr": "French", "de": "German", "es": "Spanish"}
    assert set(listed["de"]["targets"]) == set(names)
    with pytest.raises(HTTPError) as raised:
        client.detect(BIRDS)
    assert raised.value.code == 501


def test_their_client_with_a_key(start_server):
    server = start_server(api_key="secret")
    assert LibreTranslateAPI(server.url, "secret").translate(BIRDS, "en", "fr") == OISEAUX
    assert len(LibreTranslateAPI(server.url, "secret").languages()) == 4
    assert server.translate(BIRDS, api_key="sécret") == (403, {"error": "Invalid API key"})
    assert server.translate(BIRDS)[0] == 400
    assert server.post_form("/interpret", q=BIRDS, source="en", target="fr")[0] == 400
    assert server.get("/health") == (200, {"status": "ok"})


def test_every_way_to_send_the_fields(server):
    fields = {"q": BIRDS, "source": "English", "target": "fr-CA", "format": "text", "api_key": ""}
    expected = 200, {"translatedText": OISEAUX}
    assert server.post_form("/translate", **fields) == expected
    assert server.post_form("/translate?source=en&target=fra", q=BIRDS) == expected
    with_mark = json.dumps(fields | {"alternatives": None}).encode("utf-8-sig")
    headers = {"Content-Type": "application/json; charset=utf-8"}
    assert answer_of(server.start("/translate", with_mark, headers)) == expected
    part = '--cut\r\nContent-Disposition: form-data; name="{}"\r\n\r\n{}\r\n'
    parts = "".join(part.format(*each) for each in fields.items()) + "--cut--\r\n"
    headers = {"Content-Type": "multipart/form-data; boundary=cut"}
    assert answer_of(server.start("/translate", parts, headers)) == expected


def test_a_list_keeps_its_order_and_its_blanks(server, model):
    texts = [BIRDS, "", "12", f"{BIRDS}\n\nTwo cats sleep.", *["Two cats sleep.", BIRDS] * 40]
    expected = model.translate(texts, src_lang="eng", tgt_lang="fra")
    assert server.translate(texts) == (200, {"translatedText": expected})
    assert server.translate([]) == (200, {"translatedText": []})


def test_html(server):
    page = f'<p title="a&amp;b">{BIRDS}</p><script>sing()</script>'
    expected = page.replace(BIRDS, OISEAUX)
    assert server.translate(page, format="html")[1]["translatedText"] == expected
    answer = server.translate([page, BIRDS, "<hr>"], format="html")[1]
    assert answer["translatedText"] == [expected, OISEAUX, "<hr>"]


def test_alternatives(server, model):
    best = model.translate(BIRDS, src_lang="eng", tgt_lang="fra", n_best=3).hypotheses
    others = [each.text for each in best[1:]]
    answer = server.translate(BIRDS, alternatives=2)[1]
    assert answer == {"translatedText": OISEAUX, "alternatives": others}
    answer = server.translate([f"- {BIRDS}\n- {BIRDS}"], alternatives="2")[1]
    assert answer["alternatives"] == [[f"- {each}\n- {each}" for each in others]]
    assert server.translate(BIRDS, alternatives=1000)[1]["translatedText"] == OISEAUX


def test_warnings_reach_the_client(server, monkeypatch):
    def answer(q, **fields):
        with closing(server.start_translating(q, **fields)) as connection:
            response = connection.getresponse()
            return json.load(response), json.loads(response.headers.get("Unity-Warnings", "null"))

    assert answer(BIRDS) == ({"translatedText": OISEAUX}, None)
    translate = server.service.model.translate_each

    def cut(texts, **options):
        return [
            translate([each], **options, max_length=2 if "cut" in each else None)[0]
            for each in texts
        ]

    monkeypatch.setattr(server.service.model, "translate_each", cut)
    warning = "the output was cut by the length limit"
    body, header = answer([BIRDS, "Three cut birds sing."])
    assert (body["warnings"], header) == ([[], [warning]], [f"q[1]: {warning}"])
    body, header = answer("<p>Three cut birds sing.</p>", format="html")
    assert body["warnings"] == header and warning in header[0]


def test_an_alternative_is_never_cut_or_holed():
    def hypothesis(text, stop_reason="eos"):
        return Hypothesis(text, 0, stop_reason, [], [], [])

    ranked = [hypothesis("Änderung"), hypothesis("\ufffdnderung"), hypothesis("Än", "length")]
    translation = Translation("Änderung")
    translation.segments = [Segment("", 0, 0, None, [*ranked, hypothesis("Wechsel")])]
    assert _alternatives(translation, 4) == ["Wechsel"]


def test_the_requests_by_which_dialect_accepts_a_server_and_a_key(start_server):
    server = start_server(api_key="secret")
    status, spec = server.get("/spec")
    assert (status, spec["swagger"], spec["info"]["title"]) == (200, "2.0", "LibreTranslate")
    fields = [each["name"] for each in spec["paths"]["/translate"]["post"]["parameters"]]
    assert server.translate(BIRDS, api_key="secret", x=1)[1]["error"].endswith(", ".join(fields))
    assert server.post_form("/detect", q="hello", api_key="x") == (
        403,
        {"error": "Invalid API key"},
    )
    undetermined = [{"language": "und", "confidence": 0}]
    assert server.post_form("/detect", q="hello", api_key="secret") == (200, undetermined)


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"q": ""}, "missing q parameter"),
        ({"target": None}, "missing target parameter"),
        ({"q": 5}, "q must be a string"),
        ({"q": [BIRDS, None]}, "q[1] must be a string"),
        ({"q": "a\ud800"}, "not UTF-8"),
        ({"q": "a\0b"}, "NUL"),
        ({"q": "a" * 100_001}, "the limit is 100,000"),
        ({"q": ["a"] * 2001}, "the limit is 2,000"),
        ({"source": "auto"}, "cannot detect"),
        ({"target": "Klingon"}, "no language 'Klingon'"),
        ({"target": "鳥" * 500}, "no language"),
        ({"target": ["fr"]}, "target must be a string"),
        ({"format": "pdf"}, "use text or html"),
        ({"alternatives": "many"}, "whole number"),
        ({"formality": "more"}, "'formality' is not supported"),
        ({"\ud800": 1}, "is not supported"),
    ],
)
def test_bad_fields(server, fields, message):
    status, answer = server.translate(**{"q": BIRDS} | fields)
    assert status == 400 and message in answer["error"]


@pytest.mark.parametrize(
    ("body", "headers", "message"),
    [
        ('{"q": ', JSON, "not valid JSON"),
        ("[" * 100_000, JSON, "not valid JSON"),
        (b'{"q": "caf\xe9"}', JSON, "not valid JSON"),
        ("[]", JSON, "a JSON object"),
        ('{"q": "a"}', FORM, "Content-Type: application/json"),
        ("q=caf%E9&source=fr&target=en", FORM, "not UTF-8"),
        ("q=a&q=b&source=fr&target=en", FORM, "more than once"),
        ("a=1&" * 100, FORM, "at most 32 fields"),
        ("rubbish", {"Content-Type": "multipart/form-data"}, "boundary"),
        ("rubbish", {"Content-Type": "multipart/form-data; boundary=cut"}, "multipart"),
        (IN_CP1251, {"Content-Type": "multipart/form-data; boundary=cut"}, "not UTF-8"),
    ],
    ids=range(11),
)
def test_bad_bodies(server, body, headers, message):
    status, answer = answer_of(server.start("/translate", body, headers))
    assert status == 400 and message in answer["error"]


def test_a_wrong_path_or_method_is_told_the_right_one(server):
    status, answer = server.post_form("/audio/transcriptions")
    assert status == 404 and "/v1/audio/transcriptions" in answer["error"]
    response = server.start("/translate", None).getresponse()
    assert (response.status, response.getheader("Allow")) == (405, "POST")
    assert json.load(response) == {"error": "'/translate' takes POST, and not GET"}


def test_the_settings_that_applications_ask_for(start_server):
    server = start_server(api_key="secret", max_characters=500)
    found = server.get("/frontend/settings")[1]
    assert (found["charLimit"], found["keyRequired"]) == (500, True)
    assert found["language"]["source"] == {"code": "en", "name": "English"}
    assert found["language"]["target"]["code"] in {"de", "es", "fr"}


def test_nllb(start_server):
    save(random_model("M2M100ForConditionalGeneration"), "nllb")
    server = start_server(unity_ggml.convert_model("nllb", "nllb.gguf").path, beam_size=1)
    options = {"src_lang": "eng_Latn", "tgt_lang": "fra_Latn", "beam_size": 1}
    expected = unity_ggml.load("nllb.gguf").translate(BIRDS, **options)
    assert LibreTranslateAPI(server.url).translate(BIRDS, "en", "fr") == expected


def test_t5_lists_only_its_tasks(start_server):
    save_t5("t5")
    server = start_server(unity_ggml.convert_model("t5", "t5.gguf").path)
    targets = {each["code"]: set(each["targets"]) for each in server.get("/languages")[1]}
    assert targets == {"en": {"de", "ru"}, "de": set(), "ru": set()}
    expected = unity_ggml.load("t5.gguf").translate(BIRDS, tgt_lang="de")
    assert server.translate(BIRDS, target="de")[1]["translatedText"] == expected
    assert "not available" in server.translate(BIRDS, source="de", target="en")[1]["error"]
    assert server.translate(BIRDS, source="auto", target="de")[0] == 400
    assert "no recordings" in answer_of(server.start_transcribing(b"a"))[1]["error"]["message"]


def test_madlad_needs_no_source(start_server):
    save_madlad("madlad")
    server = start_server(unity_ggml.convert_model("madlad", "madlad.gguf").path, beam_size=1)
    assert {"zh", "zh-Hant"} <= {each["code"] for each in server.get("/languages")[1]}
    expected = unity_ggml.load("madlad.gguf").translate(BIRDS, tgt_lang="ru", beam_size=1)
    assert server.translate(BIRDS, source="auto", target="ru")[1]["translatedText"] == expected


@pytest.mark.parametrize(
    ("languages", "taken", "refused"),
    [(("fr", "en"), ["fr", "auto"], ["en", "de"]), (("mul", "eng"), ["de", "auto"], ["nonsense"])],
)
def test_opus_mt_takes_its_own_sources(languages, taken, refused, start_server):
    save_marian("marian", languages=languages, max_length=6, **NARROW)
    server = start_server(unity_ggml.convert_model("marian", "marian.gguf").path)
    expected = unity_ggml.load("marian.gguf").translate(BIRDS)
    for source in taken:
        assert server.translate(BIRDS, source=source, target="en")[1]["translatedText"] == expected
    assert {server.translate(BIRDS, source=each, target="en")[0] for each in refused} == {400}


def test_a_group_lists_the_sources_that_it_takes(start_server):
    save_marian("marian", languages=("mul", "eng"), max_length=6, **NARROW)
    server = start_server(unity_ggml.convert_model("marian", "marian.gguf").path)
    listed = server.get("/languages")[1]
    assert {"code": "de", "name": "German", "targets": ["en"]} in listed
    assert len({each["code"] for each in listed}) == len(listed) > 190
    assert [each["name"] for each in listed].count("English") == 1
    assert server.translate(BIRDS, source="zh-Hant", target="en")[0] == 200
    assert server.translate(BIRDS, source="auto", target="de")[0] == 400

    trimmed = unity_ggml.convert_model("marian", "part.gguf", languages=["de", "en"])
    assert set(Languages(unity_ggml.load(trimmed)).public_code.values()) == {"de", "en"}


def test_mbart_for_one_target_needs_its_source(start_server):
    save_mbart("mbart", 52, (TINY / "tokenizer.model").read_bytes(), max_length=6, **NARROW)
    server = start_server(unity_ggml.convert_model("mbart", "x.gguf", directions=":ro").path)
    statuses = [server.translate(BIRDS, source=each, target="ro")[0] for each in ("de", "auto")]
    assert statuses == [200, 400]
    assert {tuple(each["targets"]) for each in server.get("/languages")[1]} == {("ro",)}


@pytest.mark.parametrize("column", [0, 1], ids=["NLLB", "SeamlessM4T"])
def test_each_published_language_has_a_code_of_its_own(column):
    table = (ROOT / "native_loader/src/text/language_names.inc").read_text().splitlines()
    rows = [line.strip('",').split() for line in table if line.startswith('"')]
    codes = [row[column] for row in rows]
    languages = Languages(
        SimpleNamespace(languages=codes, directions=[], needs_source=True, hears_windows=False)
    )
    assert [languages.resolve(languages.public_code[code], "") for code in codes] == codes
    named = {languages.public_code[code]: languages.name(code) for code in codes}
    assert (named["de"], named["ar"], named["zh"]) == ("German", "Arabic", "Chinese")
    assert named["zh-Hant"] == "Chinese (Traditional)"
    theirs = {"zt": "zh-Hant", "ZT": "zh-Hant", "zh-Hans": "zh", "pb": "pt", "pt-BR": "pt"}
    assert {name: languages.public_code[languages.resolve(name, "")] for name in theirs} == theirs


def test_traditional_chinese_is_not_answered_in_simplified():
    languages = Languages(
        SimpleNamespace(
            languages=["en", "pt", "zh"], directions=[], needs_source=True, hears_windows=False
        )
    )
    assert languages.resolve("pb", "target") == "pt"
    with pytest.raises(Refusal, match="zh-Hant"):
        languages.resolve("zt", "target")
