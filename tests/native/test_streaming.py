"""Text comes a sentence at a time, and is the same text."""

import ctypes
import random
import threading
from pathlib import Path

import pytest

import unity_ggml
from tests.helpers.sentences import unlike_sentences
from tests.support import GOLDENS, SPEECH_SAMPLES, program, run
from unity_ggml import NativeError
from unity_ggml.native_loader.library import c_texts, library

BIRDS, OISEAUX = "Three blue birds sing.", "Trois oiseaux bleus chantent."
GOATS, CHEVRES = "Four goats sleep.", "Quatre chèvres dorment."
LOSING = "Three blue birds sing b. Nine goats sleep."
SENTENCES = [
    *(
        BIRDS,
        GOATS,
        GOATS.upper(),
        "Three <b>blue</b> birds sing.",
        "Three <i>blue</i> birds sing.",
    ),
    *("Four {count} goats sleep.", "1234.", "- Four goats sleep.", "🙂", "https://example.org/a"),
    # The model loses a part of these, so they are split and translated again.
    *(f"<i>{LOSING}</i>", LOSING, "Three blue birds sing b. " * 7 + GOATS),
]


def streamed(translate, *arguments, **options):
    """Returns the result, and each piece with its index."""
    pieces = []
    return translate(*arguments, on_text=lambda *piece: pieces.append(piece), **options), pieces


def joined(pieces, count):
    assert [index for index, _ in pieces] == sorted(index for index, _ in pieces)
    return ["".join(text for own, text in pieces if own == index) for index in range(count)]


def test_each_sentence_is_a_piece(model):
    _, pieces = streamed(model.translate, [f"{BIRDS} {GOATS}\n\n{BIRDS}\n", GOATS], tgt_lang="fra")
    assert pieces == [
        *((0, OISEAUX), (0, f" {CHEVRES}"), (0, f"\n\n{OISEAUX}"), (0, "\n")),
        (1, CHEVRES),
    ]


@pytest.mark.parametrize(
    "options", [{"beam_size": 1}, {"beam_size": 2, "n_best": 2, "prefix": "Un"}]
)
def test_streaming_changes_nothing(options, model):
    rng = random.Random(len(options))
    texts = [
        "".join(each + rng.choice([" ", "\n", "\n\n  "]) for each in rng.sample(SENTENCES, count))
        for count in (len(SENTENCES), 0, 1, 5, 3, len(SENTENCES))
    ]
    expected = model.translate(texts, tgt_lang="fra", **options)
    found, pieces = streamed(model.translate, texts, tgt_lang="fra", **options)
    assert joined(pieces, len(texts)) == found == expected
    if model.kernels != "ggml":  # Stock products round differently at each batch size.
        assert [vars(each) for each in found] == [vars(each) for each in expected]
    assert "segments" in vars(found[0])
    assert "Nine goats sleep." in [segment.source for segment in found[0].segments]


def test_several_languages_come_one_after_another(model):
    found, pieces = streamed(model.translate_to, [f"{BIRDS} {GOATS}", GOATS], ["fra", "deu"])
    assert joined(pieces, 4) == found["fra"] + found["deu"]


def test_a_bad_text_fails_alone(model):
    found, pieces = streamed(model.translate_each, [BIRDS, "Caf\udce9", GOATS], tgt_lang="fra")
    assert pieces == [(0, OISEAUX), (2, CHEVRES)]
    assert isinstance(found[1], NativeError)


def test_a_glossarys_terms_are_in_the_pieces(model):
    options = {"tgt_lang": "fra", "glossary": {"birds": "merles"}}
    text = f"{BIRDS} {GOATS} {BIRDS}"
    found, pieces = streamed(model.translate, text, **options)
    assert joined(pieces, 1) == [found] == [model.translate(text, **options)]
    assert ["merles" in piece for _, piece in pieces] == [True, False, True]


def test_a_callbacks_exception_ends_the_call_and_spares_the_model(model):
    threads = []

    def fail(index, text):
        threads.append(threading.current_thread())
        raise KeyError(text)

    with pytest.raises(KeyError, match=OISEAUX):
        model.translate([f"{BIRDS} {GOATS}", GOATS], tgt_lang="fra", on_text=fail)
    assert threads == [threading.current_thread()]
    assert model.translate(GOATS, tgt_lang="fra") == CHEVRES


def test_a_batch_that_ran_out_of_memory_sends_nothing_twice(tiny_file):
    Path("fail.cpp").write_text("""
        #include <new>
        extern "C" bool fail_once(int* steps_left) {
            if (--*steps_left == 0) throw std::bad_alloc();
            return true;
        }
    """)
    run(program("c++"), "-shared", "-fPIC", "fail.cpp", "-o", "fail.so")
    fail_once = ctypes.cast(ctypes.CDLL("./fail.so").fail_once, library().unity_keep_going)
    model, steps_left, pieces = unity_ggml.load(tiny_file(), threads=1), ctypes.c_int(0), []
    with model._context() as context:
        library().unity_context_poll(context, fail_once, ctypes.byref(steps_left))

    def on_text(*piece):
        pieces.append(piece)
        if len(pieces) == 2:  # The first text is done, and the second is begun.
            steps_left.value = 20

    texts = [GOATS, f"{BIRDS} {GOATS} Two cats sleep.", GOATS]
    found = model.translate(texts, tgt_lang="fra", on_text=on_text)
    assert len(pieces) == 5 and joined(pieces, 3) == found
    assert found == [CHEVRES, f"{OISEAUX} {CHEVRES} Deux chats dorment.", CHEVRES]
    assert steps_left.value < 0, "memory never ran out"


def test_the_first_sentence_waits_for_no_other_and_false_cancels(tiny_file):
    def count_graphs(text, goes_on):
        model, pieces, result = unity_ggml.load(tiny_file(), threads=1), [], ctypes.c_void_p()
        with model._context() as context, model._options({"tgt_lang": "fra"}) as options:
            options.on_text = type(options.on_text)(lambda *piece: pieces.append(piece) or goes_on)
            arguments = context, c_texts([text]), 1, options, ctypes.byref(result)
            if goes_on:
                library().unity_translate_text(*arguments)
                library().unity_result_free(result)
            else:
                with pytest.raises(NativeError, match="on_text gave up"):
                    library().unity_translate_text(*arguments)
            assert [piece.decode() for *_, piece in pieces] == [CHEVRES]
            return library().unity_context_usage(context).num_graphs

    text = " ".join([GOATS, *unlike_sentences(50)])
    assert count_graphs(text, False) == count_graphs(GOATS, True)


@pytest.mark.parametrize("on_text", [None, lambda *piece: None], ids=["at once", "streamed"])
def test_a_sentence_that_occurs_again_costs_nothing(on_text, tiny_file):
    def translate(texts):
        model = unity_ggml.load(tiny_file(), threads=1)
        found = model.translate(texts, tgt_lang="fra", batch_size=1, on_text=on_text)
        with model._context() as context:
            return found, library().unity_context_usage(context).num_graphs

    # The model reads these alike, but each keeps its own marks and capitals.
    alike = [BIRDS, "Three <b>blue</b> birds sing.", "Three <i>blue</i> birds sing.", BIRDS.upper()]
    once, num_graphs = translate([GOATS, *alike])
    assert once[1:] == [translate(each)[0] for each in alike] and len(set(once)) == 5
    again = [f"{GOATS} {BIRDS}", *alike * 10], [f"{CHEVRES} {OISEAUX}", *once[1:] * 10]
    assert translate(again[0]) == (again[1], num_graphs)


def test_a_prefix_starts_only_the_first_of_two_equal_sentences(model):
    found = model.translate(f"{BIRDS} {BIRDS}", tgt_lang="fra", prefix="Quatre")
    assert found.startswith("Quatre ") and found.endswith(f". {OISEAUX}")


def test_a_recording_refuses_it(model):
    with pytest.raises(NativeError, match="which have on_segment"):
        model.translate_audio(GOLDENS / SPEECH_SAMPLES[0]["wav"], on_text=print)


@pytest.mark.parametrize("threads", [1, 2])
def test_a_poll_cancels_at_the_step_where_it_says_no(threads, tiny_file):
    model, answers = unity_ggml.load(tiny_file(), threads=threads), [True] * 500
    with model._context() as context:
        keep_going = library().unity_keep_going(lambda _: answers.pop() if answers else False)
        library().unity_context_poll(context, keep_going, None)
    with pytest.raises(NativeError, match="cancelled"):
        model.translate(unlike_sentences(50), tgt_lang="fra")
    assert not answers
    library().unity_context_poll(context, library().unity_keep_going(), None)
    model._idle_contexts.append(context)
    assert model.translate(BIRDS, tgt_lang="fra") == OISEAUX
