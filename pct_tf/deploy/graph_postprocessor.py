"""`Postprocessor` in TensorFlow ops, for the SavedModel."""

import math
from collections.abc import Mapping, Sequence

import tensorflow as tf

from pct_tf.tasks.processing import REGION_PATTERN, Postprocessor, with_no_language

# What Python's \s matches. RE2's is ASCII alone.
_SPACE = r"\t-\r\x1c-\x1f\x85\p{Z}"


def is_blank(texts: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_full_match(texts, rf"[{_SPACE}\x{{200b}}\x{{feff}}]*")


def languages(postprocessor: Postprocessor, texts: tf.Tensor) -> tf.Tensor:
    """`language_code` for a vector of strings."""
    texts = tf.strings.regex_replace(tf.strings.lower(texts, "utf-8"), REGION_PATTERN, "")
    texts = tf.strings.regex_replace(texts, f"^[{_SPACE}]+|[{_SPACE}]+$", "")
    # A lookup table would have to be initialised, and a batch has few distinct values to compare.
    values, places = tf.unique(texts)
    matches = values[:, None] == tf.constant(list(postprocessor.language_codes))
    codes = tf.gather(tf.constant(list(postprocessor.language_codes.values())), tf.argmax(matches, 1))
    return tf.gather(tf.where(tf.reduce_any(matches, 1), codes, values), places)


def decide(postprocessor: Postprocessor, logits: tf.Tensor, codes: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """`Postprocessor.decide` for float32 logits and a vector of language codes."""

    def shifted(values: tf.Tensor, table: Mapping[str, Sequence[float]]) -> tf.Tensor:
        if not table:
            return values
        table = with_no_language(table, postprocessor.offsets, postprocessor.source_language)
        chosen = tf.cast(codes[:, None] == tf.constant(list(table)), tf.float32)
        return values + tf.matmul(chosen, tf.constant(list(table.values()), tf.float32))

    logits = shifted(logits, postprocessor.offsets)
    probabilities, ranked = tf.nn.softmax(logits), shifted(logits, postprocessor.answer_offsets)
    if threshold := postprocessor.threshold:
        is_own = tf.range(len(postprocessor.labels)) == postprocessor.labels.index(threshold["label"])
        ranked = tf.where(is_own, tf.where(probabilities >= threshold["probability"], math.inf, -math.inf), ranked)
    return probabilities, tf.argmax(ranked, 1, tf.int32)
