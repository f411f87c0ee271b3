"""What the token match and the `nli` read-out share: label logits from a model's answer and its states."""

import tensorflow as tf
import tf_keras as keras

from pct_tf.backbone.architecture import Encoded
from pct_tf.models.pair_model import Tensors


class FittedHead(keras.layers.Layer):
    """A linear layer on features of one forward pass. Its weights are solved for, without the optimizer."""

    # If the head's labels are not the model's own, the number of the latter. Their logits are the first features.
    other_answers = 0

    def features(self, logits: tf.Tensor, encoded: Encoded, part: Tensors) -> tf.Tensor:
        """Compute [pairs, features] from the model's own logits and its states."""
        raise NotImplementedError

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        """[pairs, features] -> [pairs, labels]"""
        raise NotImplementedError
