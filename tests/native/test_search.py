"""Search driven by scripted probabilities."""

import numpy as np
import pytest

from unity_ggml import NativeError, beam_search

PAD, UNK, EOS, A, B, C = range(6)


def search(logits_after, prefixes=((EOS,),), size=6, **options):
    """`logits_after(tokens)` scores the next token."""
    rows = [() for _ in prefixes]

    def step(parents, tokens):
        rows[:] = [(*rows[parent], token) for parent, token in zip(parents, tokens, strict=True)]
        return [logits_after(row) for row in rows]

    return beam_search(step, prefixes, size, eos=EOS, pad=PAD, unk=UNK, **options)


def logs(probabilities, size=6):
    row = np.full(size, -np.inf)
    row[list(probabilities)] = np.log(list(probabilities.values()))
    return row


def best(logits_after, **options):
    return search(logits_after, **options)[0][0]


def log_softmax(row):
    return row - np.logaddexp.reduce(row)


def plain_search(logits_after, prefix, beam_size, max_length, min_length, no_repeat_ngram):
    """The algorithm in its plainest form, over the whole vocabulary."""
    score = sum(log_softmax(logits_after(prefix[:i]))[prefix[i]] for i in range(1, len(prefix)))
    beams, finished = [(score, prefix)], []
    for length in range(1, max_length + 1):
        candidates = []
        for score, tokens in beams:
            n = no_repeat_ngram
            seen = {tokens[i : i + n] for i in range(len(tokens) - n + 1)} if n else ()
            for token, log_prob in enumerate(log_softmax(logits_after(tokens))):
                longer = (*tokens, token)
                banned = token == PAD or length == max_length or longer[-n:] in seen
                if length >= min_length if token == EOS else not banned:
                    candidates.append((score + log_prob, longer))
        candidates = sorted(candidates, reverse=True)[: 2 * beam_size]
        finished += [c for c in candidates[:beam_size] if c[1][-1] == EOS]
        beams = [c for c in candidates if c[1][-1] != EOS][:beam_size]
        if len(finished) >= beam_size:
            break
    return sorted(((s / (len(t) - 1), list(t)) for s, t in finished[:beam_size]), reverse=True)


@pytest.mark.parametrize("seed", range(30))
def test_matches_the_plain_search(seed):
    rng = np.random.default_rng(seed)
    size = int(rng.choice([6, 40, 700, 5000]))

    def logits_after(tokens):
        row = 3 * np.random.default_rng([seed, *tokens]).normal(size=size)
        row[[EOS, A, B]] += np.log(size)
        return row.astype(np.float32).astype(float)

    options = {
        "beam_size": int(rng.choice([1, 2, 5, 9])),
        "max_length": int(rng.integers(4, 10)),
        "min_length": int(rng.integers(0, 4)),
        "no_repeat_ngram": int(rng.choice([0, 2, 3])),
    }
    prefixes = [(EOS, *map(int, rng.integers(A, size, rng.integers(4)))) for _ in range(3)]
    results = search(logits_after, prefixes, size, n_best=options["beam_size"], **options)
    for prefix, found in zip(prefixes, results, strict=True):
        scores, tokens = zip(*plain_search(logits_after, prefix, **options), strict=True)
        assert [each.tokens for each in found] == list(tokens)
        assert [each.score for each in found] == pytest.approx(scores, abs=1e-5)


def test_an_eos_outside_the_best_beams_does_not_count():
    found = best(lambda t: logs({A: 0.6, EOS: 0.4} if len(t) < 3 else {EOS: 1}), beam_size=1)
    assert (found.tokens, found.stop_reason) == ([EOS, A, A, EOS], "eos")


def test_length_limits():
    def endless(tokens):
        return logs({A + len(tokens) % 3: 0.9, EOS: 0.1})

    for options, length in [
        ({"max_length": 4}, 5),
        ({"max_seq_len": 4}, 4),
        ({"source_length": 4, "soft_max_a": 1.5, "soft_max_b": 2}, 9),
        ({"soft_max_b": 2, "min_length": 6}, 7),
    ]:
        found = best(endless, beam_size=1, **options)
        assert (len(found.tokens), found.tokens[-1], found.stop_reason) == (length, EOS, "length")
    ends_in_time = best(lambda t: logs({A: 1} if len(t) < 2 else {EOS: 1}), max_length=2)
    assert ends_in_time.stop_reason == "eos"


def test_unk_and_pad():
    def logits_after(tokens):
        return logs({PAD: 0.5, UNK: 0.3, A: 0.2} if len(tokens) == 1 else {EOS: 1})

    assert best(logits_after).tokens[1] == UNK
    assert best(logits_after, unk_penalty=0.5).tokens[1] == A
    assert best(logits_after, forbid_unk=True).tokens[1] == A


def first_full_window(probabilities, window, threshold):
    """The step at which the last `window` probabilities first all exceed `threshold`."""
    full = np.lib.stride_tricks.sliding_window_view(probabilities > threshold, window).all(axis=1)
    return int(full.argmax()) + window - 1 if full.any() else None


@pytest.mark.parametrize(
    ("window", "steps", "size"), [(1, 30, 6), (4, 40, 6), (3000, 3100, 120_000)]
)
def test_early_stop_matches_numpy(window, steps, size):
    rng = np.random.default_rng(window)
    scripts = rng.choice([0.6, 0.99], (4, steps), p=[0.3, 0.7])
    scripts[0, 50:], scripts[1, 1::2] = 0.99, 0.6
    if window > 100:
        scripts = scripts[:2]
    row_scripts, step_number, buffer = (
        list(range(len(scripts))),
        0,
        np.full((4, size), -np.inf, "f"),
    )
    alive = []

    def step(parents, tokens):
        nonlocal step_number
        row_scripts[:] = [row_scripts[parent] for parent in parents]
        alive.append(list(row_scripts))
        p = scripts[row_scripts, min(step_number, steps - 1)]
        logits = buffer[: len(p)]
        logits[:, size - 1], logits[:, EOS] = np.log(p), np.log(1 - p)
        step_number += 1
        return logits

    options = {"early_stop_window": window, "early_stop_threshold": 0.9, "max_length": steps + 1}
    results = beam_search(
        step, [[EOS]] * len(scripts), size, eos=EOS, beam_size=1, raw=True, **options
    )
    for index, (script, (found,)) in enumerate(zip(scripts, results, strict=True)):
        stop = first_full_window(script, window, 0.9)
        expected = ("length", steps) if stop is None else ("repetition", stop)
        assert (found.stop_reason, len(found.tokens) - 2) == expected
        assert sum(index in rows for rows in alive) == expected[1] + 1


@pytest.mark.parametrize(("period", "length"), [(1, 24), (3, 24), (10, 40)])
def test_a_loop_is_caught_unless_raw(period, length):
    def looping(tokens):
        return logs({A + len(tokens) % period: 0.7, EOS: 0.3}, 20)

    found = best(looping, size=20, beam_size=1)
    assert (found.stop_reason, len(found.tokens) - 1) == ("repetition", length)
    assert best(looping, size=20, beam_size=1, raw=True).stop_reason == "length"
    assert len(best(looping, size=20, beam_size=1, min_length=60).tokens) - 1 == 60


def test_errors():
    with pytest.raises(ZeroDivisionError):
        best(lambda tokens: 1 / 0)
    with pytest.raises(NativeError, match="not finite"):
        best(lambda tokens: np.full(6, np.nan))
    with pytest.raises(NativeError, match="rule out every token"):
        best(lambda tokens: logs({EOS: 1}), min_length=3)
    with pytest.raises(NativeError, match="leaves no room"):
        best(lambda tokens: logs({EOS: 1}), prefixes=[(EOS, A, B)], max_seq_len=3)
    with pytest.raises(TypeError, match="unknown option 'beams'"):
        best(lambda tokens: logs({EOS: 1}), beams=3)


def test_a_search_stops_once_no_beam_can_win():
    lengths = []

    def logits_after(tokens):
        lengths.append(len(tokens))
        return logs({EOS: 0.9, A: 0.06, B: 0.04} if len(tokens) == 1 else {A: 0.5, B: 0.5})

    options = {"beam_size": 3, "max_length": 8}
    assert best(logits_after, **options).tokens == [EOS, EOS]
    assert max(lengths) == 1  # Even eight certain tokens would leave log(0.06) / 8 < log(0.9).
    assert search(logits_after, n_best=3, **options)[0][0].tokens == [EOS, EOS]
    assert max(lengths) == 8


@pytest.mark.parametrize("rule", ["fairseq2", "transformers", "transformers_never"])
@pytest.mark.parametrize("len_penalty", [-1, 0, 1, 2])
def test_stopping_early_changes_no_result(rule, len_penalty):
    """With `n_best` as large as the beam, a search cannot stop before it has all its endings."""
    for seed in range(20):

        def logits_after(tokens, seed=seed):
            return 3 * np.random.default_rng([seed, *tokens]).normal(size=6)

        options = {"beam_size": 4, "max_length": 6, "search_rule": rule, "len_penalty": len_penalty}
        assert best(logits_after, **options) == best(logits_after, n_best=4, **options)
