"""Streaming the lines of a text file that may be far larger than memory."""

import codecs
import gzip
import io
import re
import zlib
from collections.abc import Iterator
from pathlib import Path

from pct_tf.errors import InputError

GZIP_MAGIC = b"\x1f\x8b"
_UNDECODED_BYTE = re.compile("[\udc80-\udcff\x00]")


def numbered_lines(path: Path) -> Iterator[tuple[int, str]]:
    """Each line with its number from 1 and its line end, from UTF-8 or marked UTF-16, gzipped or not.

    Only CR and LF end a line. Bytes that are not UTF-8 come through as surrogates: see `is_decoded`.
    """
    number = 0
    try:
        with path.open("rb") as file:
            stream = gzip.GzipFile(fileobj=file) if file.peek(2).startswith(GZIP_MAGIC) else file
            wide = stream.peek(2).startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
            with io.TextIOWrapper(stream, "utf-16" if wide else "utf-8-sig", errors="surrogateescape") as text:
                for number, line in enumerate(text, 1):
                    yield number, line
    except (EOFError, zlib.error, gzip.BadGzipFile, UnicodeError) as error:
        raise InputError(
            f"{path} is cut off or damaged after line {number} ({error}). Download or copy it again."
        ) from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}.") from error


def is_decoded(text: str) -> bool:
    return not _UNDECODED_BYTE.search(text)


def text_lines(path: Path) -> Iterator[tuple[int, str]]:
    """As `numbered_lines`, but a line that is not text is refused."""
    for number, line in numbered_lines(path):
        if not is_decoded(line):
            raise InputError(
                f"{path}, line {number}: this is not UTF-8 text. Save the file as UTF-8, plain or gzipped."
            )
        yield number, line
