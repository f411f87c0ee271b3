"""arrays.py in TensorFlow ops, for the SavedModel. Texts must be valid UTF-8."""

from typing import Any

import tensorflow as tf

from pct_tf.documents.arrays import Arrays, Rewrites, Vector

# Marks where a piece ends. The texts that are split have no control characters of their own.
_END = "\x0e"


class GraphArrays(Arrays):
    where, stack, cumsum = staticmethod(tf.where), staticmethod(tf.stack), staticmethod(tf.cumsum)
    concatenate = staticmethod(lambda parts: tf.concat(parts, 0))
    flatnonzero = staticmethod(lambda mask: tf.cast(tf.where(mask)[:, 0], tf.int32))
    count = staticmethod(lambda values: tf.shape(values)[0])
    distinct = staticmethod(lambda values: tf.sort(tf.unique(values)[0]))

    def numbers(self, like: Vector) -> Vector:
        return tf.range(self.count(like))

    def ints(self, values: Vector) -> Vector:
        return tf.cast(values, tf.int32)

    def floats(self, values: Vector) -> Vector:
        return tf.cast(values, tf.float32)

    def take(self, values: Vector, places: Vector, axis: int = 0) -> Vector:
        return tf.gather(values, places, axis=axis)

    def row_max(self, rows: Vector) -> tuple[Vector, Vector]:
        return tf.reduce_max(rows, 1), tf.argmax(rows, 1, tf.int32)

    def softmax(self, rows: Vector) -> Vector:
        return tf.nn.softmax(rows)

    def sums(self, values: Vector, groups: Vector, count: Any) -> Vector:
        return tf.math.unsorted_segment_sum(values, groups, count)

    def first_least(self, values: Vector, groups: Vector, count: Any) -> Vector:
        is_greater = values > tf.gather(tf.math.unsorted_segment_min(values, groups, count), groups)
        firsts = tf.math.unsorted_segment_min(
            tf.where(is_greater, tf.size(values), self.numbers(values)), groups, count
        )
        return tf.minimum(firsts, tf.size(values))

    def rewrite(self, texts: Vector, rewrites: Rewrites) -> Vector:
        for pattern, replacement in rewrites:
            texts = tf.strings.regex_replace(texts, pattern.replace(r"\Z", r"\z"), replacement)
        return texts

    def matches(self, texts: Vector, pattern: str) -> Vector:
        return tf.strings.regex_full_match(texts, pattern)

    def lengths(self, texts: Vector) -> Vector:
        return tf.strings.length(texts, unit="UTF8_CHAR")

    def pieces(self, texts: Vector, pattern: str) -> tuple[Vector, Vector]:
        split = tf.strings.split(tf.strings.regex_replace(texts, pattern, f"\\0{_END}"), _END)
        kept = self.flatnonzero(split.values != "")
        return tf.gather(split.values, kept), tf.gather(self.ints(split.value_rowids()), kept)

    def cut(self, text: Any, starts: Vector, ends: Vector) -> Vector:
        places = tf.ragged.range(starts, ends)
        codes = tf.gather(tf.strings.unicode_decode(text, "UTF-8"), places.flat_values)
        return tf.strings.unicode_encode(places.with_flat_values(codes), "UTF-8")

    def join(self, texts: Vector, groups: Vector, count: Any) -> Vector:
        return tf.strings.unsorted_segment_join(texts, groups, count)

    def vector(self, text: Any) -> Vector:
        return tf.reshape(text, [1])
