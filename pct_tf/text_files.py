"""A user's file as lines of text, for pairs, word vectors and dictionaries alike. No file is held in memory."""

import codecs
import gzip
import io
import re
import shutil
import sys
import tempfile
import weakref
import zipfile
import zlib
from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import IO, Any

import chardet

from pct_tf.errors import InputError, option
from pct_tf.progress import notice

MAX_LINE_CHARACTERS = 16_000_000
# What the rule "surrogateescape" makes of a byte that it cannot decode.
UNDECODED_BYTE = re.compile("[\udc80-\udcff]")
_SAMPLE_BYTES = 2**16
# What spreadsheets and editors save. Given every encoding that it knows, chardet takes a lone € for Hebrew of DOS.
_ENCODINGS = [
    *("utf-8", "utf-8-sig", "utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *(f"cp{page}" for page in (850, 874, 932, 949, *range(1250, 1259))),
    *("mac-roman", "koi8-r", "gb18030", "big5", "euc-jp"),
]


@dataclass(frozen=True)
class Blob:
    """Bytes that can be opened more than once: a file, or a member of an archive."""

    name: str
    open: Callable[[], AbstractContextManager[IO[bytes]]]
    compression: str | None = None

    def start(self, count: int) -> bytes:
        with self.open() as file:
            return file.read(count)


@dataclass(frozen=True)
class Text:
    """A blob and its encoding. `errors` is the codec's rule for bytes that it cannot decode."""

    blob: Blob
    encoding: str
    errors: str = "strict"

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        with self.blob.open() as file:
            try:
                yield io.TextIOWrapper(file, self.encoding, self.errors, newline="")
            except UnicodeError as error:
                raise InputError(
                    f"{self.blob.name}, line {self._first_bad_line()}: not valid {self.encoding}, so the file is "
                    "damaged, is in another encoding, or mixes two. Save it as UTF-8."
                ) from error

    def lines(self) -> Iterator[str]:
        """Each line with its end, which is LF, CRLF or CR."""
        with self.open() as file:
            for number, line in enumerate(iter(lambda: file.readline(MAX_LINE_CHARACTERS + 1), ""), 1):
                if len(line) > MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{self.blob.name}, line {number}: longer than the limit of {MAX_LINE_CHARACTERS:,} "
                        "characters. Write one entry a line."
                    )
                yield line.lstrip("\ufeff") if number == 1 else line

    def _first_bad_line(self) -> int:
        number = 0
        with self.blob.open() as file, suppress(UnicodeError):  # UTF-16 fails even so
            for number, line in enumerate(io.TextIOWrapper(file, self.encoding, "surrogateescape"), 1):
                if UNDECODED_BYTE.search(line):
                    return number
        return number + 1


def file_blob(path: Path) -> Blob:
    """A file, or `-` for standard input. A pipe can be read only once, so it is copied to a temporary file."""
    name = "standard input" if str(path) == "-" else str(path)
    try:
        with nullcontext(sys.stdin.buffer) if str(path) == "-" else path.open("rb") as file:
            if path.is_file() and str(path) != "-":
                return Blob(name, lambda: path.open("rb"))
            with tempfile.NamedTemporaryFile(prefix="pct-", delete=False) as copy:
                copied = Path(copy.name)
                blob = Blob(name, lambda: copied.open("rb"))
                weakref.finalize(blob, copied.unlink)
                shutil.copyfileobj(file, copy)
            return blob
    except OSError as error:
        raise InputError(f"cannot read {name}: {error.strerror}.") from error


def unpacked(blob: Blob, ending: str = "") -> Blob:
    """The content of a gzip file, or the one file of a zip archive whose name has that `ending`. Else `blob` itself."""
    kind = {b"\x1f\x8b\x08": "gzip", b"PK\x03": "zip"}.get(blob.start(3))

    def member(packed: IO[bytes]) -> IO[bytes]:
        archive = zipfile.ZipFile(packed)
        names = [name for name in archive.namelist() if not name.endswith("/") and not name.startswith("__MACOSX/")]
        names = [name for name in names if name.lower().endswith(ending)] or names
        if len(names) != 1:
            raise InputError(f"{blob.name} holds {len(names)} files, where one is expected. Unpack it and name one.")
        return archive.open(names[0])

    @contextmanager
    def opened() -> Iterator[Any]:
        try:
            with blob.open() as packed, gzip.open(packed) if kind == "gzip" else member(packed) as file:
                yield file
        # zipfile raises RuntimeError for a password, and for a method of packing that it lacks.
        except (gzip.BadGzipFile, zipfile.BadZipFile, EOFError, zlib.error, RuntimeError) as error:
            raise InputError(f"{blob.name} is a damaged or cut {kind} file ({error}). Get it again.") from error

    return Blob(blob.name, opened, kind) if kind else blob


def open_text(blob: Blob, encoding: str | None = None, errors: str = "strict") -> Text:
    """The blob as text: by its byte-order mark, else in `encoding`, else in the encoding that chardet finds."""
    sample = blob.start(_SAMPLE_BYTES) if encoding else _sample(blob)
    found = chardet.detect(sample, prefer_superset=True, include_encodings=_ENCODINGS)["encoding"]
    found = found and codecs.lookup(found).name.removesuffix("-sig")
    if encoding and not sample.startswith((codecs.BOM_UTF8, codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return Text(blob, encoding, errors)
    if not found:
        raise InputError(f"{blob.name} is not text. Save it as UTF-8.")
    if not found.startswith("utf"):
        # A code page would garble the part that is UTF-8, so such a file fails at its first other line.
        if _has_utf8_line(sample):
            return Text(blob, "utf-8", errors)
        words = " ".join(re.findall(r"\w*[^\x00-\x7f]\w*", sample.decode(found, "replace"))[:5])[:60]
        notice(
            f"{blob.name}: not UTF-8, so read as {found}, giving {words!r}. If that is wrong, save it as UTF-8, or "
            f"for a pair file pass {option('encoding')}."
        )
    return Text(blob, found, errors)


def _sample(blob: Blob) -> bytes:
    """The first lines that are not plain ASCII, wherever they are: chardet judges only the start of what it gets."""
    sample = b""
    with blob.open() as file:
        while len(sample) < _SAMPLE_BYTES and (block := file.read(_SAMPLE_BYTES)):
            if b"\0" in block:
                sample += block
            elif not block.isascii():
                sample += b"".join(line for line in block.splitlines(keepends=True) if not line.isascii())
    # Plain lines tell the language, where the others are few.
    start = blob.start(256)
    return start + b"\n" + sample if sample and start.isascii() and b"\0" not in start else sample


def _has_utf8_line(sample: bytes) -> bool:
    """Whether a line is UTF-8 beyond ASCII. One Chinese or Thai word in a code page can be so by chance."""
    lines = sample.decode("utf-8", "replace").splitlines()
    return any("\ufffd" not in line and re.search(r"[a-z][À-ž’]|[À-ž][a-z]|[^\x00-\x7f]{8}", line) for line in lines)
