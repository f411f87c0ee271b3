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
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be", "mac-roman", "cp874"),
    *(f"cp{page}" for page in range(1250, 1257)),
    *("cp932", "cp949", "gb18030", "big5", "euc-jp", "koi8-r"),
]
_LEAST_CONFIDENCE = 0.04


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

    def lines(self, limited: bool = True) -> Iterator[str]:
        """Each line with its end, which is LF, CRLF or CR."""
        with self.open() as file:
            size = MAX_LINE_CHARACTERS + 1 if limited else -1
            for number, line in enumerate(iter(lambda: file.readline(size), ""), 1):
                if len(line) == size:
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
    """The blob as text: by its byte-order mark, else in `encoding`, else in UTF-8, else in what chardet finds."""
    start = blob.start(4096)
    if start.startswith(codecs.BOM_UTF8):
        return Text(blob, "utf-8", errors)
    marked = start.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE, codecs.BOM_UTF32_BE))
    if encoding and not marked:
        return Text(blob, encoding, errors)
    # English in UTF-16 is valid UTF-8 too, but for its many zero bytes.
    if marked or start.count(0) > 2 + len(start) // 100:
        sample = start
    elif not (lines := _lines_beyond_ascii(blob)) or any(map(_is_utf8, lines)):
        # One such line is enough: a code page would garble it, so a file that mixes the two must fail.
        return Text(blob, "utf-8", errors)
    else:
        sample = b"".join([b"\n", *lines])  # or chardet would take a line that starts with ID3 for an MP3 file
    guess = chardet.detect(sample, compat_names=False, include_encodings=_ENCODINGS)
    if not (found := guess["encoding"]):
        raise InputError(f"{blob.name} is not text. Save it as UTF-8.")
    fix = f"Save it as UTF-8, or for a pair file pass {option('encoding')}"
    # chardet takes one word of another script, amid English, for cp1252.
    if guess["confidence"] < _LEAST_CONFIDENCE and re.search(rb"[\x80-\xff]{4}", sample):
        raise InputError(f"{blob.name} is not UTF-8, and has too little text to tell its encoding by. {fix}.")
    if not found.startswith("utf"):
        words = " ".join(re.findall(r"\w*[^\x00-\x7f]\w*", sample.decode(found, "replace"))[:5])[:60]
        notice(f"{blob.name}: not UTF-8, so read as {found}, giving {words!r}. {fix} if that is wrong.")
    return Text(blob, found, errors)


def _lines_beyond_ascii(blob: Blob) -> list[bytes]:
    """Find the first such lines, wherever they are: chardet judges only the start of what it gets."""
    lines: list[bytes] = []
    with blob.open() as file:
        while sum(map(len, lines)) < _SAMPLE_BYTES and (block := file.read(_SAMPLE_BYTES)):
            if not block.isascii():
                block += file.readline(_SAMPLE_BYTES)
                lines += [line for line in block.splitlines(keepends=True) if not line.isascii()]
    return lines


def _is_utf8(line: bytes) -> bool:
    with suppress(UnicodeError):
        return not codecs.utf_8_decode(line, "strict", False)[0].isascii()  # a long line may be cut in a character
    return False
