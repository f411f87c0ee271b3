"""JSON Lines, read a line at a time, and any other JSON, read whole."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import suppress
from typing import Any

from pct_tf.errors import InputError
from pct_tf.pairs import options as limits
from pct_tf.pairs.columns import grid_from_rows, is_header
from pct_tf.pairs.grid import Grid
from pct_tf.pairs.json_layouts import flattened, records_of
from pct_tf.pairs.options import ReadOptions
from pct_tf.text_files import Text

Records = Callable[[], Iterable[tuple[int, Any]]]

# What may stand between two records: spaces, commas, the marks of joined files, and lines of comment.
_GAP = re.compile(r"(?:[\s,\ufeff]+|(?:#|//)[^\r\n]*)*+")
_JSON_START = re.compile(_GAP.pattern + r'(\{\s*["}]|\[\s*([{\["]|\]\s*$))')
_RECORD_LINE = re.compile(r'^\{\s*"[^"\t\n]+"\s*:[^\t\n]*\},?\s*$', re.MULTILINE)
_START_CHARACTERS = 2**16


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
    with text.open() as file:
        start = file.read(_START_CHARACTERS)
    return bool(_JSON_START.match(start) or _RECORD_LINE.search(start))


def read_json(text: Text, options: ReadOptions) -> Grid:
    name = text.blob.name

    def by_line() -> Iterator[tuple[int, Any]]:
        for number, line in enumerate(text.lines(), 1):
            yield from ((number, value) for value in _values(line, name, number))

    first_lines = set()
    with suppress(InputError):
        first_lines = {number for number, _ in itertools.islice(by_line(), 2)}
    if len(first_lines) == 2:
        return grid_from_records(name, by_line, {"format": "JSON Lines"}, "line", options)
    with text.blob.open() as file:
        if file.seek(limits.MAX_JSON_BYTES) and file.read(1):
            raise InputError(
                f"{name} is not JSON Lines, and is larger than the limit of {limits.MAX_JSON_BYTES:,} bytes for other "
                "JSON. Write one whole record a line."
            )
    with text.open() as whole:
        values = list(_values(whole.read(), name, 1))
    records = records_of(values[0], name, options) if len(values) == 1 else values
    return grid_from_records(name, lambda: enumerate(records, 1), {"format": "JSON"}, "record", options)


def grid_from_records(name: str, records: Records, form: dict[str, str], unit: str, options: ReadOptions) -> Grid:
    """Make a grid of dicts or lists. Records may differ in their keys, so a first pass gathers them all."""
    keys: dict[Any, None] = {}
    lists, is_nested = None, False
    for place, record in records():
        if lists is None:
            lists = isinstance(record, list | tuple)
        if not isinstance(record, (list, tuple) if lists else (dict, Mapping)):
            example = '{"premise": "...", "hypothesis": "..."}'
            raise InputError(f"{name}, {unit} {place}: expected a record such as {example}, found {record!r:.40}.")
        if isinstance(record, dict | Mapping):
            keys.update(dict.fromkeys(record))
            is_nested = is_nested or dict in map(type, record.values())
        elif any(isinstance(cell, list | dict) for cell in record):
            raise InputError(f"{name}, {unit} {place}: a list holds another. Write one record for each pair.")
    if lists:
        return grid_from_rows(name, iter(records()), form, unit, options)
    columns = list(keys) if lists is not None else ["premise", "hypothesis"]
    if is_nested and not is_header(columns, options, every_role=True):
        return grid_from_records(
            name, lambda: ((place, flattened(each)) for place, each in records()), form, unit, options
        )
    rows = ((place, tuple(map(record.get, columns))) for place, record in records())
    return Grid(name, [str(key) for key in columns], rows, form, unit)


def _values(content: str, name: str, first_line: int) -> Iterator[Any]:
    """Decode each JSON value of a text that starts at this line."""
    end = 0
    while (start := _GAP.match(content, end).end()) < len(content):  # type: ignore[union-attr]
        try:
            value, end = _DECODER.raw_decode(content, start)
        except (RecursionError, ValueError) as error:
            line = first_line + content.rstrip().count("\n", 0, getattr(error, "pos", start))
            cause = getattr(error, "msg", error)
            raise InputError(
                f"{name}, line {line}: not valid JSON ({cause}). Write one whole record a line."
            ) from error
        yield value
