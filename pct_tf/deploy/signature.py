"""The SavedModel's function from raw text to answers, and the requests that TensorFlow Serving warms it up with."""

from collections.abc import Iterable
from functools import partial
from pathlib import Path
from typing import Any

import tensorflow as tf

from pct_tf.deploy.graph_postprocessor import decide, is_blank, languages
from pct_tf.deploy.signature_names import (
    ANSWERS,
    INPUTS,
    PREMISE_LANGUAGE,
    SIGNATURE,
    TWO_LANGUAGES,
    WHOLE_PAIRS,
    Columns,
)
from pct_tf.documents.graph_search import GRAPH
from pct_tf.protobuf import field
from pct_tf.tasks.processing import Postprocessor


class Servable(tf.Module):
    """`templates` are a run's `template_languages`, and `signatures` names those to have beside the default one.

    `text_module` takes a dict of vectors of one length, perhaps 0, with normalised language codes. It gives `logits`
    and `cut`. If it searches, it also gives `passages` and `sentences` as rows of a pair's number, a start and an end,
    and for each sentence `sentence_logits`, `is_judged` and such rows of `sentence_passages`.
    """

    def __init__(
        self, text_module: tf.Module, postprocessor: Postprocessor, templates: list[str] | None, signatures: list[str]
    ) -> None:
        super().__init__()
        self.text_module = text_module
        texts = (*INPUTS, PREMISE_LANGUAGE, "question")

        # One graph serves all signatures.
        @tf.function(autograph=False)
        def answer(columns: dict[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            count = tf.size(columns["premise"])
            same = tf.reduce_all([tf.size(column) == count for column in columns.values()])
            with tf.control_dependencies([tf.Assert(same, ["premise, hypothesis and language differ in length"])]):
                columns = {name: tf.identity(column) for name, column in columns.items()}
            rows = GRAPH.flatnonzero(~(is_blank(columns["premise"]) | is_blank(columns["hypothesis"])))
            columns = {name: tf.gather(column, rows) for name, column in columns.items()}

            own, other = columns["language"], columns[PREMISE_LANGUAGE]
            given, of_premise = (languages(postprocessor, each) for each in (own, tf.where(other == "", own, other)))
            asked, of_premise = (
                tf.where(each == "", postprocessor.source_language, each) for each in (given, of_premise)
            )
            if templates is not None:
                asked = tf.where(tf.reduce_any(asked[:, None] == tf.constant(templates), 1), asked, templates[0])
            read = text_module(columns | {"language": asked, PREMISE_LANGUAGE: of_premise})
            return _outputs(postprocessor, read, given, rows, count)

        def signature(name: str, inputs: tuple[str, ...]) -> Any:
            def call(*columns: tf.Tensor) -> dict[str, tf.Tensor]:
                usual = dict.fromkeys(texts, tf.fill(tf.shape(columns[0]), ""))
                usual["whole"] = tf.fill(tf.shape(columns[0]), name == WHOLE_PAIRS)
                return answer(usual | dict(zip(inputs, columns, strict=True)))

            specs = [tf.TensorSpec([None], tf.string, each) for each in inputs]
            return tf.function(call, input_signature=specs, autograph=False)

        further = {TWO_LANGUAGES: (PREMISE_LANGUAGE,), ANSWERS: ("question",)}
        self.signatures_by_name = {
            name: signature(name, (*INPUTS, *further.get(name, ()))) for name in (SIGNATURE, *signatures)
        }


def _outputs(
    postprocessor: Postprocessor, read: dict[str, tf.Tensor], codes: tf.Tensor, rows: tf.Tensor, count: tf.Tensor
) -> dict[str, tf.Tensor]:
    """`rows` are the places of the pairs that were read. A blank one gets an empty label and probabilities of 0."""
    names, passages = tf.constant(["", *postprocessor.labels]), read.get("passages", tf.zeros([0, 3], tf.int32))
    probabilities, labels = decide(postprocessor, read["logits"], codes)
    outputs = {
        "label": tf.gather(names, tf.scatter_nd(rows[:, None], labels + 1, [count])),
        "probabilities": tf.scatter_nd(rows[:, None], probabilities, [count, len(postprocessor.labels)]),
        "cut": tf.scatter_nd(rows[:, None], tf.cast(read["cut"], tf.int32), [count]) > 0,
        "passages": _padded(tf.gather(rows, passages[:, 0]), passages[:, 1:], count, -1),
    }
    if "sentences" in read:
        owners, passages = read["sentences"][:, 0], read["sentence_passages"]
        probabilities, labels = decide(postprocessor, read["sentence_logits"], tf.gather(codes, owners))
        by_pair = partial(_padded, tf.gather(rows, owners), count=count)
        outputs |= {
            "sentences": by_pair(read["sentences"][:, 1:], filling=-1),
            "sentence_labels": tf.gather(names, by_pair(tf.where(read["is_judged"], labels + 1, 0), filling=0)),
            "sentence_probabilities": by_pair(tf.where(read["is_judged"][:, None], probabilities, 0.0), filling=0.0),
            "sentence_passages": by_pair(_padded(passages[:, 0], passages[:, 1:], tf.size(owners), -1), filling=-1),
        }
    return outputs


def _padded(groups: tf.Tensor, values: tf.Tensor, count: tf.Tensor, filling: float) -> tf.Tensor:
    """Lay values out as [count, the most of one group, ...]. Each group's values come together."""
    places = tf.range(tf.size(groups))
    places -= tf.gather(tf.math.unsorted_segment_min(places, groups, count), groups)
    # Never empty, since TensorFlow Serving's JSON has no form for a tensor with an inner size of 0.
    most = tf.reduce_max(tf.concat([places, [0]], 0)) + 1
    sizes = [size or tf.shape(values)[axis] for axis, size in enumerate(values.shape[1:], 1)]
    return tf.tensor_scatter_nd_update(tf.fill([count, most, *sizes], filling), tf.stack([groups, places], 1), values)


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
