"""A linear read-out of new labels from a trained classifier."""

import numpy as np
import tensorflow as tf

from pct_tf.backbone.encoder import Encoded
from pct_tf.backbone.tokenizer import SpecialIds
from pct_tf.own_task.fitted_head import FittedHead
from pct_tf.own_task.read_out_fit import feature_count, match_depths
from pct_tf.own_task.token_match import question_tokens
from pct_tf.training.pair_model import Tensors


class ReadOut(FittedHead):
    """The weights of `ReadOutFit`. Fine-tuning goes on to train the kernel and the bias."""

    def __init__(self, answers: int, hidden: int, labels: int, special: SpecialIds, rarity: np.ndarray) -> None:
        """The classifier gives `answers` logits. `rarity` is each id's weight in the token match."""
        super().__init__(name="read_out")
        self.other_answers, self.special, self.rarity = answers, special, rarity
        features = feature_count(answers, hidden)
        with tf.name_scope(self.name):
            self.centre = self.add_weight("centre", [features], initializer="zeros", trainable=False)
            self.spread = self.add_weight("spread", [features], initializer="ones", trainable=False)
            self.kernel = self.add_weight("kernel", [features, labels], initializer="zeros")
            self.bias = self.add_weight("bias", [labels], initializer="zeros")

    def features(self, logits: tf.Tensor, encoded: Encoded, part: Tensors) -> tf.Tensor:
        return pair_features(logits, encoded, part, self.special, tf.constant(self.rarity))

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        return tf.matmul((features - self.centre) / self.spread, self.kernel) + self.bias


def pair_features(
    logits: tf.Tensor, encoded: Encoded, part: Tensors, special: SpecialIds, rarity: tf.Tensor
) -> tf.Tensor:
    """[pairs, features]. `rarity` is each id's weight in the token match.

    In order: the model's own logits; each sentence's match with the other, at two depths; the distance between their
    weighted means; the last state at the slot; each sentence's mean state; and the gap between those means.
    """
    slots = part["slots"][0]
    ids, is_text, distance = question_tokens(part["input_ids"], slots, special)
    # The second sentence starts at the separator, or at the mask if that comes first.
    divides = (ids == special.end) | ((distance == 0) & (ids != special.start))
    is_second = tf.cumsum(tf.cast(divides, tf.int32), axis=1) > 0
    # A list, since with fixed shapes Grappler drops the new axis of a slice like `stacked[:, 0, None]`.
    sides = [is_text & ~is_second, is_text & is_second]
    members = tf.cast(tf.stack(sides, 1), tf.float32)  # [pairs, 2, width]
    rare = members * tf.gather(rarity, tf.maximum(ids, 0))[:, None]
    weights = _shares(rare)

    scores = []
    for depth in match_depths(len(encoded.by_depth)):
        # These lie in the layers that stay frozen, so no gradient is sent to them.
        states = tf.gather(tf.stop_gradient(encoded.by_depth[depth]), slots // tf.shape(ids)[1])
        states = tf.cast(states, tf.float32)  # [pairs, width, hidden]
        # Centring removes most of what marks the pair's language.
        centred = states - _shares(tf.reduce_sum(members, 1, keepdims=True)) @ states
        units = tf.math.l2_normalize(centred, -1)
        cosines = tf.matmul(units, units, transpose_b=True)
        for own, other in ((1, 0), (0, 1)):
            best = tf.reduce_max(tf.where(sides[other][:, None], cosines, -1.0), -1)
            scores.append(tf.reduce_sum(best * weights[:, own], 1))

    first, second = tf.unstack(weights @ centred, num=2, axis=1)
    mean_square = tf.reduce_sum(_shares(tf.reduce_sum(rare, 1)) * tf.reduce_sum(tf.square(centred), -1), 1)
    scores.append(tf.sqrt(tf.math.divide_no_nan(tf.reduce_sum(tf.square(first - second), 1), mean_square)))
    first, second = tf.unstack(_shares(members) @ states, num=2, axis=1)
    last = tf.cast(encoded.last, tf.float32)
    return tf.concat([logits, tf.stack(scores, 1), last, first, second, tf.abs(first - second)], 1)


def _shares(weights: tf.Tensor) -> tf.Tensor:
    return tf.math.divide_no_nan(weights, tf.reduce_sum(weights, -1, keepdims=True))
