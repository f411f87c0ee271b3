"""TensorFlow Serving's predict request and response in JSON, in row and column form. No TensorFlow."""

import base64
import functools
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Any

from pct_tf.data.column_names import is_of_answers, passage_of, role_matches
from pct_tf.data.options import ReadOptions
from pct_tf.deploy.signature_names import ANSWERS, INPUTS, PREMISE_LANGUAGE, SIGNATURE, Columns
from pct_tf.errors import InputError
from pct_tf.tasks.processing import CONTEXT_SEPARATOR, joined_contexts

_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", type(None): "null"}
_ROLES = (*INPUTS, PREMISE_LANGUAGE, "question", "id")
_MOST_FIELDS = 200


class TooLarge(InputError):
    """A request is over a limit."""


@dataclass(frozen=True)
class PredictRequest:
    columns: Columns
    in_rows: bool
    # Each row's own, if any has one. They are given back as they came.
    ids: list[Any] | None = None

    def response(self, outputs: Columns) -> dict[str, Any]:
        """In the form that the request had."""
        outputs = outputs if self.ids is None else {"id": self.ids, **outputs}
        if not self.in_rows:
            return {"outputs": outputs}
        return {"predictions": [dict(zip(outputs, row, strict=True)) for row in zip(*outputs.values(), strict=True)]}


def signature_def(tensor_names: Mapping[str, str], labels: int) -> dict[str, Any]:
    """As TensorFlow Serving prints it, with the fields that are empty."""

    def tensor(name: str, dtype: str = "DT_STRING", *sizes: int) -> dict[str, Any]:
        shape = {"dim": [{"size": str(size), "name": ""} for size in (-1, *sizes)], "unknown_rank": False}
        return {"dtype": dtype, "tensor_shape": shape, "name": tensor_names[name]}

    outputs: dict[str, tuple[Any, ...]] = {"label": (), "probabilities": ("DT_FLOAT", labels)}
    outputs |= {"cut": ("DT_BOOL",), "passages": ("DT_INT32", -1, 2)}
    outputs |= {"sentences": ("DT_INT32", -1, 2), "sentence_labels": ("DT_STRING", -1)}
    outputs |= {"sentence_probabilities": ("DT_FLOAT", -1, labels), "sentence_passages": ("DT_INT32", -1, -1, 2)}
    return {
        "inputs": {name: tensor(name) for name in INPUTS},
        "outputs": {name: tensor(name, *form) for name, form in outputs.items() if name in tensor_names},
        "method_name": "tensorflow/serving/predict",
        "defaults": {},
    }


def count_pairs(columns: Columns) -> int:
    return len(columns[INPUTS[0]])


def parse_request(body: bytes, trained_columns: Mapping[str, str], most_rows: int) -> PredictRequest:
    """A field is known by the names of a file's column, and any other is ignored."""
    content = _expect(_decode(body), dict, "the body")
    if content.get("signature_name", "") not in ("", SIGNATURE, ANSWERS):
        raise InputError(f"signature_name must be {SIGNATURE!r}, or be left out.")
    if (in_rows := "instances" in content) == ("inputs" in content):
        raise InputError("the body needs either 'instances', a list of pairs, or 'inputs', a list for each field.")
    roles = functools.cache(functools.partial(_roles, ReadOptions(trained_columns=trained_columns)))
    rows = _expect(content["instances"], list, "instances") if in_rows else _as_rows(content["inputs"], roles)
    if len(rows) > most_rows:
        raise TooLarge(f"the request has {len(rows):,} pairs, and the limit is {most_rows:,}. Split it.")
    columns: Columns = {role: [] for role in _ROLES}
    for index, row in enumerate(rows):
        place = f"instances[{index}]" if in_rows else "inputs"
        named = roles(tuple(name for name, value in _expect(row, dict, place).items() if value is not None) or ("",))
        named = named if {"premise", "hypothesis"} <= named.keys() else _with_both_texts(roles(tuple(row)), row, place)
        for role, values in columns.items():
            where = f"{place}.{named.get(role)}" + f"[{index}]" * (not in_rows)
            value = row[named[role]] if role in named else None
            values.append(_id(value, where) if role == "id" else _cell(value, role, where))
        if is_of_answers(named["premise"], named["hypothesis"]):
            columns["premise"][-1] = columns["premise"][-1].removesuffix(CONTEXT_SEPARATOR) + CONTEXT_SEPARATOR
    ids = columns.pop("id")
    return PredictRequest(columns, in_rows, ids if any(each is not None for each in ids) else None)


def _roles(options: ReadOptions, names: tuple[str, ...]) -> dict[str, str]:
    """Find the field of each role."""
    if len(names) > _MOST_FIELDS:
        raise InputError(f"a pair has {len(names):,} fields, and the limit is {_MOST_FIELDS}.")
    if "answer" in names and "question" in names and "passage" in names:  # which in a file may be BoolQ's label
        options = replace(options, hypothesis_column="answer")
    found: dict[str, str] = {}
    for role in _ROLES:
        own = [names[index] for index in role_matches(role, names, options) if names[index] not in found.values()]
        if len(own) > 1:
            raise InputError(f"{own[0][:40]!a} and {own[1][:40]!a} could each be the {role}. Send only one.")
        found |= {role: own[0]} if own else {}
    return found


def _with_both_texts(named: dict[str, str], fields: Mapping[str, Any], place: str) -> dict[str, str]:
    for role in INPUTS[:2]:
        if role not in named:
            seen = ", ".join(ascii(name[:40]) for name in list(fields)[:8]) or "none"
            raise InputError(f"{place} lacks the field {role!r}, or another name for it. Its fields: {seen}.")
    return named


def _as_rows(inputs: Any, roles: Callable[[tuple[str, ...]], dict[str, str]]) -> list[dict[str, Any]]:
    named = _with_both_texts(roles(tuple(_expect(inputs, dict, "inputs"))), inputs, "inputs")
    # TensorFlow Serving ignores a field that its model lacks, whatever that holds.
    names = [name for role, name in named.items() if role in INPUTS or isinstance(inputs[name], list)]
    columns = {name: _expect(inputs[name], list, f"inputs.{name}") for name in names}
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(values)}" for name, values in columns.items())
        raise InputError(f"the lists in inputs must have one length, and {lengths}.")
    return [dict(zip(columns, row, strict=True)) for row in zip(*columns.values(), strict=True)]


def _cell(value: Any, role: str, place: str) -> str:
    """As in a file, null is empty, a number is its text, and a premise may be a list of passages."""
    if role == "premise" and isinstance(value, list):
        try:
            passages = [each if _is_bytes(each) else passage_of(each) for each in value]
        except TypeError as error:
            raise InputError(f"{place} holds {error}.".encode(errors="backslashreplace").decode()) from None
        return joined_contexts([_cell(each, "passage", f"{place}[{n}]") for n, each in enumerate(passages)])
    if value is None or (role == "question" and not isinstance(value, str) and not _is_bytes(value)):
        return ""
    return str(value) if type(value) in (int, float) else _text(value, place)


def _id(value: Any, place: str) -> Any:
    return value if value is None or type(value) is int else _cell(value, "id", place)


def _is_bytes(value: Any) -> bool:
    return isinstance(value, dict) and value.keys() == {"b64"}


def _decode(body: bytes) -> Any:
    try:
        return json.loads(body.decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise InputError(f"the body is not valid UTF-8 at byte {error.start}. Encode it as UTF-8.") from None
    except RecursionError:
        raise InputError("the body is nested too deeply. A request has three levels.") from None
    except ValueError as error:
        raise InputError(f"the body is not valid JSON: {error}.") from None


def _expect(value: Any, kind: type, place: str) -> Any:
    if not isinstance(value, kind):
        raise InputError(f"{place} must be {_KINDS[kind]}, and is {_KINDS.get(type(value), 'a number')}.")
    return value


def _text(value: Any, place: str) -> str:
    """A JSON string, or TensorFlow Serving's form for bytes: {"b64": "..."}."""
    if _is_bytes(value):
        encoded = "".join(_expect(value["b64"], str, f"{place}.b64").split())
        try:
            return base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True).decode()
        except ValueError:
            raise InputError(f"{place}.b64 is not base64 of UTF-8 text.") from None
    try:
        _expect(value, str, place).encode()
    except UnicodeEncodeError:
        raise InputError(f"{place} is not valid Unicode: it holds half of a surrogate pair.") from None
    return value
