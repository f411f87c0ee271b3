"""Writing files so that a reader never sees half of one, and reading versioned JSON."""

import json
import os
import shutil
import uuid
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from pct_tf.errors import InputError

PARTIAL_PREFIX = ".partial-"


@contextmanager
def replacing(path: Path) -> Iterator[Path]:
    """Yield a path beside `path`, with the same extension, and rename it into place if the block succeeds."""
    partial = path.with_name(f"{PARTIAL_PREFIX}{os.getpid()}-{path.name}")
    try:
        yield partial
        _flush(partial)
        partial.replace(path)
    finally:
        partial.unlink(missing_ok=True)


@contextmanager
def creating_folder(path: Path) -> Iterator[Path]:
    """Yield a hidden folder, which becomes `path` if the block succeeds. Nobody ever sees half of it."""
    path = path.resolve()
    partial = path.with_name(f"{PARTIAL_PREFIX}{uuid.uuid4().hex}-{path.name}")
    partial.mkdir(parents=True)
    try:
        yield partial
        for file in filter(Path.is_file, partial.rglob("*")):
            _flush(file)
        try:
            # A rename fails on a folder that holds anything, so even two writers at once overwrite nothing.
            partial.rename(path)
        except OSError as error:
            raise InputError(f"cannot create {path}: {error.strerror}. Try again, or choose a new folder.") from error
    finally:
        remove_folder(partial)


def remove_folder(path: Path) -> None:
    """Remove one of our own folders, if it is there. It leaves its name first, so nobody finds half of it."""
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


def read_versioned_json(path: Path, supported: int) -> dict[str, Any]:
    """Read a JSON object whose `format_version` is at most `supported`."""
    try:
        value = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error
    except ValueError as error:
        raise InputError(f"{path} is not valid JSON: {error}.") from error
    check_format_version(value.get("format_version") if isinstance(value, dict) else None, supported, path)
    return value
