import os
import socket
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from types import SimpleNamespace
from urllib.parse import unquote

import pandas as pd
import pytest

from pct_tf.tasks import load_task


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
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


@pytest.fixture(scope="session")
def xnli():
    return load_task("xnli")


@pytest.fixture(scope="session")
def pawsx():
    return load_task("pawsx")


@pytest.fixture
def write(tmp_path):
    def write(content, name="pairs.csv"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def write_hub(tmp_path):
    """Write one language of a split in the hub's layout. As in XNLI, rows come in threes that share a premise."""

    def write_hub(language, split="test", rows=30, folder="xnli", change=lambda frame: frame):
        frame = pd.DataFrame(
            {
                "premise": [f"{language} premise {row // 3}" for row in range(rows)],
                "hypothesis": [f"{language} hypothesis {row}" for row in range(rows)],
                "label": [(row + 1) % (3 if folder == "xnli" else 2) for row in range(rows)],
            }
        )
        path = tmp_path / folder / language / f"{split}-00000-of-00001.parquet"
        path.parent.mkdir(parents=True, exist_ok=True)
        change(frame).to_parquet(path, index=False)
        return path

    return write_hub


@pytest.fixture
def server(monkeypatch):
    """A mirror on loopback. Each entry of `cuts` ends one answer after that many bytes."""
    state = SimpleNamespace(files={}, requests=[], cuts=[], ranges=True, headers={})

    class Handler(BaseHTTPRequestHandler):
        def do_GET(self):
            name, wanted = unquote(self.path[1:]), self.headers["Range"]
            state.requests.append((name, wanted))
            if name not in state.files:
                return self.send_error(404)
            body = state.files[name]
            start = int(wanted[6:-1]) if wanted and state.ranges else 0
            if start >= len(body):
                return self.send_error(416)
            self.send_response(206 if start else 200)
            headers = {"Content-Length": len(body) - start, **state.headers}
            if start:
                headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            for key, value in headers.items():
                self.send_header(key, str(value))
            self.end_headers()
            self.wfile.write(body[start:][: state.cuts.pop(0) if state.cuts else None])

        def log_message(self, *arguments):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as http:
        threading.Thread(target=http.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setenv("PCT_DATA_MIRROR", f"http://127.0.0.1:{http.server_port}")
        yield state
        http.shutdown()
