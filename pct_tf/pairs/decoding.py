"""Bytes to lines of text: gzip, encodings, line ends, and the limits on size."""

import codecs
import gzip
import io
import re
import unicodedata
import zlib
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import IO, cast

from pct_tf.errors import InputError
from pct_tf.pairs import options as limits
from pct_tf.pairs.grid import Blob
from pct_tf.pairs.legacy_encodings import guess_encoding

_BLOCK_BYTES = 2**20
# UTF-32's little-endian mark starts with UTF-16's, so it comes first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32",
    codecs.BOM_UTF32_BE: "utf-32",
    codecs.BOM_UTF16_LE: "utf-16",
    codecs.BOM_UTF16_BE: "utf-16",
    codecs.BOM_UTF8: "utf-8",
}


@dataclass(frozen=True)
class Text:
    """A blob that is known to decode from its first byte to its last."""

    blob: Blob
    encoding: str
    form: dict[str, str]
    notes: list[str]

    @contextmanager
    def open(self) -> Iterator[IO[str]]:
        with self.blob.open() as file:
            yield io.TextIOWrapper(file, self.encoding, newline="")

    def lines(self) -> Iterator[str]:
        """Each line with its end, which is LF, CRLF or CR."""
        limit = limits.MAX_LINE_CHARACTERS
        with self.open() as file:
            for number, line in enumerate(iter(lambda: file.readline(limit + 1), ""), 1):
                if len(line) > limit:
                    raise InputError(
                        f"{self.blob.name}, line {number}: longer than the limit of {limit:,} characters. "
                        "Write one pair a line."
                    )
                yield line.lstrip("\ufeff") if number == 1 else line


def open_text(blob: Blob, encoding: str | None) -> Text:
    form = {}
    if first_bytes(blob, 2) == b"\x1f\x8b":
        blob, form = _unzipped(blob), {"compression": "gzip"}
    start = first_bytes(blob, 4096)
    marked = next((name for mark, name in _MARKS.items() if start.startswith(mark)), None)
    chosen, notes = marked or encoding or _wide_encoding(start) or "utf-8", []
    if not chosen.startswith(("utf-16", "utf-32")) and start.count(0) > max(2, len(start) // 500):
        raise InputError(f"{blob.name} is not text. Save it as CSV, TSV, JSON Lines, Parquet or xlsx.")
    line = _undecodable_line(blob, chosen)
    if line and not marked and not encoding and chosen == "utf-8":
        sample = _foreign_lines(blob)
        if not _partly_utf8(sample):
            chosen, note = guess_encoding(sample, f"{blob.name}, line {line}")
            notes, line = [note], _undecodable_line(blob, chosen)
    if line:
        raise InputError(
            f"{blob.name}, line {line}: not valid {chosen}, so the file is damaged or in another encoding, or mixes "
            "two. Save it as UTF-8, or name the encoding with --encoding."
        )
    return Text(blob, chosen, {**form, "encoding": chosen}, notes)


def first_bytes(blob: Blob, count: int) -> bytes:
    with blob.open() as file:
        return file.read(count)


def _unzipped(blob: Blob) -> Blob:
    @contextmanager
    def opened() -> Iterator[IO[bytes]]:
        try:
            with blob.open() as packed, gzip.GzipFile(fileobj=packed) as file:
                yield cast(IO[bytes], file)
        except (gzip.BadGzipFile, EOFError, zlib.error) as error:
            raise InputError(f"{blob.name} is a damaged or cut gzip file ({error}). Get it again.") from error

    return Blob(blob.name, opened)


def _blocks(blob: Blob) -> Iterator[bytes]:
    total = unbroken = 0
    with blob.open() as file:
        is_array = None
        while block := file.read(_BLOCK_BYTES):
            if is_array is None:
                is_array = block.lstrip(b"\xef\xbb\xbf\xff\xfe\0 \t").startswith((b"[", b"{"))
            total += len(block)
            unbroken = 0 if is_array or b"\n" in block or b"\r" in block else unbroken + len(block)
            if unbroken > 4 * limits.MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{blob.name} has a line longer than the limit of {limits.MAX_LINE_CHARACTERS:,} characters. "
                    "Write one pair a line."
                )
            if total > limits.MAX_UNPACKED_BYTES and isinstance(file, gzip.GzipFile):
                raise InputError(
                    f"{blob.name} unpacks to more than the limit of {limits.MAX_UNPACKED_BYTES:,} bytes. "
                    "If that is its true size, unpack it first."
                )
            yield block


def _wide_encoding(start: bytes) -> str | None:
    """UTF-16 with no mark shows in the zero bytes of its separators and line ends."""
    even, odd = start[0::2].count(0), start[1::2].count(0)
    if max(even, odd) < max(3, len(start) // 100) or min(even, odd) > max(even, odd) / 3:
        return None
    return "utf-16-le" if odd > even else "utf-16-be"


def _undecodable_line(blob: Blob, encoding: str) -> int | None:
    decoder, line = codecs.getincrementaldecoder(encoding)(), 1
    try:
        for block in _blocks(blob):
            line += decoder.decode(block).count("\n")
        decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        return line + error.object[: error.start].decode(encoding, "replace").count("\n")
    except UnicodeError:
        return line
    return None


def _foreign_lines(blob: Blob) -> bytes:
    """The first 64 kB or so of the lines that are not ASCII."""
    found, rest = bytearray(), b""
    for block in _blocks(blob):
        *lines, rest = re.split(rb"[\r\n]", rest + block)
        for line in lines:
            if not line.isascii():
                found += line + b"\n"
            if len(found) > 2**16:
                return bytes(found)
    return bytes(found + rest)


def _partly_utf8(sample: bytes) -> bool:
    """Whether some of the text is UTF-8, so that any one legacy encoding would garble it."""
    text = sample.decode("utf-8", "replace")
    good = sum(not char.isascii() and unicodedata.category(char)[0] in "LP" for char in text)
    whole_line = any(not line.isascii() and "\ufffd" not in line for line in text.split("\n"))
    return good > text.count("\ufffd") or (whole_line and 2 * sum(byte > 127 for byte in sample) < len(sample))
