"""Web servers on this machine, in place of the Hugging Face hub and other download sites."""

import hashlib
import os
import socket
import threading
import time
from contextlib import contextmanager
from dataclasses import replace
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace

import pytest

from pct_tf.data import catalog

COMMIT = "c" * 40
TOKEN = "hf_made_up"


def refuse_other_hosts(monkeypatch):
    """Whatever address the code under test asks for, only loopback resolves, and no proxy can carry it further."""
    resolve = socket.getaddrinfo

    def loopback_only(host, *arguments, **options):
        if host != "127.0.0.1":
            pytest.fail(f"a test tried to reach {host}")
        return resolve(host, *arguments, **options)

    monkeypatch.setattr(socket, "getaddrinfo", loopback_only)
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name in ("HF_ENDPOINT", "PCT_DATA_MIRROR"):
            monkeypatch.delenv(name)
    monkeypatch.setenv("no_proxy", "*")
    monkeypatch.setenv("HF_TOKEN", TOKEN)


class Quiet(BaseHTTPRequestHandler):
    def answer(self, status, headers=(), body=b""):
        self.send_response(status)
        for key, value in {"Content-Length": len(body), **dict(headers)}.items():
            self.send_header(key, str(value))
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(body)

    def log_message(self, *arguments):
        pass


@contextmanager
def listening(handler):
    with ThreadingHTTPServer(("127.0.0.1", 0), handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{http.server_port}"
        finally:
            http.shutdown()


@contextmanager
def mock_hub(monkeypatch, cache):
    """A hub that redirects to a storage server, as the real one does. Every repository holds `files`.

    Each entry of `refusals` is the status and headers of one answer. The two lists of tokens have one for each request.
    With `xet_status`, files are offered through Xet, which answers so. The storage also has the official archives.
    """
    from huggingface_hub import constants

    state = SimpleNamespace(files={}, refusals=[], stated_hash=None, hub_tokens=[], storage_tokens=[])
    state.xet_status = None

    class Storage(Quiet):
        def do_GET(self):
            if "/reconstructions" in self.path:
                return self.answer(state.xet_status)
            if self.path[1:] not in state.files:
                return self.answer(404)
            state.storage_tokens.append(self.headers["Authorization"])
            self.answer(200, body=state.files[self.path[1:]])

    class Hub(Quiet):
        def do_GET(self):
            expiry = int(time.time()) + 3600
            self.answer(200, {"X-Xet-Cas-Url": storage, "X-Xet-Access-Token": "xet", "X-Xet-Token-Expiration": expiry})

        def do_HEAD(self):
            state.hub_tokens.append(self.headers["Authorization"])
            if state.refusals:
                return self.answer(*state.refusals.pop(0))
            revision, name = self.path.split("/resolve/")[1].split("/", 1)
            headers = {"X-Repo-Commit": revision if len(revision) == 40 else COMMIT}
            if name not in state.files:
                return self.answer(404, {**headers, "X-Error-Code": "EntryNotFound"})
            body = state.files[name]
            tag = state.stated_hash or hashlib.sha256(body).hexdigest()
            link = {"Location": f"{storage}/{name}", "X-Linked-ETag": f'"{tag}"', "X-Linked-Size": len(body)}
            if state.xet_status:
                link |= {"X-Xet-Hash": tag, "X-Xet-Refresh-Route": f"{hub}/xet-token"}
            self.answer(302, headers | link)

    refuse_other_hosts(monkeypatch)
    monkeypatch.setattr(constants, "HF_HUB_CACHE", str(cache))
    monkeypatch.setattr(constants, "HF_HUB_DISABLE_XET", False)
    for_xet = {"CACHE": cache / "xet", "CLIENT_RETRY_MAX_ATTEMPTS": 1, "CLIENT_RETRY_BASE_DELAY": "10ms"}
    for name, value in (for_xet | {"TELEMETRY_ENABLED": 0}).items():
        monkeypatch.setenv(f"HF_XET_{name}", str(value))
    with listening(Storage) as storage, listening(Hub) as hub:
        for name, remote in catalog.ARCHIVES.items():
            monkeypatch.setitem(catalog.ARCHIVES, name, replace(remote, url=f"{storage}/{remote.path}", sha256=None))
        monkeypatch.setenv("HF_ENDPOINT", hub)
        yield state
