"""The two classifiers of Dalli (2020), section 3.3, over frozen word vectors.

A micro-batch holds `premise` and `hypothesis`: rows of the vector table, [pairs, words], padded on the right.
"""

import math

import numpy as np
import tensorflow as tf
import tf_keras as keras

from pct_tf.training.dropout import Dropout
from pct_tf.training.pair_model import PairModel, Tensors
from pct_tf.word_vectors.lstm import BidirectionalLSTM
from pct_tf.word_vectors.vector_table import PADDING

LSTM_LAYERS = 2


class WordVectorModel(PairModel):
    """What both share: the frozen table, and the projection of its vectors."""

    def __init__(self, table: np.ndarray, hidden_size: int, dropout: float, seed: int, more_inputs: int = 0) -> None:
        super().__init__(dropout_rate=dropout, seed=seed)
        self._seeds = np.random.default_rng(seed)
        self.table = tf.Variable(table, trainable=False, name="table")
        self.projection = self._dense("projection", table.shape[1] + more_inputs, hidden_size)

    def _next_seed(self) -> int:
        return int(self._seeds.integers(1, 2**30))

    def _dense(self, name: str, inputs: int, units: int, activation: str | None = None) -> keras.layers.Dense:
        initializer = keras.initializers.GlorotUniform(self._next_seed())
        layer = keras.layers.Dense(units, activation, kernel_initializer=initializer, name=name)
        with tf.name_scope(name):
            layer.build([None, inputs])
        return layer

    def _relu_layers(self, name: str, inputs: int, units: int, count: int) -> list[keras.layers.Dense]:
        return [self._dense(f"{name}_{index}", units if index else inputs, units, "relu") for index in range(count)]

    def _project(self, ids: tf.Tensor) -> tf.Tensor:
        """[pairs, words] -> [pairs, words, hidden]"""
        # A unit vector's numbers are small; the initial weights expect a variance of 1.
        vectors = tf.gather(self.table, ids) * math.sqrt(self.table.shape[1])
        return feed([self.projection], vectors, Dropout())


class BiLSTM(WordVectorModel):
    """Each sentence is encoded alone, and max-pooled. The pair is [u, v, |u - v|, u * v], as in InferSent."""

    def __init__(self, table: np.ndarray, labels: int, *, hidden_size: int, dropout: float, seed: int) -> None:
        super().__init__(table, hidden_size, dropout, seed)
        units = math.ceil(hidden_size / 2)  # in each direction
        self.lstms = [
            BidirectionalLSTM(2 * units if index else hidden_size, units, self._next_seed(), f"lstm_{index}")
            for index in range(LSTM_LAYERS)
        ]
        self.classify = self._relu_layers("classify", 8 * units, hidden_size, 3)
        self.answer = self._dense("answer", hidden_size, labels)

    def _encode(self, ids: tf.Tensor, dropout: Dropout) -> tf.Tensor:
        """[pairs, words] -> [pairs, hidden]"""
        ids = tf.transpose(ids)
        real = ids != PADDING
        states = self._project(ids)  # [words, pairs, hidden]
        for lstm in self.lstms:
            if dropout.rate:
                states = tf.transpose(dropout(tf.transpose(states, [1, 0, 2])), [1, 0, 2])
            states = lstm.states(states, tf.reduce_sum(tf.cast(real, tf.int32), axis=0))
        return tf.reduce_max(tf.where(real[..., None], states, -1.0), axis=0)  # no LSTM state is below -1

    def label_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        u, v = self._encode(part["premise"], dropout), self._encode(part["hypothesis"], dropout)
        return self.answer(feed(self.classify, tf.concat([u, v, tf.abs(u - v), u * v], axis=-1), dropout))


class DecomposableAttention(WordVectorModel):
    """Parikh et al. (2016), without attention inside a sentence."""

    def __init__(self, table: np.ndarray, labels: int, *, hidden_size: int, dropout: float, seed: int) -> None:
        super().__init__(table, hidden_size, dropout, seed)
        self.attend = self._relu_layers("attend", hidden_size, hidden_size, 2)
        self.compare = self._relu_layers("compare", 2 * hidden_size, hidden_size, 2)
        self.aggregate = self._relu_layers("aggregate", 2 * hidden_size, hidden_size, 2)
        self.answer = self._dense("answer", hidden_size, labels)

    def _words(self, ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Projected words, and which are real. A null word comes first, for words that match nothing to attend to."""
        first = [[0, 0], [1, 0]]
        words = self._project(tf.pad(ids, first, constant_values=PADDING))
        return words, tf.pad(tf.cast(ids != PADDING, tf.float32), first, constant_values=1.0)

    def _compared(self, words: tf.Tensor, partners: tf.Tensor, real: tf.Tensor, dropout: Dropout) -> tf.Tensor:
        """Equation 3.4, summed over a sentence's words. -> [pairs, hidden]"""
        comparisons = feed(self.compare, tf.concat([words, partners], axis=-1), dropout)
        return tf.reduce_sum(comparisons * real[..., None], axis=1)

    def label_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        (a, a_real), (b, b_real) = self._words(part["premise"]), self._words(part["hypothesis"])
        # Equation 3.2: [pairs, premise words, hypothesis words]
        scores = tf.matmul(feed(self.attend, a, dropout), feed(self.attend, b, dropout), transpose_b=True)
        beta = aligned(scores, b, b_real)
        alpha = aligned(tf.transpose(scores, [0, 2, 1]), a, a_real)
        sums = tf.concat([self._compared(a, beta, a_real, dropout), self._compared(b, alpha, b_real, dropout)], axis=-1)
        return self.answer(feed(self.aggregate, sums, dropout))


def aligned(scores: tf.Tensor, others: tf.Tensor, real: tf.Tensor) -> tf.Tensor:
    """Equation 3.3: for each word, the other sentence's real words weighted by the softmax of their scores."""
    return tf.matmul(tf.nn.softmax(scores + 1e9 * (real[:, None] - 1)), others)


def feed(layers: list[keras.layers.Dense], values: tf.Tensor, dropout: Dropout) -> tf.Tensor:
    """Dropout before each layer. Flat, so that each is one matrix product with its bias and activation fused."""
    for layer in layers:
        flat = layer(tf.reshape(dropout(values), [-1, values.shape[-1]]))
        shaped = tf.reshape(flat, tf.concat([tf.shape(values)[:-1], [layer.units]], axis=0))
        values = tf.ensure_shape(shaped, [*values.shape[:-1], layer.units])
    return values


NETWORKS = {"bilstm": BiLSTM, "attention": DecomposableAttention}
