"""A linear read-out of new labels from a trained classifier."""

import numpy as np
import tensorflow as tf

from pct_tf.backbone.architecture import Encoded
from pct_tf.backbone.tokenizer import SpecialIds
from pct_tf.cloze.fitted_head import FittedHead
from pct_tf.models.pair_model import Tensors
from pct_tf.nli.features import pair_features
from pct_tf.nli.read_out_fit import feature_count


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
