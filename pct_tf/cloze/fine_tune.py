"""The FT baseline: a new head on the state of `<s>`."""

from typing import Any

import tensorflow as tf
import tf_keras as keras

from pct_tf.cloze.transformer import TransformerModel
from pct_tf.models.dropout import Dropout
from pct_tf.models.kernels import dense, take
from pct_tf.models.pair_model import Tensors


class FineTuneModel(TransformerModel):
    """Dropout, dense with tanh, dropout, linear: transformers' own classification head, under its names."""

    def __init__(self, backbone: Any, labels: int, *, dropout: float, seed: int, **options: Any) -> None:
        super().__init__(backbone, uses_lm_head=False, dropout_rate=dropout, seed=seed, **options)
        hidden = backbone.config.hidden_size
        self.head = []
        for index, (name, units) in enumerate((("dense", hidden), ("out_proj", labels))):
            initializer = keras.initializers.RandomNormal(0, backbone.config.initializer_range, seed=seed * 2 + index)
            layer = keras.layers.Dense(units, kernel_initializer=initializer, name=name)
            with tf.name_scope(f"classifier/{name}"):
                layer.build([None, hidden])
            self.head.append(layer)

    @property
    def added_layers(self) -> list[keras.layers.Layer]:
        return list(self.head)

    def slot_states(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        embedded = take(self.network.word_embeddings, part["input_ids"])
        return tf.cast(self._encode(part["input_ids"], embedded, part["slots"][:1], dropout).at_slots, tf.float32)

    def label_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        states = self.slot_states(part, dropout)
        return dense(self.head[1], dropout(tf.tanh(dense(self.head[0], dropout(states)))))
