"""Our two default networks over frozen vectors. They are not Dalli's, which networks.py has.

Both also see each word's best cosine with the other sentence, which means the same in every language.
"""

import math

import numpy as np
import tensorflow as tf

from pct_tf.training.dropout import Dropout
from pct_tf.training.pair_model import Tensors
from pct_tf.word_vectors.lstm import BidirectionalLSTM
from pct_tf.word_vectors.networks import WordVectorModel, aligned, feed
from pct_tf.word_vectors.vector_table import PADDING

# Below this cosine, two words are unrelated.
_RELATED = 0.25
# What the cosines first count for in the attention's scores. Training scales it.
_COSINE_WEIGHT = 10.0


class MatchingModel(WordVectorModel):
    def _read(self, part: Tensors) -> tuple[list[tf.Tensor], list[tf.Tensor], tf.Tensor]:
        """Give each sentence's projected words, which are real, and the cosines [pairs, premise, hypothesis]."""
        ids = [part["premise"], part["hypothesis"]]
        vectors, real = [tf.gather(self.table, each) for each in ids], [each != PADDING for each in ids]
        cosines = tf.where(real[0][:, :, None] & real[1][:, None], tf.matmul(*vectors, transpose_b=True), -1.0)
        words = []
        for own, axis in zip(vectors, (2, 1), strict=True):
            best = tf.reduce_max(cosines, axis)[..., None]
            inputs = tf.concat([own * math.sqrt(own.shape[-1]), 4 * best, 4 * tf.nn.relu(best - _RELATED)], -1)
            words.append(tf.nn.relu(feed([self.projection], inputs, Dropout())))
        return words, real, cosines


class MatchingAttention(MatchingModel):
    """Attend, compare and aggregate, with differences and products in the comparison, and pooling by max and mean."""

    def __init__(self, table: np.ndarray, labels: int, *, hidden_size: int, dropout: float, seed: int) -> None:
        super().__init__(table, hidden_size, dropout, seed, more_inputs=2)
        self.cosine_scale = tf.Variable(1.0, name="cosine_scale")
        self.attend = self._relu_layers("attend", hidden_size, hidden_size, 1)
        self.compare = self._relu_layers("compare", 4 * hidden_size, hidden_size, 2)
        self.classify = self._relu_layers("classify", 4 * hidden_size, hidden_size, 1)
        self.answer = self._dense("answer", hidden_size, labels)

    def label_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        words, real, cosines = self._read(part)
        scores = tf.matmul(*(feed(self.attend, each, Dropout()) for each in words), transpose_b=True)
        scores = scores / math.sqrt(words[0].shape[-1]) + _COSINE_WEIGHT * self.cosine_scale * cosines
        pooled, masks = [], [tf.cast(each, tf.float32) for each in real]
        for own, other, own_scores in ((0, 1, scores), (1, 0, tf.transpose(scores, [0, 2, 1]))):
            x, y = words[own], aligned(own_scores, words[other] * masks[other][..., None], masks[other])
            compared = feed(self.compare, tf.concat([x, y, x - y, x * y], -1), Dropout()) * masks[own][..., None]
            count = tf.maximum(tf.reduce_sum(masks[own], 1, keepdims=True), 1.0)
            pooled += [tf.reduce_max(compared, 1), tf.reduce_sum(compared, 1) / count]
        return feed([*self.classify, self.answer], tf.concat(pooled, -1), dropout)


class MatchingBiLSTM(MatchingModel):
    """One shared BiLSTM layer, max pooling, and InferSent's pair features."""

    def __init__(self, table: np.ndarray, labels: int, *, hidden_size: int, dropout: float, seed: int) -> None:
        super().__init__(table, hidden_size, dropout, seed, more_inputs=2)
        units = math.ceil(hidden_size / 2)  # in each direction
        self.lstm = BidirectionalLSTM(hidden_size, units, self._next_seed(), "lstm")
        self.classify = self._relu_layers("classify", 8 * units, hidden_size, 1)
        self.answer = self._dense("answer", hidden_size, labels)

    def label_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        pooled = []
        for words, real in zip(*self._read(part)[:2], strict=True):
            states = self.lstm.states(tf.transpose(words, [1, 0, 2]), tf.reduce_sum(tf.cast(real, tf.int32), 1))
            pooled.append(tf.reduce_max(tf.where(tf.transpose(real)[..., None], states, -1.0), 0))
        u, v = pooled
        return feed([*self.classify, self.answer], tf.concat([u, v, tf.abs(u - v), u * v], -1), dropout)


MATCHING_NETWORKS = {"bilstm": MatchingBiLSTM, "attention": MatchingAttention}
