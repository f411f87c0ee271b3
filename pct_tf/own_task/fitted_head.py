"""Models that extend the paper's with a fitted head: the token match, or the `nli` read-out.

Each is a subclass, as a user's method is, so the paper's classes know nothing of them.
"""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from pct_tf.backbone.encoder import Encoded
from pct_tf.backbone.transformer_model import TransformerModel
from pct_tf.pct.baselines import FineTuneModel
from pct_tf.pct.model import PCTModel
from pct_tf.training.dropout import Dropout
from pct_tf.training.pair_model import PairModel, Tensors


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


class WithFittedHead(TransformerModel):
    """Answers through its `fitted_head`, once it has been given one."""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        # Not a class attribute, since Keras would then not track its weights.
        self.fitted_head: FittedHead | None = None

    @property
    def added_layers(self) -> list[keras.layers.Layer]:
        return [*super().added_layers, *([] if self.fitted_head is None else [self.fitted_head])]

    def label_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        if self.fitted_head is None:
            return super().label_logits(part, dropout)
        return self.fitted_head.logits(head_features(self, part, dropout))


class MatchingPCT(WithFittedHead, PCTModel):
    """Trains as PCT does, and predicts with the token match beside the cloze answer."""


class ReadOutOfCloze(WithFittedHead, PCTModel):
    """Trains by the cross-entropy of a read-out, which stands on a cloze answer."""

    pair_losses = PairModel.pair_losses


class ReadOutOfClassifier(WithFittedHead, FineTuneModel):
    """Trains by the cross-entropy of a read-out, which stands on a sequence classifier."""


def with_token_match(kind: type) -> type:
    """Put `MatchingPCT` between a user's subclass and PCTModel, so that its `super().label_logits` has the match."""
    return type(kind.__name__, (kind, MatchingPCT), {"__module__": kind.__module__})


def head_features(model: Any, part: Tensors, dropout: Dropout) -> tf.Tensor:
    """Compute the input of the model's fitted head. [pairs, features]"""
    return model.fitted_head.features(*model.answer(part, dropout), part)


def logits_and_answers(model: Any, part: Tensors, dropout: Dropout) -> tf.Tensor:
    """Compute the label logits, and after them those of the labels that the model was first trained on."""
    head = getattr(model, "fitted_head", None)
    if head is None or not head.other_answers:
        return tf.concat([model.label_logits(part, dropout)] * 2, 1)
    features = head_features(model, part, dropout)
    return tf.concat([head.logits(features), features[:, : head.other_answers]], 1)
