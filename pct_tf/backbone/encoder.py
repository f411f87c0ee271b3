"""XLM-R's forward pass over packed rows, on the stock model's weights, giving the final state at chosen slots.

A row holds several questions end to end. Each starts with `<s>`, an id that no text can give, so positions and the
block-diagonal attention mask follow from the ids alone. A plain padded batch is the case of one question a row.
"""

from dataclasses import dataclass
from typing import Any, NamedTuple

import tensorflow as tf

from pct_tf.backbone.pretrained import match_depth
from pct_tf.backbone.tokenizer import PAD, START
from pct_tf.models.dropout import Dropout
from pct_tf.models.kernels import add_and_norm, attend, gelu, layer_norm, take


class Encoded(NamedTuple):
    # The last layer's. [slots, hidden]
    at_slots: tf.Tensor
    # Every token's, after the layers that the token match reads. [rows, width, hidden]
    middle: tf.Tensor


@dataclass(frozen=True)
class Encoder:
    """One forward pass: `roberta` is a TFXLMRobertaMainLayer, and `fuse` compiles the element-wise pieces."""

    roberta: Any
    dropout: Dropout
    dtype: tf.DType
    fuse: bool

    def __call__(self, input_ids: tf.Tensor, words: tf.Tensor, slots: tf.Tensor) -> Encoded:
        """input_ids [rows, width], their embeddings, and slots [n] as row * width + column."""
        width = tf.shape(input_ids)[1]
        question = tf.where(input_ids == PAD, 0, tf.cumsum(tf.cast(input_ids == START, tf.int32), axis=1))
        visible = question[:, :, None] == question[:, None, :]
        earlier = tf.range(width)[None, :] < tf.range(width)[:, None]
        positions = tf.where(input_ids == PAD, PAD, PAD + 1 + tf.reduce_sum(tf.cast(visible & earlier, tf.int32), -1))

        states = middle = self._embed(words, positions)
        *layers, last = self.roberta.encoder.layer
        for depth, layer in enumerate(layers, 1):
            keys, values = self._keys_and_values(layer, states)
            states = self._layer(layer, states, keys, values, visible, self.fuse)
            if depth == match_depth(len(layers) + 1):
                middle = states

        # Of the last layer only the slots' states are read, so the other tokens give just keys and values.
        # The number of slots changes from batch to batch, and would be compiled for again and again: no fusing.
        keys, values = (take(each, slots // width) for each in self._keys_and_values(last, states))
        states = take(tf.reshape(states, [-1, 1, states.shape[-1]]), slots)
        visible = tf.gather(tf.reshape(visible, [-1, 1, width]), slots)
        return Encoded(tf.squeeze(self._layer(last, states, keys, values, visible, fuse=False), 1), middle)

    def _embed(self, words: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        layer = self.roberta.embeddings
        summed = (
            words + take(layer.position_embeddings, positions) + take(layer.token_type_embeddings, tf.constant([0]))
        )
        normal = layer_norm(summed, layer.LayerNorm.gamma, layer.LayerNorm.beta, layer.LayerNorm.epsilon)
        return tf.cast(self.dropout(normal), self.dtype)

    def _keys_and_values(self, layer: Any, states: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        attention = layer.attention.self_attention
        return dense(attention.key, states), dense(attention.value, states)

    def _layer(
        self, layer: Any, states: tf.Tensor, keys: tf.Tensor, values: tf.Tensor, visible: tf.Tensor, fuse: bool
    ) -> tf.Tensor:
        attention = layer.attention.self_attention
        heads, shape = attention.num_attention_heads, tf.shape(visible)
        keep = self.dropout.keep(tf.stack([shape[0], heads, shape[1], shape[2]]))
        queries = dense(attention.query, states)
        mixed = attend(
            queries, keys, values, visible=visible, keep=keep, rate=self.dropout.rate, heads=heads, fuse=fuse
        )
        states = self._output(layer.attention.dense_output, mixed, states, fuse)
        return self._output(layer.bert_output, gelu(dense(layer.intermediate.dense, states), fuse=fuse), states, fuse)

    def _output(self, block: Any, inputs: tf.Tensor, residual: tf.Tensor, fuse: bool) -> tf.Tensor:
        norm, keep = block.LayerNorm, self.dropout.keep(tf.shape(residual))
        return add_and_norm(
            dense(block.dense, inputs),
            residual,
            norm.gamma,
            norm.beta,
            keep=keep,
            rate=self.dropout.rate,
            epsilon=norm.epsilon,
            fuse=fuse,
        )


def dense(layer: Any, inputs: tf.Tensor) -> tf.Tensor:
    """A Keras Dense layer as one flat matrix product in the inputs' precision, with no activation."""
    flat = tf.reshape(inputs, [-1, inputs.shape[-1]])
    outputs = tf.nn.bias_add(tf.matmul(flat, tf.cast(layer.kernel, inputs.dtype)), tf.cast(layer.bias, inputs.dtype))
    shaped = tf.reshape(outputs, tf.concat([tf.shape(inputs)[:-1], [layer.units]], 0))
    return tf.ensure_shape(shaped, [*inputs.shape[:-1], layer.units])
