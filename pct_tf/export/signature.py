"""The SavedModel's one function: what `pct predict` does around a model, in TensorFlow ops."""

from collections.abc import Mapping, Sequence
from typing import Any

import tensorflow as tf

from pct_tf.export.signature_names import INPUTS
from pct_tf.tasks.languages import REGION_PATTERN, language_codes

# What Python's \s matches. RE2's is ASCII alone.
_SPACE = r"\t-\r\x1c-\x1f\x85\p{Z}"
_BLANK = rf"[{_SPACE}\x{{200b}}\x{{feff}}]*"


class Servable(tf.Module):
    """`text_module` is a Classifier's. With `ask_in_source`, a pair's language chooses only its offset."""

    def __init__(
        self,
        text_module: tf.Module,
        labels: Sequence[str],
        source_language: str,
        offsets: Mapping[str, Sequence[float]],
        ask_in_source: bool,
        threshold: Mapping[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self.text_module = text_module

        def predict(premise: tf.Tensor, hypothesis: tf.Tensor, language: tf.Tensor) -> dict[str, tf.Tensor]:
            """Three string vectors -> `label` [pairs] and `probabilities` [pairs, labels]"""
            count = tf.size(premise)
            same = (tf.size(hypothesis) == count) & (tf.size(language) == count)
            with tf.control_dependencies([tf.Assert(same, ["premise, hypothesis and language differ in length"])]):
                columns = tf.identity_n([premise, hypothesis, language])
            blank = tf.strings.regex_full_match(columns[0], _BLANK) | tf.strings.regex_full_match(columns[1], _BLANK)
            rows = tf.cast(tf.where(~blank), tf.int32)  # [answered, 1]
            premise, hypothesis, language = (tf.gather(column, rows[:, 0]) for column in columns)

            language = _normalized(language, source_language)
            asked = tf.fill(tf.shape(language), source_language) if ask_in_source else language
            logits = text_module(premise, hypothesis, asked)
            if offsets:
                chosen = tf.cast(language[:, None] == tf.constant(list(offsets)), tf.float32)
                logits += tf.matmul(chosen, tf.constant(list(offsets.values()), tf.float32))

            ranked = probabilities = tf.nn.softmax(logits)
            if threshold:
                is_own = tf.range(len(labels)) == labels.index(threshold["label"])
                ranked = tf.where(is_own, tf.where(probabilities >= threshold["probability"], 2.0, -1.0), probabilities)

            # A pair with a blank sentence keeps its place, with an empty label and probabilities of 0.
            best = tf.scatter_nd(rows, tf.argmax(ranked, 1, tf.int32) + 1, [count])
            return {
                "label": tf.gather(tf.constant(["", *labels]), best),
                "probabilities": tf.scatter_nd(rows, probabilities, [count, len(labels)]),
            }

        inputs = [tf.TensorSpec([None], tf.string, name) for name in INPUTS]
        self.predict = tf.function(predict, input_signature=inputs, autograph=False)


def _normalized(language: tf.Tensor, source_language: str) -> tf.Tensor:
    """`normalize_language`, with the source language for an empty code."""
    language = tf.strings.regex_replace(tf.strings.lower(language, "utf-8"), REGION_PATTERN, "")
    language = tf.strings.regex_replace(language, f"^[{_SPACE}]+|[{_SPACE}]+$", "")
    # A lookup table would have to be initialised, and a batch has few distinct values to compare.
    values, places = tf.unique(language)
    matches = values[:, None] == tf.constant(list(language_codes()))
    codes = tf.gather(tf.constant(list(language_codes().values())), tf.argmax(matches, 1))
    language = tf.gather(tf.where(tf.reduce_any(matches, 1), codes, values), places)
    return tf.where(language == "", source_language, language)
