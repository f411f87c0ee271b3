"""What stands in for the embedding table while an export is traced."""

import numpy as np
import tensorflow as tf

from pct_tf.backbone.kernels import StandIn

_BLOCK = 8192


def in_eight_bits(rows: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """Each row as whole numbers from -127 to 127, and the size of their step. [n, m] -> int8 [n, m], [n, 1]"""
    steps = np.maximum(np.abs(rows).max(1, keepdims=True), 1e-30) / 127
    return np.rint(rows / steps).astype(np.int8), steps


class Int8Table(StandIn):
    """For a SavedModel. Looking a row up takes only core ops."""

    def __init__(self, table: tf.Variable) -> None:
        super().__init__(table)
        whole = self._exact()
        blocks = [in_eight_bits(whole[start : start + _BLOCK].numpy()) for start in range(0, len(whole), _BLOCK)]
        self.levels, self.steps = (
            tf.Variable(np.concatenate(each), trainable=False) for each in zip(*blocks, strict=True)
        )

    def _look_up(self, ids: tf.Tensor) -> tf.Tensor:
        ids = tf.maximum(ids, 0)
        return tf.cast(tf.gather(self.levels, ids), tf.float32) * tf.gather(self.steps, ids)

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> tf.Tensor:
        """The whole table, for a user's model that multiplies by it."""
        return tf.cast(self.levels, tf.float32) * self.steps


class GivenRows(StandIn):
    """For a LiteRT model, which is given its input's rows. Only a user's model that needs others holds the table."""

    def __init__(self, table: tf.Tensor, input_ids: tf.Tensor, embedded: tf.Tensor) -> None:
        with tf.init_scope():
            super().__init__(table)
        self._input_ids, self._embedded = input_ids, embedded

    def _look_up(self, ids: tf.Tensor) -> tf.Tensor:
        return self._embedded if ids is self._input_ids else tf.gather(self.__tf_tensor__(), tf.maximum(ids, 0))

    def __tf_tensor__(self, dtype: tf.DType | None = None, name: str | None = None) -> tf.Tensor:
        return tf.constant(self._exact().numpy())
