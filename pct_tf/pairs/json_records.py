"""JSON Lines and JSON arrays, both read one record at a time."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from pct_tf import text_files
from pct_tf.errors import InputError
from pct_tf.pairs.columns import grid_from_rows
from pct_tf.pairs.grid import Grid
from pct_tf.pairs.options import ReadOptions
from pct_tf.text_files import Text

Records = Callable[[], Iterable[tuple[int, Any]]]

# What may stand between two records: spaces, commas, the marks of joined files, and lines of comment.
_GAP = r"(?:[\s,\ufeff]+|(?:#|//)[^\r\n]*[\r\n])*+"
_BETWEEN = re.compile(_GAP)
_JSON_START = re.compile(_GAP + r'(\{\s*["}]|\[\s*([{\["]|\]\s*$))')
_RECORD_LINE = re.compile(r'^\{\s*"[^"\t\n]+"\s*:[^\t\n]*\},?\s*$', re.MULTILINE)
# {"data": [{...}]} wraps the records, but {"tags": [{...}], "premise": ...} is one.
_ARRAY_START = re.compile(_GAP + r'(\{\s*"[^"]*"\s*:\s*)?\[\s*(?=[{\[\]])')
_READ_CHARACTERS = 2**16


class _Number(float):
    """A JSON number that remembers how it was written, so that 1.10 in a text column stays 1.10."""

    written: str

    def __new__(cls, written: str) -> "_Number":
        number = super().__new__(cls, written)
        number.written = written
        return number

    def __str__(self) -> str:
        return self.written


def _record(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    record = dict(pairs)
    if len(record) < len(pairs):
        raise ValueError(f"it has the key {Counter(key for key, _ in pairs).most_common(1)[0][0]!r} twice")
    return record


_DECODER = json.JSONDecoder(object_pairs_hook=_record, parse_float=_Number, strict=False)


def looks_like_json(text: Text) -> bool:
    start = _start(text)
    return bool(_JSON_START.match(start) or _RECORD_LINE.search(start))


def read_json(text: Text, options: ReadOptions) -> Grid:
    start = _start(text)
    array = _ARRAY_START.match(start)
    if array and array[1]:
        with suppress(ValueError, RecursionError):
            array = None if len(_DECODER.raw_decode(start, array.start(1))[0]) > 1 else array
    form = {"format": "JSON array" if array else "JSON Lines"}
    return grid_from_records(text.blob.name, lambda: _values(text, array), form, "line", options)


def grid_from_records(name: str, records: Records, form: dict[str, str], unit: str, options: ReadOptions) -> Grid:
    """Make a grid of dicts or lists. Records may differ in their keys, so a first pass gathers them all."""
    keys: dict[Any, None] = {}
    lists = None
    for place, record in records():
        if lists is None:
            lists = isinstance(record, list | tuple)
        if not isinstance(record, (list, tuple) if lists else (dict, Mapping)):
            example = '{"premise": "...", "hypothesis": "..."}'
            raise InputError(f"{name}, {unit} {place}: expected a record such as {example}, found {record!r:.40}.")
        if not lists:
            keys.update(dict.fromkeys(record))
        elif any(isinstance(cell, list | dict) for cell in record):
            raise InputError(f"{name}, {unit} {place}: a list holds another. Write one record for each pair.")
    if lists:
        return grid_from_rows(name, iter(records()), form, unit, options)
    columns = list(keys) if lists is not None else ["premise", "hypothesis"]
    rows = ((place, tuple(map(record.get, columns))) for place, record in records())
    return Grid(name, [str(key) for key in columns], rows, form, unit)


def _start(text: Text) -> str:
    with text.open() as file:
        return file.read(_READ_CHARACTERS)


def _values(text: Text, array: re.Match[str] | None) -> Iterator[tuple[int, Any]]:
    """Each top-level value, or each item of the array, with the line where it starts.

    `json.load` would hold a whole array in memory, so the decoder is given a window that moves through the file.
    """
    name, limit = text.blob.name, text_files.MAX_LINE_CHARACTERS
    with text.open() as file:
        line = 1 + (file.read(array.end()).count("\n") if array else 0)
        window, end = "", 0
        while True:
            start = _BETWEEN.match(window, end).end()  # type: ignore[union-attr]
            place = line + window.count("\n", end, start)
            try:
                value, stop = _DECODER.raw_decode(window, start)
            except json.JSONDecodeError as error:
                window, end = window[start:], 0
                line = place
                if len(window) <= limit and (more := file.read(max(_READ_CHARACTERS, len(window)))):
                    window += more
                    continue
                if "".join(window.split()) == ("" if not array else "]}" if array[1] else "]"):
                    return
                if array and window[:1] in "]":
                    cause = "more follows the list of pairs" if window else "the list is never closed"
                elif error.pos - start > limit or (len(window) > limit and error.msg.startswith("Unterminated")):
                    cause = f"a record is longer than the limit of {limit:,} characters"
                else:
                    cause = f"not valid JSON ({error.msg})"
                raise InputError(f"{name}, line {place}: {cause}. Write one whole record for each pair.") from error
            except (RecursionError, ValueError) as error:
                raise InputError(f"{name}, line {place}: cannot read this record ({error}).") from error
            yield place, value
            line, end = place + window.count("\n", start, stop), stop
