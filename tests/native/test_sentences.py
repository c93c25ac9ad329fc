"""The sentence splitter: every script's stops, abbreviations, and text that is never lost."""

import random

import pytest

from benchmarks import sentence_ends
from tests.support import TEXT_SAMPLES, shared
from unity_ggml import split_sentences

A, B = "Three blue birds sing.", "Five red cats sleep."
ENGLISH = [s["text"] for s in TEXT_SAMPLES if s["src_lang"] == "eng" and s["reference"]]


def assert_splits(marked, lang):
    """`marked` has ¦ at each end. The language may also be left at its default, or be unknown."""
    expected = [sentence.strip() for sentence in marked.split("¦")]
    for given in (lang, "eng_Latn", None):
        assert split_sentences(marked.replace("¦", ""), given) == expected, given


@pytest.mark.parametrize(
    "marked",
    [
        "Dr. Smith paid 3.50 dollars.¦  Mrs. Jones did not!¦  Why?",
        "J. R. R. Tolkien lived in the U.K. and wrote, e.g. The Hobbit.¦ So did I.¦ Good.",
        "See No. 5 on p. 12 of example.com.¦ He said no.¦ It was 1999.¦ 2000 came next.",
        '"Stop!" she said.¦ "Go home."¦ (He left.)¦ Wait... what?',
        '"Why?" Anna asked.¦ Nobody knew.',
        "We need plan B.¦ Two cats left the U.S.¦ They met Adm. Jones.",
        "She lives on Main St.¦ The house is 5 km.¦ Dr. No came at 5 p.m.¦ He left.",
        "He works on a farm.¦ Anna is in tech.¦ Peter was ill.¦ Jo isn't.¦ Max is 25.¦ Sam left.",
        "It costs approx. five dollars at Acme Inc. in town.",
        "It is $5.¦ 20 came.¦ NASA said so.¦ iPhones sell.¦“Good,” he said.",
        "Three birds sing.¦ the cat sleeps.",
        "1. Open the door.¦ 2. Close it.",
        "Use ASP.NET, file.Name or example.com in the U.S.A today.",
        "The value of file.Name is empty, so call System.Console.WriteLine or text.Trim() now.",
        "He wrote to Mr. \ufffc about it.¦ \ufffc answered.",
        "is it late?¦ call me.¦ ask dr. smith, e.g. today.",
        f"{A}¦{B}",
        f"Is it so?¦{B}",
        f"{A}[1]¦ {B}",
        f"{A}¦ - {B}¦ • {A}¦ 🐈 {B} 🐈",
        f"{A}\u200f¦ {B}\u200b¦{A}\u200e \u200e¦ {B}",
        f"{A}¦\n{B[:-1]}¦\r\n{A}",
    ],
)
def test_sentences_in_english(marked):
    assert_splits(marked, "eng")


@pytest.mark.parametrize(
    ("lang", "marked"),
    [
        ("deu", "Er kommt Montag, 12. Mai nach Hause."),
        ("deu", "Er kam am 3. Mai, z.B. mit Hrn. Meier.¦ Übrigens: gut."),
        ("deu", "Sie kam auf den 3. Platz.¦ Es endete 2:1.¦ „Gut.“¦ Dann ging sie."),
        ("ces", "Přijel 12. 5. 2018 na 3. nástupiště.¦ Pršelo."),
        ("hun", "2018. szeptember 30-án jött.¦ Esett."),
        ("pol", "Spotkałem prof. Nowaka wczoraj."),
        ("fra", "« Viens ici. »¦ M. Le Pen vient.¦ « Quoi ? » dit-il."),
        ("spa", "¿Qué pasa?¦ ¡Nada!¦ Vive en EE. UU. con la Sra. Ruiz."),
        ("ita", "Lo dice l'art. 5 della legge.¦ È così."),
        ("uzn", "U yerda yo‘q.¦ Bu yaxshi."),
        ("tel", "అతను వచ్చాడు.¦ఆమె వెళ్ళింది.¦ డా. రావు వచ్చారు."),
        ("por", "Ele sabe quem é.¦ Maria não."),
        ("swh", "Bw. Juma alimwona Dkt. Amina.¦ Walizungumza."),
        ("rus", "Он живёт в г. Омске."),
        ("rus", "Это было в 2018 г.¦ Пришёл проф. А. С. Попов.¦ «Да!» — сказал он."),
        ("ell", "Πού είναι η γάτα;¦ Κοιμάται στο σπίτι."),
        ("ell", "Είδες το Netflix\u037e¦ Ο κ. Νίκος το είδε."),
        ("hye", "Կատուն քնած է:¦ Ժամը 10:30 է։¦ Նա ասաց. «Գնանք»:"),
        ("kat", "კატას სძინავს.¦ ჩიტები მღერიან."),
        ("amh", "ድመቷ ተኝታለች፡፡¦ ወፎች ይዘምራሉ።¦ ውሻው ይሮጣል::¦ ዝናብ ነው፡፡"),
        ("bod", "ཞི་མི་ཉལ་གྱི་རེད།¦ བྱ་འཕུར་གྱི་འདུག¦ ཁྱི་དང་། རྟ་ཡོད། །¦ཡག་པོ་རེད།"),
        ("hin", "डॉ. ए. पी. जे. कलाम यू.एस. गए।¦ मि. शर्मा आए |¦ यह ठीक है।"),
        ("hin", "यह ठीक है.¦ वह घर गया."),
        ("pan", "ਉਹ ਘਰ ਸੀ.¦ ਮੀਂਹ ਪਿਆ."),
        ("tam", "எம். ஜி. ராமச்சந்திரன் வந்தார்.¦ மழை பெய்தது."),
        ("sin", "එය හොඳ ය.¦ ඔහු ආවේය."),
        ("arb", "هل أنت بخير؟¦ جاء د. أحمد.¦ نعم."),
        ("urd", "بلی سو رہی ہے۔¦پرندے گاتے ہیں۔"),
        ("heb", "החתול ישן.¦ הציפורים שרות."),
        ("mya", "ကြောင်၊ ခွေး ရှိသည်။¦ မိုးရွာသည်။"),
        ("khm", "មានឆ្មា ឆ្កែ ។ល។ ¦ភ្លៀងធ្លាក់។¦ខ្ញុំទៅផ្ទះ។"),
        ("lao", "ແມວນອນຢູ່.¦ນົກຮ້ອງເພງ.¦ ຝົນຕົກ."),
        ("tha", "เขาเกิดเมื่อ พ.ศ. 2500 ที่กรุงเทพ"),
        ("sat", "ᱯᱩᱥᱤ ᱡᱟᱹᱯᱤᱫ ᱠᱟᱱᱟ᱾¦ ᱪᱮᱬᱮ ᱥᱮᱨᱮᱧᱟ᱾"),
        ("kor", '그는 "간다."라고 말했다.¦ 비가 온다.'),
        ("jpn", "「猫がいる。」と彼は言った。"),
        ("jpn", "３．５キロ歩いた。¦「猫がいる。」¦その後みんなで家に帰った。"),
        ("zho_Hans", "他说：“你好。”¦“价格是3.5元！”¦今天的天气真的很好吗?¦很大.¦猫と犬。"),
    ],
)
def test_sentences_in_other_languages(lang, marked):
    assert_splits(marked, lang)


@pytest.mark.parametrize(
    ("lang", "text"),
    [("tur", "Bu 2. Dünya Savaşı idi."), ("spa", "Vino el Excmo. Señor."), ("pol", "To inż. Lis.")],
)
def test_the_language_brings_its_own_rules(lang, text):
    assert split_sentences(text, lang) == [text]
    assert len(split_sentences(text, "swh")) == 2


@pytest.mark.parametrize("separator", ["", " "])
def test_any_two_sentences_in_lower_case_or_with_no_space(separator):
    sentences = [each.lower() for each in ENGLISH] if separator else ENGLISH
    for first in sentences:
        for second in sentences:
            assert split_sentences(first + separator + second, "eng") == [first, second]


@pytest.mark.parametrize("phrase", ["แมวสีดำนอนหลับอยู่บนเก้าอี้ในห้องครัว", "the cat sleeps"])
def test_long_text_without_stops_is_cut_at_spaces(phrase):
    assert split_sentences(f"{phrase} {phrase}") == [f"{phrase} {phrase}"]
    text = " ".join([phrase] * 100)
    pieces = split_sentences(text)
    assert " ".join(pieces) == text
    assert all(40 <= len(piece) <= 200 for piece in pieces)


def test_sentences_cover_the_text_in_order():
    parts = [*".?!…:;|。།ག፡។۔\"'“”«»「」()[]-•, \t\n\u00a0\u200b\u200f\ufffc🐈aAI1яΩաกក猫とक다"]
    parts += [". ", " ", "Dr", "The", "word", "U.S", "ก" * 90, "་དང", "word " * 90]
    rng = random.Random(0)
    for _ in range(5000):
        text = "".join(rng.choices(parts, k=rng.randrange(25)))
        rest = text
        for sentence in split_sentences(text, rng.choice([None, "eng", "deu"])):
            assert sentence and sentence == sentence.strip() and "\n" not in sentence, text
            assert rest.lstrip().startswith(sentence), text
            rest = rest.lstrip()[len(sentence) :]
        assert not rest.strip(), text


@pytest.mark.parametrize("unit", [".", ". ", '."', " ", "a.", "A. ", "\u200b", ".\u200b", "ก "])
def test_a_million_characters_come_back_whole(unit):
    text = "A." + unit * (1_000_000 // len(unit)) + "B"
    assert "".join(split_sentences(text)).replace(" ", "") == text.replace(" ", "")


# Many of these references' lines end in no stop.
LOW_RECALL = {"orm", "pan", "snd-Arab"}
# These often have two sentences on a line, and the cut between them counts as wrong.
LOW_PRECISION = {"kor", "pol"}


@pytest.mark.parametrize("name", [name for name in sentence_ends.LANGUAGES if name != "tha"])
def test_the_line_ends_of_news_are_found_again(name):
    shared("real/ntrex")
    lines = sentence_ends.articles(name, "all")
    lang = sentence_ends.LANGUAGES[name]
    found = sentence_ends.found_ends(lambda text: split_sentences(text, lang), name, lines)
    recall, precision = sentence_ends.score(found, sentence_ends.inner_ends(lines))
    if name in LOW_RECALL:
        inner_lines = [line for article in lines for line in article[:-1]]
        num_with_stop = sum(bool(sentence_ends.ENDS_IN_STOP.search(line)) for line in inner_lines)
        recall *= len(inner_lines) / num_with_stop
    assert recall >= 0.85
    assert precision >= (0.75 if name in LOW_PRECISION else 0.85)
