"""The SavedModel's one function: raw text to answers."""

import tensorflow as tf

from pct_tf.answering import graph_deciding
from pct_tf.answering.steps import Deciding
from pct_tf.export.signature_names import INPUTS


class Servable(tf.Module):
    """`text_module` is a Classifier's. With `ask_in_source`, a pair's language chooses only its offset."""

    def __init__(self, text_module: tf.Module, deciding: Deciding, ask_in_source: bool) -> None:
        super().__init__()
        self.text_module = text_module

        def predict(premise: tf.Tensor, hypothesis: tf.Tensor, language: tf.Tensor) -> dict[str, tf.Tensor]:
            """Three string vectors -> `label` [pairs] and `probabilities` [pairs, labels]"""
            count = tf.size(premise)
            same = (tf.size(hypothesis) == count) & (tf.size(language) == count)
            with tf.control_dependencies([tf.Assert(same, ["premise, hypothesis and language differ in length"])]):
                columns = tf.identity_n([premise, hypothesis, language])
            blank = graph_deciding.is_blank(columns[0]) | graph_deciding.is_blank(columns[1])
            rows = tf.cast(tf.where(~blank), tf.int32)  # [answered, 1]
            premise, hypothesis, language = (tf.gather(column, rows[:, 0]) for column in columns)

            language = graph_deciding.languages(deciding, language)
            asked = tf.fill(tf.shape(language), deciding.source_language) if ask_in_source else language
            probabilities, labels = graph_deciding.decide(deciding, text_module(premise, hypothesis, asked), language)

            # A pair with a blank sentence keeps its place, with an empty label and probabilities of 0.
            return {
                "label": tf.gather(tf.constant(["", *deciding.labels]), tf.scatter_nd(rows, labels + 1, [count])),
                "probabilities": tf.scatter_nd(rows, probabilities, [count, len(deciding.labels)]),
            }

        inputs = [tf.TensorSpec([None], tf.string, name) for name in INPUTS]
        self.predict = tf.function(predict, input_signature=inputs, autograph=False)
