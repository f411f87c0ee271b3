"""One file from the network: resumed after an interruption, checked, and only then given its name."""

import hashlib
import os
import shutil
from pathlib import Path

import requests
from filelock import FileLock
from requests.adapters import HTTPAdapter

from pct_tf.data import options as limits
from pct_tf.data.catalog import Remote
from pct_tf.data.network import RETRIES, XetError, answered, hub_download, when_to_retry
from pct_tf.errors import InputError, Unavailable, option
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
    if mirror := os.environ.get(MIRROR_VARIABLE):
        remote = Remote(remote.path, f"{mirror.rstrip('/')}/{remote.path}", remote.sha256)
    partial = path.with_name(f".{path.name}.part")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        # The workers of one training job may share a data folder.
        with FileLock(path.with_name(f".{path.name}.lock")):
            if not path.exists():
                _fetch_checked(remote, partial)
                partial.replace(path)
    except OSError as error:  # the errors of requests and of the hub's library are of this kind too
        if error.errno:
            raise InputError(f"cannot write {path}: {error.strerror}. Choose another {option('data_dir')}.") from error
        raise Unavailable(
            f"cannot download {remote.url}: {_cause(error, partial)}, or put the file at {path} yourself."
        ) from error
    return path


def _cause(error: OSError, partial: Path) -> str:
    if isinstance(error, XetError):
        return str(error)
    if status := answered(error):
        return f"the server answered {status}. {when_to_retry(error)}"
    again = "Run the command again to resume" if partial.exists() else "Check the network and try again"
    return f"the connection failed. {again}"


def _fetch_checked(remote: Remote, partial: Path) -> None:
    copies, expected, left_over = [partial], remote.sha256, partial.exists()
    if remote.on_hub:
        cached = hub_download(*remote.on_hub, kind="dataset").resolve()
        shutil.copyfile(cached, partial)
        # The cache names a large file for the SHA-256 that the hub states.
        copies, expected = [partial, cached], cached.name if len(cached.name) == 64 else None
    else:
        for attempt in range(1, _ATTEMPTS + 1):
            try:
                _transfer(remote.url, partial)
                break
            except (requests.ConnectionError, requests.exceptions.ChunkedEncodingError):
                # urllib3 has already retried a request that got no answer, but it cannot resume a body.
                if attempt == _ATTEMPTS or not partial.exists():
                    raise
    if expected not in (None, found := file_hash(partial)):
        for copy in copies:
            copy.unlink()
        if left_over:  # what an earlier command left may be at fault
            return _fetch_checked(remote, partial)
        raise InputError(
            f"{remote.url} has the SHA-256 {found}, where {expected} is expected, so it was not kept. "
            "Try again; if it stays so, the server or a proxy gives another file."
        )


def _transfer(url: str, partial: Path) -> None:
    """Add the rest of the file to `partial`."""
    have = partial.stat().st_size if partial.exists() else 0
    headers = {"Accept-Encoding": "identity", **({"Range": f"bytes={have}-"} if have else {})}
    with requests.Session() as session:
        for scheme in ("http://", "https://"):
            session.mount(scheme, HTTPAdapter(max_retries=RETRIES))
        response = session.get(url, headers=headers, stream=True, timeout=_TIMEOUT_SECONDS)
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
        with (
            partial.open("ab" if resumed else "wb") as file,
            progress_bar(url.rsplit("/", 1)[-1], total=total, initial=have, unit="B", unit_scale=True) as bar,
        ):
            for block in response.iter_content(2**16):
                bar.update(file.write(block))
                if file.tell() > limits.MAX_UNPACKED_BYTES:
                    partial.unlink()
                    raise InputError(f"{url} is larger than the limit of {limits.MAX_UNPACKED_BYTES:,} bytes.")
