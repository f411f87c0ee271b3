"""Where a data set's files are in a data folder. Archives are read in place, so no member is ever written out."""

import re
import tarfile
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path, PurePosixPath
from typing import IO

from pct_tf.data import catalog
from pct_tf.data import options as limits
from pct_tf.data.catalog import Remote
from pct_tf.data.text_files import Blob, file_blob
from pct_tf.errors import InputError


@dataclass(frozen=True)
class Official:
    """Where to look for one official file: its archive, its names there (one a format), and a folder for a copy."""

    archive: str
    members: tuple[str, ...]
    folder: str


def benchmark_file(benchmark: str, language: str, split: str) -> Official:
    if benchmark == "pawsx":
        name = f"{split}_2k" if split != "train" else "train" if language == "en" else "translated_train"
        return Official(catalog.PAWSX.path, (f"x-final/{language}/{name}.tsv",), "paws-x")
    if split == "train":
        return Official(catalog.XNLI_MT.path, (f"XNLI-MT-1.0/multinli/multinli.train.{language}.tsv",), "xnli")
    return Official(catalog.XNLI.path, (f"XNLI-1.0/xnli.{split}.tsv", f"XNLI-1.0/xnli.{split}.jsonl"), "xnli")


def translations_file(split: str) -> Official:
    members = tuple(f"XNLI-MT-1.0/xnli/xnli.{split}.en.{kind}" for kind in ("tsv", "jsonl"))
    return Official(catalog.XNLI_MT.path, members, "xnli-translated")


def corpus_file(name: str, split: str) -> Official:
    # MultiNLI's test labels are not public. Its mismatched dev set serves instead, as is usual.
    part = {"dev": "dev_matched", "test": "dev_mismatched"}.get(split, split) if name == "multinli" else split
    members = tuple(f"{name}_1.0/{name}_1.0_{part}.{kind}" for kind in ("jsonl", "txt"))
    return Official(f"{name}_1.0.zip", members, name)


def hub_shards(data_dir: Path, benchmark: str, language: str, split: str) -> list[Blob]:
    folder = data_dir / catalog.HUB_FOLDERS[benchmark] / language
    paths = sorted(folder.glob(f"{catalog.HUB_SPLITS[split]}-*.parquet"))
    stated = re.search(r"-of-(\d+)", paths[0].name) if paths else None
    if stated and int(stated[1]) != len(paths):
        raise InputError(f"{folder} has {len(paths)} {split} files, where their names say {int(stated[1])}. Mend it.")
    return [file_blob(path) for path in paths]


def find(data_dir: Path, official: Official) -> Blob | None:
    """The file unpacked, with or without its top folder, or else inside its archive."""
    roots = (data_dir, data_dir / official.folder)
    for member in map(PurePosixPath, official.members):
        places = [root / member for root in roots]
        places += [data_dir / member.parts[0] / member, roots[1].joinpath(*member.parts[1:])]
        if len(member.parts) == 2 or not member.parts[0].startswith("x-final"):
            places += [root / member.name for root in roots]
        if path := next((place for place in places if place.is_file()), None):
            return file_blob(path)
    for archive in (root / official.archive for root in roots):
        if archive.is_file():
            return _archive_member(archive, official.members)
    return None


def benchmark_remote(benchmark: str, language: str, split: str) -> Remote:
    """XNLI's dev and test come from its small archive, which has pair ids. The rest is smaller on the hub."""
    return catalog.XNLI if benchmark == "xnli" and split != "train" else catalog.hub_file(benchmark, language, split)


@contextmanager
def _reading(archive: Path) -> Iterator[None]:
    try:
        yield
    except (zipfile.BadZipFile, tarfile.TarError, EOFError, zlib.error) as error:
        raise InputError(f"{archive} is damaged or cut short ({error!s:.60}). Delete it and fetch it again.") from error


def _check_size(archive: Path, size: int) -> None:
    if size > limits.MAX_UNPACKED_BYTES:
        raise InputError(
            f"{archive} unpacks to more than the limit of {limits.MAX_UNPACKED_BYTES:,} bytes, so it is not the "
            "official archive. Delete it and fetch it again."
        )


def _archive_member(archive: Path, members: tuple[str, ...]) -> Blob:
    with _reading(archive):
        blob = _zip_member(archive, members) if archive.suffix == ".zip" else _tar_member(archive, members)
    if blob is None:
        raise InputError(f"{archive} has no {members[0]}, so it is not the official archive. Replace it.")
    return blob


def _zip_member(archive: Path, members: tuple[str, ...]) -> Blob | None:
    with zipfile.ZipFile(archive) as packed:
        _check_size(archive, sum(member.file_size for member in packed.infolist()))
        name = next((member for member in members if member in packed.namelist()), None)
    if name is None:
        return None

    @contextmanager
    def opened() -> Iterator[IO[bytes]]:
        with _reading(archive), zipfile.ZipFile(archive) as packed, packed.open(name) as file:
            yield file

    return Blob(f"{archive}/{name}", opened)


def _tar_member(archive: Path, members: tuple[str, ...]) -> Blob | None:
    with tarfile.open(archive) as packed:
        for member in packed:
            _check_size(archive, member.offset_data + member.size)
            if member.isfile() and str(PurePosixPath(member.name)) in members:
                break
        else:
            return None

    @contextmanager
    def opened() -> Iterator[IO[bytes]]:
        with _reading(archive), tarfile.open(archive) as packed:
            file = packed.extractfile(member)
            assert file is not None  # it is a regular file
            yield file

    return Blob(f"{archive}/{PurePosixPath(member.name)}", opened)
