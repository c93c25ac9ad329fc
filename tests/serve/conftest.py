from contextlib import ExitStack, closing

import pytest

from tests.helpers.servers import RunningServer


@pytest.fixture(autouse=True)
def without_proxy(monkeypatch):
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    monkeypatch.setenv("NO_PROXY", "127.0.0.1")


@pytest.fixture(scope="session")
def server(tiny_file):
    with closing(RunningServer(tiny_file("f32", "gguf"), threads=2)) as running:
        yield running


@pytest.fixture
def start_server(tiny_file):
    """Starts a server of the test's own, by default on the tiny model."""
    with ExitStack() as stack:

        def start(path=None, **settings):
            running = RunningServer(path or tiny_file("f32", "gguf"), **settings)
            return stack.enter_context(closing(running))

        yield start
