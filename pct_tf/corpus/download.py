"""One file from the network: resumed after an interruption, checked, and only then given its name."""

import hashlib
import os
import re
from pathlib import Path

import requests
from filelock import FileLock

from pct_tf.corpus.catalog import Remote
from pct_tf.errors import InputError
from pct_tf.pairs import options as limits
from pct_tf.progress import progress_bar

# The address of a server that holds a copy of a data folder. When it is set, no other is asked.
MIRROR_VARIABLE = "PCT_DATA_MIRROR"
_ATTEMPTS = 3
_TIMEOUT_SECONDS = (15, 60)


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def download(remote: Remote, data_dir: Path) -> Path:
    """Fetch `remote` into the data folder, unless it is there."""
    path = data_dir / remote.path
    if path.exists():
        return path
    mirror = os.environ.get(MIRROR_VARIABLE)
    url = f"{mirror.rstrip('/')}/{remote.path}" if mirror else remote.url
    partial = path.with_name(f".{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The workers of one training job may share a data folder.
        with FileLock(path.with_name(f".{path.name}.lock")):
            if not path.exists():
                _complete(url, partial, remote.sha256)
                partial.replace(path)
    except requests.RequestException as error:
        status = error.response.status_code if error.response is not None else None
        cause = f"the server answered {status}" if status else "the connection failed"
        again = "Run the command again to resume" if partial.exists() else "Check the network and try again"
        raise InputError(f"cannot download {url}: {cause}. {again}, or put the file at {path} yourself.") from error
    except OSError as error:
        raise InputError(f"cannot write {path}: {error.strerror}. Choose another --data-dir.") from error
    return path


def _complete(url: str, partial: Path, sha256: str | None) -> None:
    failures = 0
    while True:
        before = _size(partial)
        try:
            stated = _transfer(url, partial)
        except (requests.ConnectionError, requests.Timeout, requests.exceptions.ChunkedEncodingError):
            failures += 1
            if failures >= _ATTEMPTS:
                raise
            continue
        expected, found = sha256 or stated, file_hash(partial)
        if expected in (None, found):
            return
        partial.unlink()
        # What an earlier attempt left may be at fault, so only a download in one piece is final.
        if not before:
            raise InputError(
                f"{url} has the SHA-256 {found}, where {expected} is expected, so it was not kept. "
                "Try again; if it stays so, the server or a proxy gives another file."
            )


def _size(path: Path) -> int:
    return path.stat().st_size if path.exists() else 0


def _transfer(url: str, partial: Path) -> str | None:
    """Add the rest of the file to `partial`. Returns the SHA-256 that the server states, if any."""
    have = _size(partial)
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}
    with requests.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS) as response:
        resumed = response.status_code == 206 and response.headers.get("Content-Range", "").startswith(f"bytes {have}-")
        if have and not resumed and response.status_code in (206, 416):
            partial.unlink()
            return _transfer(url, partial)
        response.raise_for_status()
        if response.headers.get("Content-Type", "").startswith("text/html"):
            raise InputError(f"{url} gave a web page, not data. A proxy or a sign-in page may be in the way.")
        have = have if resumed else 0
        length = response.headers.get("Content-Length", "")
        total = have + int(length) if length.isdecimal() else None
        name = url.rsplit("/", 1)[-1]
        with (
            partial.open("ab" if resumed else "wb") as file,
            progress_bar(name, total=total, initial=have, unit="B", unit_scale=True) as bar,
        ):
            for block in response.iter_content(2**16):
                bar.update(file.write(block))
                if file.tell() > limits.MAX_UNPACKED_BYTES:
                    partial.unlink()
                    raise InputError(f"{url} is larger than the limit of {limits.MAX_UNPACKED_BYTES:,} bytes.")
        if total and _size(partial) < total:  # urllib3 1 does not check this
            raise requests.ConnectionError("the answer was cut short")
        # The hub gives the hash in its redirect to the file's storage.
        tags = (step.headers.get("X-Linked-ETag", "").strip('"') for step in (*response.history, response))
        return next((tag for tag in tags if re.fullmatch("[0-9a-f]{64}", tag)), None)
