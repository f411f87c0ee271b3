"""The requests that TensorFlow Serving runs before it takes traffic: a TFRecord of PredictionLog messages."""

from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf

from pct_tf.export.signature_names import SIGNATURE, Columns
from pct_tf.protobuf import field

WARM_UP = "tf_serving_warmup_requests"


def write_warm_up(folder: Path, requests: Iterable[Columns]) -> None:
    with tf.io.TFRecordWriter(str(folder / WARM_UP)) as writer:
        for columns in requests:
            writer.write(_prediction_log(columns))


def _prediction_log(columns: Columns) -> bytes:
    """Encoded here, since the package with these messages, tensorflow-serving-api, pins a TensorFlow of its own."""
    request = field(1, field(3, SIGNATURE.encode()))  # PredictRequest.model_spec, ModelSpec.signature_name
    for name, texts in columns.items():
        tensor = tf.make_tensor_proto([text.encode() for text in texts], tf.string).SerializeToString()
        request += field(2, field(1, name.encode()) + field(2, tensor))  # an entry of PredictRequest.inputs
    return field(6, field(1, request))  # PredictionLog.predict_log, PredictLog.request
