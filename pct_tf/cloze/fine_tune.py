"""The FT baseline: a classifier's head on the state of the first token."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from pct_tf.backbone.architecture import Encoded
from pct_tf.backbone.pretrained import Pretrained
from pct_tf.cloze.transformer import TransformerModel
from pct_tf.models.dropout import Dropout
from pct_tf.models.kernels import dense, take
from pct_tf.models.pair_model import Tensors


class FineTuneModel(TransformerModel):
    """Two dense layers, each after dropout: transformers' own classification head, under its names."""

    def __init__(self, backbone: Any, labels: int, *, dropout: float, seed: int, **options: Any) -> None:
        super().__init__(backbone, dropout_rate=dropout, seed=seed, **options)
        hidden = backbone.config.hidden_size
        self.head = []
        for index, (name, units) in enumerate(zip(self.architecture.classifier_layers, (hidden, labels), strict=True)):
            initializer = keras.initializers.RandomNormal(0, backbone.config.initializer_range, seed=seed * 2 + index)
            layer = keras.layers.Dense(units, kernel_initializer=initializer, name=name.replace(".", "_"))
            with tf.name_scope(name.replace(".", "/")):
                layer.build([None, hidden])
            self.head.append(layer)

    def take_head(self, pretrained: Pretrained, labels: Sequence[str]) -> None:
        """Start from a classifier's inner layer or BERT's pooler and, if it has these labels, from the outer one."""
        has_inner = pretrained.has(f"{self.architecture.classifier_layers[0]}.weight")
        rows = (slice(None) if has_inner else None, pretrained.label_rows(labels))
        for layer, name, chosen in zip(self.head, self.architecture.classifier_layers, rows, strict=True):
            if chosen is not None:
                layer.kernel.assign(pretrained.read(f"{name}.weight")[chosen].T)
                layer.bias.assign(pretrained.read(f"{name}.bias")[chosen])

    @property
    def added_layers(self) -> list[keras.layers.Layer]:
        return list(self.head)

    def answer(self, part: Tensors, dropout: Dropout) -> tuple[tf.Tensor, Encoded]:
        embedded = take(self.network.word_embeddings, part["input_ids"])
        encoded = self._encode(part["input_ids"], embedded, part["slots"][:1], dropout)
        inner = dense(self.head[0], dropout(tf.cast(encoded.at_slots, tf.float32)))
        return dense(self.head[1], dropout(self.network.classifier_activation(inner))), encoded
