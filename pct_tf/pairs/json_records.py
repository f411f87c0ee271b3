"""JSON Lines and JSON arrays, both read one record at a time."""

import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from pct_tf.errors import InputError
from pct_tf.pairs import options as limits
from pct_tf.pairs.columns import grid_from_rows
from pct_tf.pairs.decoding import Text
from pct_tf.pairs.grid import Grid
from pct_tf.pairs.options import ReadOptions

Records = Callable[[], Iterable[tuple[int, Any]]]

_BETWEEN = re.compile(r"[\s,\ufeff]*")
_ARRAY_START = re.compile(r'[\s\ufeff]*(\{\s*"[^"]*"\s*:\s*)?\[\s*(?=[{\[\]])')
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
    return re.match(r'[\s\ufeff]*(\{\s*["}]|\[\s*([{\["]|\]\s*$))', _start(text)) is not None


def read_json(text: Text, options: ReadOptions) -> Grid:
    array = _ARRAY_START.match(_start(text))
    # {"tags": [{...}], "premise": ...} on a line is a record, and {"data": [{...}]} wraps the records.
    if array and array[1] and _is_record_line(_start(text)):
        array = None
    form = {"format": "JSON array" if array else "JSON Lines", **text.form}
    grid = grid_from_records(text.blob.name, lambda: _values(text, array), form, "line", options)
    grid.notes = list(text.notes)
    return grid


def grid_from_records(name: str, records: Records, form: dict[str, str], unit: str, options: ReadOptions) -> Grid:
    """Records may differ in their keys, so a first pass gathers them all."""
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


def _is_record_line(start: str) -> bool:
    try:
        return len(_DECODER.raw_decode(start.lstrip("\ufeff \t\r\n"))[0]) > 1
    except (ValueError, RecursionError):
        return False


def _values(text: Text, array: re.Match[str] | None) -> Iterator[tuple[int, Any]]:
    """Each top-level value, or each item of the array, with the line where it starts."""
    name = text.blob.name
    with text.open() as file:
        line = 1 + (file.read(array.end()).count("\n") if array else 0)
        buffer, position, ended = "", 0, False
        while True:
            start = _BETWEEN.match(buffer, position).end()  # type: ignore[union-attr]
            line += buffer.count("\n", position, start)
            position = start
            if array and buffer[position : position + 1] == "]":
                if (buffer[position + 1 :] + file.read(_READ_CHARACTERS)).strip() != ("}" if array[1] else ""):
                    raise InputError(f"{name}, line {line}: more follows the list of pairs. Keep the list alone.")
                return
            if ended and position == len(buffer):
                if array:
                    raise InputError(f"{name}, line {line}: the list is never closed, so the file may be cut short.")
                return
            try:
                value, end = _DECODER.raw_decode(buffer, position)
            except json.JSONDecodeError as error:
                # An error well before the end of the buffer is not for want of more text.
                if ended or (error.pos < len(buffer) - 16 and not error.msg.startswith("Unterminated")):
                    raise InputError(f"{name}, line {line}: not valid JSON ({error.msg}). Mend this record.") from error
                if len(buffer) - position > limits.MAX_LINE_CHARACTERS:
                    raise InputError(
                        f"{name}, line {line}: a record is longer than the limit of {limits.MAX_LINE_CHARACTERS:,} "
                        "characters. Write one record for each pair."
                    ) from error
                more = file.read(max(_READ_CHARACTERS, len(buffer) - position))
                buffer, position, ended = buffer[position:] + more, 0, not more
                continue
            except (RecursionError, ValueError) as error:
                raise InputError(f"{name}, line {line}: cannot read this record ({error}).") from error
            yield line, value
            line += buffer.count("\n", position, end)
            position = end
