"""The baselines' own parts: FT's classification head, and the soft prompt of SP and MP (Zhao and Schütze 2021)."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from pct_tf.backbone.architectures import DEBERTA_V2
from pct_tf.backbone.encoder import Encoded
from pct_tf.backbone.kernels import dense, gelu
from pct_tf.backbone.pretrained import Pretrained
from pct_tf.backbone.transformer_model import TransformerModel
from pct_tf.training.dropout import Dropout
from pct_tf.training.pair_model import Tensors


class FineTuneModel(TransformerModel):
    """FT: two dense layers on the first token's state. This is transformers' classification head, under its names."""

    def __init__(self, backbone: Any, labels: int, **options: Any) -> None:
        super().__init__(backbone, **options)
        hidden, seed = backbone.config.hidden_size, self.seed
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
        encoder = self.encoder
        encoded = encoder.encode(part, encoder.look_up(part["input_ids"])[0], part["slots"][0], dropout)
        inner = dense(self.head[0], dropout(tf.cast(encoded.last, tf.float32)))
        inner = gelu(inner, fuse=False) if self.architecture is DEBERTA_V2 else tf.tanh(inner)
        return dense(self.head[1], dropout(inner)), encoded


class SoftPrompt(keras.layers.Layer):
    """A table of `count` vectors, through a one-layer BiLSTM and linear, ReLU, linear."""

    def __init__(self, count: int, hidden: int, seed: int) -> None:
        super().__init__(name="soft_prompt")

        def uniform(offset: int) -> keras.initializers.Initializer:
            return keras.initializers.RandomUniform(-(hidden**-0.5), hidden**-0.5, seed=seed * 16 + offset)

        self.cells = [
            keras.layers.LSTMCell(
                hidden, kernel_initializer=uniform(i), recurrent_initializer=uniform(i + 2), name=name
            )
            for i, name in enumerate(("forward", "backward"))
        ]
        self.inner = keras.layers.Dense(hidden, kernel_initializer=uniform(4), name="inner")
        self.outer = keras.layers.Dense(hidden, kernel_initializer=uniform(5), name="outer")
        with tf.name_scope(self.name):
            self.table = self.add_weight(
                "table", [count, hidden], initializer=keras.initializers.RandomNormal(0, 1, seed)
            )
            for layer, inputs in zip([*self.cells, self.inner, self.outer], (1, 1, 2, 1), strict=True):
                with tf.name_scope(layer.name):
                    layer.build([None, inputs * hidden])

    def vectors(self) -> tf.Tensor:
        """[count, hidden]"""
        rows = tf.split(tf.convert_to_tensor(self.table), self.table.shape[0])
        forward, backward = _unroll(self.cells[0], rows), _unroll(self.cells[1], rows[::-1])[::-1]
        states = tf.concat([tf.concat(forward, 0), tf.concat(backward, 0)], 1)
        return dense(self.outer, tf.nn.relu(dense(self.inner, states)))


def _unroll(cell: keras.layers.LSTMCell, rows: list[tf.Tensor]) -> list[tf.Tensor]:
    outputs, state = [], [tf.zeros([1, cell.units])] * 2
    for row in rows:
        output, state = cell(row, state, training=False)
        outputs.append(output)
    return outputs
