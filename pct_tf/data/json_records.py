"""JSON Lines, read a line at a time, and any other JSON, read whole."""

import itertools
import json
import re
from collections import Counter
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

from pct_tf.data import options as limits
from pct_tf.data.column_names import is_header
from pct_tf.data.columns import grid_from_rows
from pct_tf.data.grid import Grid, Unreadable
from pct_tf.data.options import ReadOptions
from pct_tf.data.text_files import Text
from pct_tf.errors import InputError

Records = Callable[[], Iterable[tuple[int, Any]]]

# What may stand between two records: spaces, commas, the marks of joined files, and lines of comment.
_GAP = re.compile(r"(?:[\s,\ufeff]+|(?:#|//)[^\r\n]*)*+")
_JSON_START = re.compile(_GAP.pattern + r'(\{\s*["}]|\[\s*([{\["]|\]\s*$))')
_RECORD_LINE = re.compile(r'^\{\s*"[^"\t\n]+"\s*:[^\t\n]*\},?\s*$', re.MULTILINE)
_START_CHARACTERS, _FIRST_RECORDS = 2**16, 10
# In front of the name of each question that a Label Studio project asks.
_QUESTION = "annotations."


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
            try:
                values = list(_values(line, name, number))
            except InputError as error:
                values = [Unreadable([line.rstrip("\r\n")], str(error).partition(f"line {number}: ")[2].rstrip("."))]
            yield from ((number, value) for value in values)

    head = list(itertools.islice(by_line(), _FIRST_RECORDS))
    whole_lines = {number for number, value in head if isinstance(value, dict | list) and type(value) is not Unreadable}
    if len(whole_lines) > 1 and head[0][0] in whole_lines:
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
        if type(record) is Unreadable:
            continue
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
            name,
            lambda: ((place, each if type(each) is Unreadable else flattened(each)) for place, each in records()),
            form,
            unit,
            options,
        )

    def cells(record: Any) -> Any:
        if type(record) is Unreadable:
            return Unreadable([*record, *[None] * (len(columns) - 1)], record.problem)
        return tuple(map(record.get, columns))

    names = [str(key) for key in columns]
    if len(questions := [each for each in names if each.startswith(_QUESTION)]) == 1 and "label" not in names:
        names[names.index(questions[0])] = "label"
    return Grid(name, names, ((place, cells(record)) for place, record in records()), form, unit)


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


def records_of(document: Any, name: str, options: ReadOptions) -> list[Any]:
    """Find the records of a file that is one JSON value: a list, an object around one, or a layout of pandas."""
    if not isinstance(document, dict):
        return document if isinstance(document, list) else [document]
    values = list(document.values())

    def is_pair(record: Any) -> bool:
        return isinstance(record, dict) and is_header(list(flattened(record)), options)

    if is_header(list(document), options):
        if all(isinstance(column, dict) and column.keys() == values[0].keys() for column in values):
            return [{key: column[row] for key, column in document.items()} for row in values[0]]
        if all(isinstance(column, list) and len(column) == len(values[0]) for column in values):
            return [dict(zip(document, row, strict=True)) for row in zip(*values, strict=True)]
        return [document]
    if values and all(map(is_pair, values)):
        return values
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    if {"columns", "data"} <= lists.keys():
        return [lists["columns"], *lists["data"]]
    found = [key for key, items in lists.items() if len(document) == 1 or any(map(is_pair, items[:1]))]
    if len(found) > 1:
        raise InputError(f"{name} holds several lists of pairs: {', '.join(found)}. Save each as a file of its own.")
    return lists[found[0]] if found else [document]


def flattened(record: Mapping[str, Any]) -> dict[str, Any]:
    """Name nested fields by their path, such as `data.premise`. Annotators' votes become their majority's label."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        if isinstance(value, dict):
            flat |= {f"{key}.{name}": each for name, each in flattened(value).items()}
        elif (votes := _objects(value)) and all({"value", "user_id"} <= vote.keys() for vote in votes):  # Argilla's
            counted = (vote for vote in votes if vote.get("status", "submitted") == "submitted")
            flat[key] = _majority({str(vote["user_id"]): vote["value"] for vote in counted})
        else:
            flat[key] = value
    by_question: dict[str, dict[str, Any]] = {}
    for number, annotation in enumerate(_objects(record.get("annotations"))):  # Label Studio's
        for result in [] if annotation.get("was_cancelled") else _objects(annotation.get("result")):
            if choices := [value["choices"] for value in _objects([result.get("value")]) if value.get("choices")]:
                voter = str(annotation.get("completed_by", -number))
                by_question.setdefault(str(result.get("from_name", "label")), {})[voter] = choices[0]
    return flat | {f"{_QUESTION}{name}": _majority(votes) for name, votes in by_question.items()}


def _majority(votes: dict[str, Any]) -> Any:
    """Give the value that most voters chose, or None for a tie."""
    counts = Counter(map(repr, votes.values())).most_common(2)
    if not counts or (len(counts) == 2 and counts[0][1] == counts[1][1]):
        return None
    return next(value for value in votes.values() if repr(value) == counts[0][0])


def _objects(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
