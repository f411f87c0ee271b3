"""The ways in which tools lay pairs out in JSON, each turned into flat records."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from pct_tf.errors import InputError
from pct_tf.pairs.columns import is_header
from pct_tf.pairs.options import ReadOptions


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
    """Name nested fields by their path, such as `data.premise`. A Label Studio task gains its annotators' `label`."""
    flat: dict[str, Any] = {}
    for key, value in record.items():
        inner = flattened(value) if isinstance(value, dict) else {}
        flat |= {f"{key}.{name}": each for name, each in inner.items()} if isinstance(value, dict) else {key: value}
    if votes := Counter(filter(None, map(_choices, _objects(record.get("annotations"))))).most_common(2):
        is_tie = len(votes) == 2 and votes[0][1] == votes[1][1]
        flat["label"] = None if is_tie else list(votes[0][0])
    return flat


def _choices(annotation: dict[str, Any]) -> tuple[str, ...]:
    results = [] if annotation.get("was_cancelled") else _objects(annotation.get("result"))
    values = _objects([result.get("value") for result in results])
    return tuple(str(choice) for value in values for choice in value.get("choices") or ())


def _objects(items: Any) -> list[dict[str, Any]]:
    return [item for item in items if isinstance(item, dict)] if isinstance(items, list) else []
