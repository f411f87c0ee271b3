"""The SavedModel's function from raw text to answers, and the requests that TensorFlow Serving warms it up with."""

from collections.abc import Iterable
from pathlib import Path

import tensorflow as tf

from pct_tf.deploy import graph_postprocessor as graph_postprocessor
from pct_tf.deploy.signature_names import INPUTS, PREMISE_LANGUAGE, SIGNATURE, TWO_LANGUAGES, Columns
from pct_tf.protobuf import field
from pct_tf.tasks.processing import Postprocessor


class Servable(tf.Module):
    """`templates` are a run's `template_languages`.

    text_module(premise, hypothesis, language, premise_language) takes string vectors of one length, perhaps 0, with
    normalised language codes. It gives label logits [pairs, labels], whether each pair was cut, and the passages
    [n, 3]: a pair's number, a start and an end.
    """

    def __init__(
        self, text_module: tf.Module, postprocessor: Postprocessor, templates: list[str] | None, two_languages: bool
    ) -> None:
        super().__init__()
        self.text_module = text_module

        def answer(*columns: tf.Tensor) -> dict[str, tf.Tensor]:
            count = tf.size(columns[0])
            same = tf.reduce_all([tf.size(column) == count for column in columns])
            with tf.control_dependencies([tf.Assert(same, ["premise, hypothesis and language differ in length"])]):
                columns = tf.identity_n(list(columns))
            blank = graph_postprocessor.is_blank(columns[0]) | graph_postprocessor.is_blank(columns[1])
            rows = tf.cast(tf.where(~blank), tf.int32)  # [answered, 1]
            premise, hypothesis, *texts = (tf.gather(column, rows[:, 0]) for column in columns)

            language = graph_postprocessor.languages(postprocessor, texts[0])
            of_premise = graph_postprocessor.languages(postprocessor, tf.where(texts[-1] == "", texts[0], texts[-1]))
            asked = language
            if templates is not None:
                asked = tf.where(tf.reduce_any(language[:, None] == tf.constant(templates), 1), language, templates[0])
            logits, was_cut, passages = text_module(premise, hypothesis, asked, of_premise)
            probabilities, labels = graph_postprocessor.decide(postprocessor, logits, language)

            # A pair with a blank sentence keeps its place, with an empty label and probabilities of 0.
            return {
                "label": tf.gather(tf.constant(["", *postprocessor.labels]), tf.scatter_nd(rows, labels + 1, [count])),
                "probabilities": tf.scatter_nd(rows, probabilities, [count, len(postprocessor.labels)]),
                "cut": tf.scatter_nd(rows, tf.cast(was_cut, tf.int32), [count]) > 0,
                "passages": _by_pair(tf.gather(rows[:, 0], passages[:, 0]), passages[:, 1:], count),
            }

        self.signatures_by_name = {
            signature: tf.function(
                answer, input_signature=[tf.TensorSpec([None], tf.string, name) for name in names], autograph=False
            )
            for signature, names in ((SIGNATURE, INPUTS), (TWO_LANGUAGES, (*INPUTS, PREMISE_LANGUAGE)))
            if signature == SIGNATURE or two_languages
        }


def _by_pair(pairs: tf.Tensor, spans: tf.Tensor, count: tf.Tensor) -> tf.Tensor:
    """Lay spans out as [count, the most of one pair, 2], filled with -1. Each pair's spans come together."""
    places = tf.range(tf.size(pairs))
    places -= tf.gather(tf.math.unsorted_segment_min(places, pairs, count), pairs)
    # Never empty, since TensorFlow Serving's JSON has no form for a tensor with an inner size of 0.
    most = tf.reduce_max(tf.concat([places, [0]], 0)) + 1
    return tf.tensor_scatter_nd_update(tf.fill([count, most, 2], -1), tf.stack([pairs, places], 1), spans)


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
