"""TensorFlow Serving's predict request and response in JSON, in row and column form. No TensorFlow."""

import base64
import json
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from pct_tf.deploy.signature_names import INPUTS, SIGNATURE, Columns
from pct_tf.errors import InputError

_KINDS = {dict: "an object", list: "a list", str: "a string", bool: "a boolean", type(None): "null"}


@dataclass(frozen=True)
class PredictRequest:
    columns: Columns
    in_rows: bool

    def response(self, outputs: Columns) -> dict[str, Any]:
        """In the form that the request had."""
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
    return {
        "inputs": {name: tensor(name) for name in INPUTS},
        "outputs": {name: tensor(name, *form) for name, form in outputs.items() if name in tensor_names},
        "method_name": "tensorflow/serving/predict",
        "defaults": {},
    }


def count_pairs(columns: Columns) -> int:
    return len(columns[INPUTS[0]])


def parse_request(body: bytes) -> PredictRequest:
    content = _expect(_decode(body), dict, "the body")
    if content.get("signature_name", "") not in ("", SIGNATURE):
        raise InputError(f"signature_name must be {SIGNATURE!r}, the model's only signature, or be left out.")
    if ("instances" in content) == ("inputs" in content):
        raise InputError("the body needs either 'instances', a list of pairs, or 'inputs', a list for each field.")
    columns: Columns = {name: [] for name in INPUTS}
    if "instances" in content:
        rows = _expect(content["instances"], list, "instances")
        for index, row in enumerate(rows):
            for name, value in _fields(row, f"instances[{index}]").items():
                columns[name].append(_text(value, f"instances[{index}].{name}"))
        return PredictRequest(columns, in_rows=True)
    # TensorFlow Serving ignores an unknown field here, though not in an instance.
    known = {name: values for name, values in _expect(content["inputs"], dict, "inputs").items() if name in INPUTS}
    for name, values in _fields(known, "inputs").items():
        for index, value in enumerate(_expect(values, list, f"inputs.{name}")):
            columns[name].append(_text(value, f"inputs.{name}[{index}]"))
    if len(set(map(len, columns.values()))) > 1:
        lengths = ", ".join(f"{name} has {len(values)}" for name, values in columns.items())
        raise InputError(f"the lists in inputs must have one length, and {lengths}.")
    return PredictRequest(columns, in_rows=False)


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


def _fields(value: Any, place: str) -> Mapping[str, Any]:
    needed = 'It takes premise, hypothesis and language, which may be "".'
    for name in _expect(value, dict, place):
        if name not in INPUTS:
            raise InputError(f"{place} has the unknown field {name[:40]!a}. {needed}")
    for name in INPUTS:
        if name not in value:
            raise InputError(f"{place} lacks the field {name!r}. {needed}")
    return value


def _text(value: Any, place: str) -> str:
    """A JSON string, or TensorFlow Serving's form for bytes: {"b64": "..."}."""
    if isinstance(value, dict) and value.keys() == {"b64"}:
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
