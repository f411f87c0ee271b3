"""An embedding table in 8 bits, for exports. Looking a row up takes only core ops."""

import numpy as np
import tensorflow as tf

_BLOCK = 8192


def in_eight_bits(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as whole numbers from -127 to 127, and the size of their step. [n, m] -> int8 [n, m], [n, 1]"""
    steps = np.maximum(np.abs(rows).max(1, keepdims=True), 1e-30) / 127
    return np.rint(rows / steps).astype(np.int8), steps


class Int8Table(tf.Module):
    def __init__(self, table: tf.Variable) -> None:
        super().__init__()
        whole = tf.convert_to_tensor(table)
        blocks = [in_eight_bits(whole[start : start + _BLOCK].numpy()) for start in range(0, len(whole), _BLOCK)]
        self.levels, self.steps = (
            tf.Variable(np.concatenate(each), trainable=False) for each in zip(*blocks, strict=True)
        )
        # In a closure, so that a SavedModel does not hold it.
        self._exact = lambda: whole

    def rows(self, ids: tf.Tensor) -> tf.Tensor:
        """Rows that are known when the graph is made, as those of the label words are, stay exact."""
        if (known := tf.get_static_value(ids)) is not None:
            with tf.init_scope():
                exact = tf.gather(self._exact(), known).numpy()
            return tf.constant(exact)
        return tf.cast(tf.gather(self.levels, ids), tf.float32) * tf.gather(self.steps, ids)

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> tf.Tensor:
        """The whole table, for a user's model that multiplies by it."""
        return tf.cast(self.levels, tf.float32) * self.steps
