"""The learned prompt vectors of the SP and MP baselines (Zhao and Schütze 2021)."""

import tensorflow as tf
import tf_keras as keras

from pct_tf.models.kernels import dense


class SoftPrompt(keras.layers.Layer):
    """A table of `count` vectors, through a one-layer BiLSTM and linear, ReLU, linear."""

    def __init__(self, count: int, hidden: int, seed: int) -> None:
        super().__init__(name="soft_prompt")

        def uniform(offset: int) -> keras.initializers.Initializer:
            return keras.initializers.RandomUniform(-(hidden**-0.5), hidden**-0.5, seed=seed * 16 + offset)

        self.cells = [
            keras.layers.LSTMCell(
                hidden, kernel_initializer=uniform(i), recurrent_initializer=uniform(i + 2), name=name
            )
            for i, name in enumerate(("forward", "backward"))
        ]
        self.inner = keras.layers.Dense(hidden, kernel_initializer=uniform(4), name="inner")
        self.outer = keras.layers.Dense(hidden, kernel_initializer=uniform(5), name="outer")
        with tf.name_scope(self.name):
            self.table = self.add_weight(
                "table", [count, hidden], initializer=keras.initializers.RandomNormal(0, 1, seed)
            )
            for layer, inputs in zip([*self.cells, self.inner, self.outer], (1, 1, 2, 1), strict=True):
                with tf.name_scope(layer.name):
                    layer.build([None, inputs * hidden])

    def vectors(self) -> tf.Tensor:
        """[count, hidden]"""
        rows = tf.split(tf.convert_to_tensor(self.table), self.table.shape[0])
        forward, backward = _unroll(self.cells[0], rows), _unroll(self.cells[1], rows[::-1])[::-1]
        states = tf.concat([tf.concat(forward, 0), tf.concat(backward, 0)], 1)
        return dense(self.outer, tf.nn.relu(dense(self.inner, states)))


def _unroll(cell: keras.layers.LSTMCell, rows: list[tf.Tensor]) -> list[tf.Tensor]:
    outputs, state = [], [tf.zeros([1, cell.units])] * 2
    for row in rows:
        output, state = cell(row, state, training=False)
        outputs.append(output)
    return outputs
