"""A bidirectional LSTM layer whose two directions share one loop.

Keras's LSTM traces a plain and a cuDNN version of each direction, which costs many seconds in every process, and
multiplies its inputs one word at a time. The weights here have its layout, gate order and initial values.
"""

import numpy as np
import tensorflow as tf
import tf_keras as keras


class BidirectionalLSTM(keras.layers.Layer):
    """Each weight's first axis is the direction: forward, then backward."""

    def __init__(self, inputs: int, units: int, seed: int, name: str) -> None:
        super().__init__(name=name)
        self.units = units
        kernels = [keras.initializers.GlorotUniform(seed + way)([inputs, 4 * units]) for way in (0, 1)]
        recurrent = [keras.initializers.Orthogonal(seed=seed + way)([units, 4 * units]) for way in (2, 3)]
        forget_bias = np.repeat(np.array([0, 1, 0, 0], np.float32), units)
        with tf.name_scope(name):
            self.kernel = tf.Variable(tf.stack(kernels), name="kernel")
            self.recurrent_kernel = tf.Variable(tf.stack(recurrent), name="recurrent_kernel")
            self.bias = tf.Variable(np.stack([forget_bias] * 2), name="bias")

    @tf.autograph.experimental.do_not_convert
    def states(self, inputs: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
        """[words, pairs, inputs], padded at the end -> [words, pairs, 2 * units]

        Both directions meet the padding last, so it reaches no real word and needs no mask.
        """
        words, pairs = tf.shape(inputs)[0], tf.shape(inputs)[1]

        def reverse(values: tf.Tensor) -> tf.Tensor:
            return tf.reverse_sequence(values, lengths, seq_axis=0, batch_axis=1)

        def from_inputs(values: tf.Tensor, kernel: tf.Tensor, bias: tf.Tensor) -> tf.Tensor:
            flat = tf.nn.bias_add(tf.matmul(tf.reshape(values, [-1, inputs.shape[-1]]), kernel), bias)
            return tf.reshape(flat, [words, pairs, 4 * self.units])

        recurrent = tf.convert_to_tensor(self.recurrent_kernel)

        def step(state: tuple[tf.Tensor, tf.Tensor], given: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
            output, cell = state  # each [2, pairs, units]
            admit, forget, candidate, emit = tf.split(given + tf.matmul(output, recurrent), 4, axis=-1)
            cell = tf.sigmoid(forget) * cell + tf.sigmoid(admit) * tf.tanh(candidate)
            return tf.sigmoid(emit) * tf.tanh(cell), cell

        ways = map(from_inputs, (inputs, reverse(inputs)), tf.unstack(self.kernel), tf.unstack(self.bias))
        zeros = tf.zeros([2, pairs, self.units])
        outputs, _ = tf.scan(step, tf.stack(list(ways), axis=1), (zeros, zeros))
        forward, backward = tf.unstack(outputs, 2, axis=1)
        return tf.concat([forward, reverse(backward)], axis=-1)
