"""The guard that keeps offline tests on this machine. No test here opens a connection elsewhere."""

import sys

import pytest

from tests.helpers import loopback
from tests.support import run


@pytest.mark.parametrize(
    ("event", "arguments"),
    [
        ("socket.getaddrinfo", ("hub.invalid", 443, 0, 0, 0)),
        ("socket.connect", (None, ("hub.invalid", 443))),
    ],
)
def test_another_host_is_refused_and_recorded(event, arguments):
    """Python raises these events before it does what they announce."""
    with pytest.raises(ConnectionRefusedError, match=r"hub\.invalid"):
        sys.audit(event, *arguments)
    assert loopback.take_attempts() == ["hub.invalid"]


def test_a_started_program_has_only_proxies_on_loopback():
    script = "import urllib.request as r; print(*(r.getproxies()[k] for k in ('http', 'https')))"
    proxies = run(sys.executable, "-c", script).stdout.split()
    assert [each.rpartition(":")[0] for each in proxies] == ["http://127.0.0.1"] * 2
