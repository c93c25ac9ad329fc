import json
import re
from pathlib import Path

import jiwer
import numpy as np
import pytest
import sacrebleu
import torch

import unity_ggml
from benchmarks import quality_plot
from tests.helpers.bart_models import save_random_model
from tests.support import GOLDENS, SPEECH_SAMPLES, TEXT_SAMPLES, TINY, cli, program, refusal, run
from unity_ggml.toolkit.comparison import figures
from unity_ggml.toolkit.comparison.page import render
from unity_ggml.toolkit.comparison.plot import Point, size_against_error
from unity_ggml.toolkit.comparison.report import Comparison
from unity_ggml.toolkit.comparison.results import FIGURES, Estimate, FileResult

TEXTS = [sample["text"] for sample in TEXT_SAMPLES if sample["reference"]]


def compare(*arguments, lines=TEXTS, status=0):
    Path("lines").write_text("\n".join(lines), encoding="utf-8")
    return cli("compare", *arguments, "--input=lines", status=status)


def test_figures_are_those_of_transformers_and_sacrebleu():
    base, _ = save_random_model("base", noise=0.1)
    other, _ = save_random_model("other", noise=0.11)
    paths = [unity_ggml.convert_model(name).path for name in ("base", "other")]
    (found,) = json.loads(compare(*paths, "--json", "--beam-size=1", lines=TEXTS[:6]).stdout)[
        "files"
    ]

    models = [unity_ggml.load(path) for path in paths]
    expected, outputs = (model.translate(TEXTS[:6], beam_size=1) for model in models)
    kl, same = [], []
    for text, output in zip(TEXTS, expected, strict=False):
        source, target = (
            torch.tensor([models[0].tokenize(text)]),
            torch.tensor([output.tokens[:-1]]),
        )
        p, q = (
            m(source, decoder_input_ids=target).logits[0, 1:].detach().log_softmax(-1)
            for m in (base, other)
        )
        kl += (p.exp() * (p - q)).sum(-1).tolist()
        same += (p.argmax(-1) == q.argmax(-1)).tolist()
    assert found["kl"] == pytest.approx(np.mean(kl), rel=1e-3)
    assert found["kl_p99"] == pytest.approx(np.quantile(kl, 0.99, method="inverted_cdf"), rel=1e-3)
    assert found["top1_agreement"] == pytest.approx(np.mean(same))
    assert found["chrf"] == pytest.approx(sacrebleu.corpus_chrf(outputs, [expected]).score)
    assert found["identical"] == np.mean([a == b for a, b in zip(outputs, expected, strict=True)])
    assert found["intervals"]["kl"][0] < found["kl"] < found["intervals"]["kl"][1]
    assert (found["path"], found["bytes"]) == ("other.gguf", paths[1].stat().st_size)


def test_text_figures():
    references = ["the cat sat on the mat", "it rains all day long", "we sing"]
    outputs = ["the cat sat on a mat", "it rains all day long today", ""]
    found = figures.text_scores(outputs, references, "eng")
    assert found["bleu"][0] == pytest.approx(sacrebleu.corpus_bleu(outputs, [references]).score)
    assert found["wer"][0] == pytest.approx(jiwer.wer(references, outputs))
    assert figures.text_scores(["我爱猫。"], ["我爱小猫"], "cmn")["wer"][0] == 0.25


def test_an_interval_has_the_width_that_theory_gives():
    values = np.random.default_rng(0).normal(size=400)
    _, low, high = figures.mean(values[:, None])
    assert high - low == pytest.approx(2 * 1.96 * values.std() / 20, rel=0.1)


def test_the_gate(tiny_file):
    files = [tiny_file(type) for type in ("f32", "f32", "q8_0", "q4_0")]
    same, fine, coarse = json.loads(compare(*files, "--json").stdout)["files"]
    assert (same["kl"], same["top1_agreement"], same["identical"], same["wer"]) == (0, 1, 1, 0)
    assert 0 < fine["kl"] < coarse["kl"]
    compare(*files, "--max-kl", coarse["kl"])
    result = compare(*files, "--max-kl", fine["kl"], status=1)
    assert "q4_0" in result.stderr and "q8_0" not in result.stderr
    assert "Mean KL" in result.stdout


def test_the_error_map_finds_the_coarse_block(tiny_file):
    rule = r"text_decoder.layers.1\.=q4_0"
    path = unity_ggml.quantize_model(tiny_file(), "f32", "x.ggml", tensor_types=[rule])
    errors = unity_ggml.compare_models(tiny_file(), [path], texts=TEXTS[:1]).files[0].layer_errors
    assert [name for name, error in errors.items() if error] == ["text_decoder.layers.1"]


def test_speech_and_references(tiny_file):
    audio = [f"--audio={GOLDENS / sample['wav']}" for sample in SPEECH_SAMPLES[:2]]
    Path("right").write_text(
        "".join(f"{s['transcript']}\r\n" for s in SPEECH_SAMPLES[:2]), "utf-8-sig"
    )
    arguments = "compare", tiny_file(), tiny_file("q8_0"), "--references=right", "--json"
    report = json.loads(cli(*arguments, *audio).stdout)
    assert report["base"]["wer"] == report["files"][0]["wer"] == 0
    assert "2 references for 0 lines of text and 1 recordings" in refusal(*arguments, audio[0])

    base, small = (
        unity_ggml.convert_model(TINY, type=type, parts="speech").path for type in ("f32", "q8_0")
    )
    (found,) = json.loads(cli("compare", base, small, *audio, "--json", "--html=page.html").stdout)[
        "files"
    ]
    assert found["kl"] is None and 0 < found["frame_error"] < 0.02
    page = Path("page.html").read_text()
    assert "Speed (frames a second)" in page and "token" not in page
    assert "Frames/s" in cli("compare", base, small, *audio).stdout
    assert "no KL" in refusal("compare", base, small, *audio, "--max-kl=1")
    assert "cannot take text" in compare(tiny_file(), small, status=1).stderr


def test_inputs_are_joined(tiny_file):
    Path("more").write_text("\n".join(TEXTS[:2]), encoding="utf-8")
    found = compare(tiny_file(), tiny_file("q4_0"), "--input=more", "--json", lines=TEXTS[2:3])
    whole = unity_ggml.compare_models(tiny_file(), tiny_file("q4_0"), texts=TEXTS[:3])
    assert json.loads(found.stdout)["files"][0]["kl"] == whole.to_json()["files"][0]["kl"]


def test_bad_input(tiny_file):
    save_random_model("bart")
    other = unity_ggml.convert_model("bart").path
    assert "is not the model of" in compare(tiny_file(), other, status=1).stderr
    assert "is a folder" in compare(tiny_file(), tiny_file(), "--html=.", status=1).stderr
    found = compare(tiny_file(), tiny_file(), "--json", lines=["12", "34", "56", TEXTS[0]]).stdout
    assert json.loads(found)["files"][0]["intervals"]["chrf"] == [100, 100]
    assert "nothing to compare" in compare(tiny_file(), tiny_file(), lines=[], status=1).stderr
    assert "is the input" in compare(tiny_file(), tiny_file(), "--html=lines", status=1).stderr


def test_the_plot_puts_each_error_on_the_line_with_its_label():
    errors = {"a": 0.01, "b": 0.001, "tiny": 1e-13, "same": 0}
    points = [Point(name, 100, Estimate(each, each, each)) for name, each in errors.items()]
    svg = size_against_error(points, "Error")
    lines = re.findall(r'<path d="M\d+ ([\d.]+)H.*\n<text.*>(.*)</text>', svg)
    labels = [dict(lines)[y] for y in re.findall(r'cy="([\d.]+)"', svg)]
    assert labels == ["0.01", "0.001", "≈ 0", "≈ 0"]


def test_the_manuals_plot_shows_its_tables():
    page = quality_plot.PAGE.read_text(encoding="utf-8")
    saved = quality_plot.PLOT.read_text(encoding="utf-8")
    assert quality_plot.draw(page) == saved, "run `python -m benchmarks.quality_plot`"

    rows = "f32 | 240 | 56", "q2_k, tuned | 23 | 55", "llama.cpp's q4_0 | 40 | 55.5"
    page = "## Translations\n\n| Type | MB | chrF |\n|-|-|-|\n" + "".join(
        f"| {r} |\n" for r in rows
    )
    colours = quality_plot.COLOURS
    assert list(quality_plot.translation_points(page)) == [
        ("q2_k", 23, (1, 1, 1), colours["unity-ggml, tuned"]),
        ("q4_0", 40, (0.5, 0.5, 0.5), colours["llama.cpp"]),
    ]


def test_the_page_shows_every_figure_under_a_short_name():
    found = dict.fromkeys(FIGURES, Estimate(2e-5, 1e-5, 3e-5))
    paths = "you/m:f16", "you/m:q8_0", "you/m:q4_0"
    base, *files = (FileResult(path, 10**6, 8, 1, 1, found, {"block": 0.1}, []) for path in paths)
    page = render(Comparison(base, files, 2, 10, False, None))
    assert page.count('<th scope="row">') == 3 + len(FIGURES)
    assert "<th>q8_0</th><th>q4_0</th>" in page
    assert "2e-05<small>1e-05 to 3e-05</small>" in page


@pytest.mark.parametrize("order", [1, -1])
def test_the_page_has_the_blocks_that_a_trimmed_file_lacks(order):
    found = dict.fromkeys(FIGURES, Estimate(2e-5, 1e-5, 3e-5))
    maps = {"whole": {"frontend": 0.25, "block": 0.5}, "trimmed": {"block": 0.5}}
    files = [FileResult(path, 10**6, 8, 1, 1, found, errors, []) for path, errors in maps.items()]
    page = render(Comparison(files[0], files[::order], 2, 10, False, None))
    (row,) = (line for line in page.split("\n") if "<td>frontend</td>" in line)
    assert re.findall(r">([^<]+)</td>", row) == ["frontend", *["0.25", "-"][::order]]


def test_the_page_in_a_browser(tmp_path):
    save_random_model("base", noise=0.1)
    save_random_model("other", noise=0.11)
    paths = [unity_ggml.convert_model(n, f"<img src={n}>.gguf").path for n in ("base", "other")]
    attack = "<script>document.write('ran')</script>"
    compare(*paths, "--html=page.html", lines=[f"Red {attack}", TEXTS[0]])
    flags = "--headless", "--no-sandbox", "--disable-gpu", f"--user-data-dir={tmp_path / 'profile'}"
    offline = "--disable-background-networking", "--host-resolver-rules=MAP * ~NOTFOUND"
    browser = program("chromium"), *flags, *offline, "--dump-dom"
    page = run(*browser, (tmp_path / "page.html").as_uri(), timeout=120).stdout
    assert "Red &lt;script&gt;document.write('ran')&lt;/script&gt;</td>" in page
    assert "<script" not in page and "<img" not in page and "href" not in page
    assert page.count("<circle") == 2 and "<td>text_decoder.layers.2</td>" in page
