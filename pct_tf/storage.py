"""Writing files so that a reader never sees half of one, and reading versioned JSON."""

import errno
import fcntl
import json
import os
import shutil
import signal
import threading
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Any

from pct_tf.errors import DamagedFile, InputError

PARTIAL_PREFIX = ".partial-"
# safetensors, tokenizers and TensorFlow each raise an error of their own, which holds the system's words.
_NO_ROOM = [os.strerror(code) for code in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)]


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path beside `path`, with the same extension, and rename it into place if the block succeeds."""
    with _partial(path, is_folder=False) as partial:
        yield partial
        _flush(partial)
        partial.replace(path)


@contextmanager
def creating_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder, which becomes `path` if the block succeeds. Nobody ever sees half of it."""
    with _partial(path.resolve(), is_folder=True) as partial:
        yield partial
        for file in filter(Path.is_file, partial.rglob("*")):
            _flush(file)
        try:
            # A rename fails on a folder that holds anything, so even two writers at once overwrite nothing.
            partial.rename(path.resolve())
        except OSError as error:
            raise InputError(f"cannot create {path}: {error.strerror}. Try again, or choose a new folder.") from error


@contextmanager
def adding_files(folder: Path, first: str) -> Iterator[Path]:
    """Yield a hidden folder, whose files move into `folder` if the block succeeds. A failure leaves that as it was."""
    folder.mkdir(parents=True, exist_ok=True)
    with _partial(folder / "files", is_folder=True) as partial:
        yield partial
        for file in sorted(partial.iterdir(), key=lambda file: file.name != first):
            _flush(file)
            file.replace(folder / file.name)


@contextmanager
def _partial(path: Path, is_folder: bool) -> Iterator[Path]:
    """Yield a new hidden file or folder beside `path`, and remove it afterwards unless it was renamed."""
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex[:12]}-{path.name}")
    _remove_abandoned(path.parent)
    with _unwinding_on_sigterm():
        try:
            partial.mkdir(parents=True) if is_folder else partial.touch()
            with held(partial):
                yield partial
        except Exception as error:
            if not isinstance(error, InputError) and (cause := next((c for c in _NO_ROOM if c in str(error)), None)):
                raise InputError(f"cannot write {path}: {cause}. Free some space, and try again.") from error
            if isinstance(error, OSError) and str(error.filename) == str(partial):
                raise InputError(f"cannot write {path}: {error.strerror}.") from error
            raise
        finally:
            _remove(partial)


@contextmanager
def held(path: Path) -> Iterator[bool | None]:
    """Try to lock a file or folder for the block. Yield whether that worked, or None if there are no locks."""
    descriptor = os.open(path, os.O_RDONLY)
    try:
        locked: bool | None = True
        try:
            fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
        except OSError as error:
            locked = False if isinstance(error, BlockingIOError) else None
        yield locked
    finally:
        os.close(descriptor)


def _remove_abandoned(folder: Path) -> None:
    """Remove what a killed writer left. An empty one may belong to a writer that is about to lock it."""
    for path in folder.glob(f"{PARTIAL_PREFIX}*"):
        with suppress(OSError):
            if any(path.iterdir()) if path.is_dir() else path.stat().st_size:
                with held(path) as abandoned:
                    if abandoned:
                        _remove(path)


def _remove(path: Path) -> None:
    remove_folder(path) if path.is_dir() else path.unlink(missing_ok=True)


class _Terminated(BaseException):
    """SIGTERM came."""


@contextmanager
def _unwinding_on_sigterm() -> Iterator[None]:
    """Let `finally` clauses run before a SIGTERM ends the process, unless the program handles that signal itself."""
    if threading.current_thread() is not threading.main_thread() or signal.getsignal(signal.SIGTERM) != signal.SIG_DFL:
        yield
        return
    received = []

    def unwind(number: int, frame: object) -> None:
        received.append(number)
        raise _Terminated

    signal.signal(signal.SIGTERM, unwind)
    try:
        yield
    finally:
        signal.signal(signal.SIGTERM, signal.SIG_DFL)
        if received:
            signal.raise_signal(signal.SIGTERM)


def remove_folder(path: Path) -> None:
    """Remove one of our own folders, if it is there. It is renamed first, so no reader sees half of it."""
    if path.is_symlink():  # what it points to is not ours
        path.unlink()
    if not path.is_dir():
        return
    if not path.name.startswith(PARTIAL_PREFIX):
        path = path.rename(path.with_name(f"{PARTIAL_PREFIX}old-{os.getpid()}-{path.name}"))
    # Google Drive moves a deleted file to its bin, where it still counts against the quota: empty it first.
    for file in path.rglob("*.safetensors"):
        if not file.is_symlink() and file.stat().st_nlink == 1:
            os.truncate(file, 0)
    shutil.rmtree(path)


def _flush(path: Path) -> None:
    """Put a file on the disk, so that a power cut after a rename does not leave it empty."""
    with path.open("rb+") as file:
        os.fsync(file.fileno())


def write_bytes(path: Path, content: bytes) -> None:
    with replacing(path) as partial:
        partial.write_bytes(content)


def write_text(path: Path, text: str) -> None:
    write_bytes(path, text.encode())


def write_json(path: Path, value: Any) -> None:
    write_text(path, json.dumps(value, indent=2, ensure_ascii=False) + "\n")


def check_format_version(found: object, supported: int, source: object) -> None:
    if not isinstance(found, int) or isinstance(found, bool) or found < 1:
        raise InputError(f"{source}: expected a format_version of 1 or more, found {found!r}.")
    if found > supported:
        raise InputError(f"{source} has format version {found}, and this pct-tf reads up to {supported}. Upgrade it.")


def read_versioned_json(path: Path, supported: int, if_damaged: str = "") -> dict[str, Any]:
    """Read a JSON object whose `format_version` is at most `supported`. `if_damaged` is the way out, for the error."""
    try:
        value = json.loads(path.read_bytes())
    except OSError as error:
        kind = DamagedFile if isinstance(error, FileNotFoundError) else InputError
        raise kind(f"cannot read {path}: {error.strerror}. {if_damaged}".strip()) from error
    except ValueError as error:
        raise DamagedFile(f"{path} is empty, cut short or not valid JSON ({error}). {if_damaged}".strip()) from error
    check_format_version(value.get("format_version") if isinstance(value, dict) else None, supported, path)
    return value
