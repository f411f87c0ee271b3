from types import SimpleNamespace
from urllib.parse import unquote

import pandas as pd
import pytest

from tests.loopback import Quiet, listening, refuse_other_hosts


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    refuse_other_hosts(monkeypatch)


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
    """A mirror on loopback. Each entry of `cuts` ends one answer after that many bytes, and each of `busy` is one."""
    state = SimpleNamespace(files={}, requests=[], cuts=[], busy=[], ranges=True, headers={})

    class Handler(Quiet):
        def do_GET(self):
            name, wanted = unquote(self.path[1:]), self.headers["Range"]
            state.requests.append((name, wanted))
            assert "Authorization" not in self.headers
            if state.busy:
                return self.answer(state.busy.pop(0), {"Retry-After": 0})
            if name not in state.files:
                return self.answer(404)
            body = state.files[name]
            start = int(wanted[6:-1]) if wanted and state.ranges else 0
            if start >= len(body):
                return self.answer(416)
            headers = {"Content-Length": len(body) - start, **state.headers}
            if start:
                headers["Content-Range"] = f"bytes {start}-{len(body) - 1}/{len(body)}"
            self.answer(206 if start else 200, headers, body[start:][: state.cuts.pop(0) if state.cuts else None])

    with listening(Handler) as address:
        monkeypatch.setenv("PCT_DATA_MIRROR", address)
        yield state
