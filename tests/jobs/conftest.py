import pytest


@pytest.fixture
def translate(tiny_file):
    """The start of a command. Tests add the inputs, the output and the target language."""
    return "translate", tiny_file(), "--from=eng", "--threads=1"
