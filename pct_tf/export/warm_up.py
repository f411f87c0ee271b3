"""The requests that TensorFlow Serving runs before it takes traffic: a TFRecord of PredictionLog messages."""

from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf

from pct_tf.export.signature_names import SIGNATURE, Columns

WARM_UP = "tf_serving_warmup_requests"


def write_warm_up(folder: Path, requests: Iterable[Columns]) -> None:
    with tf.io.TFRecordWriter(str(folder / WARM_UP)) as writer:
        for columns in requests:
            writer.write(_prediction_log(columns))


def _prediction_log(columns: Columns) -> bytes:
    """Encoded here, since the package with these messages, tensorflow-serving-api, pins a TensorFlow of its own."""
    request = _field(1, _field(3, SIGNATURE.encode()))  # PredictRequest.model_spec, ModelSpec.signature_name
    for name, texts in columns.items():
        tensor = tf.make_tensor_proto([text.encode() for text in texts], tf.string).SerializeToString()
        request += _field(2, _field(1, name.encode()) + _field(2, tensor))  # an entry of PredictRequest.inputs
    return _field(6, _field(1, request))  # PredictionLog.predict_log, PredictLog.request


def _field(number: int, content: bytes) -> bytes:
    """A length-delimited protobuf field, for numbers below 16."""
    head, length = [number << 3 | 2], len(content)
    while length > 0x7F:
        head.append(length & 0x7F | 0x80)
        length >>= 7
    return bytes([*head, length]) + content
