"""Many clients at once. The model is held where order matters, so nothing here depends on speed."""

import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.helpers.sentences import unlike_sentences
from tests.helpers.servers import (
    BIRDS,
    ENGLISH_WAV,
    JSON,
    OISEAUX,
    HeldModel,
    answer_of,
    wait_until,
)
from tests.support import TEXT_SAMPLES
from unity_ggml import NativeError
from unity_ggml.serve import gate

ANSWER = 200, {"translatedText": OISEAUX}
LONG_TEXT = f"{BIRDS} " * 100


def queue_behind_a_held_batch(server, *texts):
    """Returns the held model, and the connections: the held request's, and then the texts'."""
    held = HeldModel(server)
    connections = [server.start_translating(BIRDS)]
    wait_until(lambda: held.calls)
    for text in texts:
        connections.append(server.start_translating(text))
        wait_until(lambda: server.metric("unity_lane_jobs", lane="batches") == len(connections) - 1)
    return held, connections


def test_many_clients_get_what_they_would_get_alone(server, model):
    generator = random.Random(0)
    requests = [
        (sample["text"], sample["src_lang"], generator.choice(["fra", "deu", "spa"]))
        for sample in generator.choices([each for each in TEXT_SAMPLES if each["text"]], k=96)
    ]

    def served(text, source, target):
        return server.translate(text, source=source, target=target)[1]["translatedText"]

    with ThreadPoolExecutor(16) as pool:
        found = list(pool.map(served, *zip(*requests, strict=True)))
    assert found == [model.translate(q, src_lang=s, tgt_lang=t) for q, s, t in requests]


def test_waiting_requests_share_a_batch(start_server):
    server = start_server()
    held, connections = queue_behind_a_held_batch(server, *[BIRDS] * 5)
    held.release()
    assert [answer_of(each) for each in connections] == [ANSWER] * 6
    assert list(map(len, held.calls)) == [1, 5]
    assert server.metric("unity_batch_texts_count") == 2
    # A request is counted after its answer has been sent.
    wait_until(lambda: server.metric("unity_requests_total", path="/translate", status="200") == 6)


def test_a_second_batch_runs_beside_the_first_once_enough_requests_wait(start_server):
    server = start_server(threads=2)
    if server.service.model.threads < 2:
        pytest.skip("needs two cores")
    held, connections = queue_behind_a_held_batch(server, *[BIRDS] * 3)
    connections.append(server.start_translating(BIRDS))
    wait_until(lambda: len(held.calls) == 2)
    held.release()
    assert [answer_of(each) for each in connections] == [ANSWER] * 5
    assert list(map(len, held.calls)) == [1, 4]


def test_a_long_list_does_not_starve_a_short_request(start_server):
    server = start_server()
    held, connections = queue_behind_a_held_batch(server, [BIRDS] * 100, "Two cats sleep.")
    held.release()
    assert answer_of(connections[1])[1]["translatedText"] == [OISEAUX] * 100
    assert "Two cats sleep." in held.calls[1]


def test_long_texts_neither_hold_up_short_ones_nor_take_all_places(start_server):
    server = start_server(max_requests=4)
    held = HeldModel(server, holds=lambda texts: LONG_TEXT in texts)
    long = server.start_translating(LONG_TEXT)
    wait_until(lambda: held.calls)
    assert server.translate(LONG_TEXT)[0] == 429
    assert server.translate(BIRDS) == ANSWER
    assert answer_of(server.start_transcribing(ENGLISH_WAV.read_bytes()))[0] == 200
    held.release()
    assert answer_of(long)[1]["translatedText"].count(OISEAUX) == 100


def test_a_text_that_the_model_refuses_fails_only_its_own_request(start_server):
    server = start_server()
    translate = server.service.model.translate_each

    def picky(texts, **options):
        pairs = zip(texts, translate(texts, **options), strict=True)
        return [NativeError("a bad text") if text == "Bad." else found for text, found in pairs]

    server.service.model.translate_each = picky
    held, connections = queue_behind_a_held_batch(server, BIRDS, "Bad.", BIRDS)
    held.release()
    refused = 400, {"error": "a bad text"}
    assert [answer_of(each) for each in connections] == [ANSWER, ANSWER, refused, ANSWER]
    assert list(map(len, held.calls)) == [1, 3]


def test_running_out_of_memory_is_not_the_clients_mistake(start_server):
    def exhausted(texts, **options):
        raise NativeError("out of memory")

    server = start_server()
    server.service.model.translate_each = exhausted
    assert server.translate(BIRDS) == (500, {"error": "out of memory"})


def test_a_failure_of_ours_is_an_error_500_and_the_server_goes_on(start_server):
    server = start_server()
    server.service.model.translate_each = None
    status, answer = server.translate(BIRDS)
    assert status == 500 and "log" in answer["error"]
    del server.service.model.translate_each
    assert server.translate(BIRDS) == ANSWER


def test_a_full_queue_refuses_until_a_client_leaves(start_server):
    server = start_server(max_requests=2)
    held, (first, leaving) = queue_behind_a_held_batch(server, "Two cats sleep.")
    response = server.start_translating(BIRDS).getresponse()
    assert (response.status, response.getheader("Retry-After")) == (429, "1")
    status, answer = answer_of(server.start_transcribing(bytes(10_000_000)))
    assert (status, answer["error"]["code"]) == (429, "rate_limit_exceeded")
    assert server.get("/health")[0] == 200

    leaving.close()
    wait_until(lambda: server.metric("unity_open_requests") == 1)
    last = server.start_translating(BIRDS)
    held.release()
    assert answer_of(first) == answer_of(last) == ANSWER
    assert held.calls == [[BIRDS], [BIRDS]]
    assert server.metric("unity_requests_total", path="/translate", status="499") == 1


def test_a_client_that_leaves_stops_its_running_job(start_server):
    server = start_server(max_characters=1_000_000)
    held = HeldModel(server, holds=lambda _: False)
    connection = server.start_translating(" ".join(unlike_sentences(25_000)))
    wait_until(lambda: held.calls)
    connection.close()
    wait_until(lambda: server.metric("unity_open_requests") == 0)
    assert server.metric("unity_characters_total") == 0
    assert server.translate(LONG_TEXT)[1]["translatedText"].count(OISEAUX) == 100


def start_body(server, length):
    return server.start("/translate", b"{", JSON | {"Content-Length": str(length)})


def test_a_body_that_never_ends_loses_its_place(start_server, monkeypatch):
    server = start_server()
    leaving = start_body(server, 100)
    wait_until(lambda: server.metric("unity_open_requests") == 1)
    leaving.close()
    wait_until(lambda: server.metric("unity_open_requests") == 0)
    monkeypatch.setattr(gate, "UPLOAD_GRACE_SECONDS", 0.05)
    assert answer_of(start_body(server, 100))[0] == 408


@pytest.mark.parametrize("headers", [JSON, JSON | {"Connection": "close"}])
def test_a_large_body_is_refused_however_it_comes(server, headers):
    assert answer_of(start_body(server, 10**12))[0] == 413
    assert answer_of(server.start("/translate", bytes(20_000_000), headers))[0] == 413
    assert answer_of(server.start("/interpret", bytes(2_000_000), headers))[0] == 413
    chunks = iter([bytes(100_000)] * 200)
    assert answer_of(server.start("/translate", chunks, headers))[0] == 413
