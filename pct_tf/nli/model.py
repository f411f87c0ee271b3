"""A trained classifier with a linear read-out of new labels."""

from typing import Any

import numpy as np
import tensorflow as tf
import tf_keras as keras

from pct_tf.backbone.architecture import Encoded
from pct_tf.cloze.transformer import TransformerModel
from pct_tf.models.dropout import Dropout
from pct_tf.models.pair_model import Tensors
from pct_tf.nli.features import pair_features
from pct_tf.nli.read_out_fit import feature_count


class ReadOut(keras.layers.Layer):
    """The weights of `ReadOutFit`. Fine-tuning goes on to train the kernel and the bias."""

    def __init__(self, features: int, labels: int) -> None:
        super().__init__(name="read_out")
        with tf.name_scope(self.name):
            self.centre = self.add_weight("centre", [features], initializer="zeros", trainable=False)
            self.spread = self.add_weight("spread", [features], initializer="ones", trainable=False)
            self.kernel = self.add_weight("kernel", [features, labels], initializer="zeros")
            self.bias = self.add_weight("bias", [labels], initializer="zeros")

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        return tf.matmul((features - self.centre) / self.spread, self.kernel) + self.bias


class NliModel(TransformerModel):
    def __init__(self, base: TransformerModel, answers: int, labels: int, rarity: np.ndarray) -> None:
        """`base` gives `answers` logits. `rarity` is each id's weight in the token match."""
        super().__init__(
            base.backbone,
            freeze_embeddings=not base.network.encoder.embeddings.trainable,
            precision=base.precision.name,
            dropout_rate=base.dropout_rate,
            seed=base.seed,
        )
        self.base, self.rarity, self.answer_count = base, rarity, answers
        self.read_out = ReadOut(feature_count(answers, base.backbone.config.hidden_size), labels)

    @property
    def added_layers(self) -> list[keras.layers.Layer]:
        return [*self.base.added_layers, self.read_out]

    @property
    def fitted_variables(self) -> list[tf.Variable]:
        return self.read_out.non_trainable_weights

    def computing_in(self, *how: Any, **named: Any) -> Any:
        return self.base.computing_in(*how, **named)

    def answer(self, part: Tensors, dropout: Dropout) -> tuple[tf.Tensor, Encoded]:
        return self.base.answer(part, dropout)

    def search_states(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        return self.base.search_states(part, dropout)

    def logits_and_answers(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        features = self.features(part, dropout)
        return tf.concat([self.read_out.logits(features), features[:, : self.answer_count]], 1)

    def features(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        return pair_features(*self.answer(part, dropout), part, self.network.special, tf.constant(self.rarity))

    def label_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        return self.read_out.logits(self.features(part, dropout))
