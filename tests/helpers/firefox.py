"""Opens a page in the system's Firefox, which Playwright cannot drive."""

import json
import os
import shutil
import socket
import subprocess
from contextlib import contextmanager
from pathlib import Path

from tests.support import program


@contextmanager
def firefox(url):
    path = shutil.which("firefox") or program("firefox-esr")
    (profile := Path("profile").resolve()).mkdir()
    # Its own requests to other hosts go to a proxy on loopback, at which nothing listens.
    with socket.socket() as unanswered:
        unanswered.bind(("127.0.0.1", 0))
        settings = {"proxy.type": 1, "proxy.failover_direct": False, "proxy.allow_bypass": False}
        settings |= {"dns.disabled": True, "connectivity-service.enabled": False}
        for scheme in "http", "ssl":
            settings[f"proxy.{scheme}"] = "127.0.0.1"
            settings[f"proxy.{scheme}_port"] = unanswered.getsockname()[1]
        lines = (f'user_pref("network.{k}", {json.dumps(v)});' for k, v in settings.items())
        (profile / "user.js").write_text("\n".join(lines))
        command = [path, "--headless", "--no-remote", "--profile", profile, url]
        with subprocess.Popen(command, env=os.environ | {"HOME": str(profile)}) as process:
            try:
                yield
            finally:
                process.terminate()
