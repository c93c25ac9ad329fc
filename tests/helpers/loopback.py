"""Keeps a test's connections on this machine, whichever library or program makes them."""

import ipaddress
import os
import socket
import sys
from contextlib import contextmanager

import pytest

_PROXIES = ("http_proxy", "https_proxy", "all_proxy")
_OWN_NAMES = (None, "", "localhost", socket.gethostname())
_attempts = None  # While a test is confined, the hosts that it has been kept from.


def _is_local(host):
    if host in _OWN_NAMES:
        return True
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return False
    return address.is_loopback or address.is_unspecified


def _host_of(event, arguments):
    if event in ("socket.getaddrinfo", "socket.gethostbyname"):
        return os.fsdecode(arguments[0] or "")
    if event in ("socket.connect", "socket.sendto") and isinstance(arguments[1], tuple):
        return arguments[1][0]
    return None


def _refuse_other_hosts(event, arguments):
    if _attempts is not None and not _is_local(host := _host_of(event, arguments)):
        _attempts.append(host)
        raise ConnectionRefusedError(f"an offline test may not reach {host}")


sys.addaudithook(_refuse_other_hosts)


@contextmanager
def confined():
    """Refuses this process's look-ups of other hosts, and its connections to them.

    The programs that it starts get a proxy on loopback, at which nothing listens.
    """
    global _attempts
    with socket.socket() as unanswered, pytest.MonkeyPatch.context() as patch:
        unanswered.bind(("127.0.0.1", 0))
        settings = dict.fromkeys(_PROXIES, f"http://127.0.0.1:{unanswered.getsockname()[1]}")
        for name, value in (settings | {"no_proxy": "127.0.0.1,localhost,::1"}).items():
            patch.setenv(name, value)
            patch.setenv(name.upper(), value)
        _attempts = []
        try:
            yield
        finally:
            _attempts = None


def take_attempts():
    """Returns the hosts that were refused since the last call."""
    hosts = list(_attempts or ())
    if hosts:
        _attempts.clear()
    return hosts
