"""XLM-R's forward pass over packed rows, on the stock model's weights, giving the final state at chosen slots.

A row holds several questions end to end. Each starts with `<s>`, an id that no text can give, so positions and the
block-diagonal attention mask follow from the ids alone. A plain padded batch is the case of one question a row.
"""

from dataclasses import dataclass
from typing import Any

import tensorflow as tf
from transformers import TFXLMRobertaForMaskedLM, XLMRobertaConfig

from pct_tf.backbone.architecture import Config, Encoded
from pct_tf.backbone.xlm_roberta import XLM_ROBERTA
from pct_tf.models.dropout import Dropout
from pct_tf.models.kernels import add_and_norm, attend, dense, gelu, layer_norm, take


@dataclass(frozen=True)
class XLMRobertaNetwork:
    """All that a method asks of a backbone, computed on the variables of a stock transformers model."""

    stock: TFXLMRobertaForMaskedLM

    @staticmethod
    def build_stock_model(config: Config) -> TFXLMRobertaForMaskedLM:
        stock = TFXLMRobertaForMaskedLM(XLMRobertaConfig.from_dict(dict(config)))
        stock.build(None)
        # The head makes a new bias of zeros whenever it is built, and Keras builds a layer on its first call.
        stock.lm_head.build = lambda input_shape=None: None
        return stock

    @property
    def word_embeddings(self) -> tf.Variable:
        return self.stock.roberta.embeddings.weight

    @property
    def word_bias(self) -> tf.Variable:
        return self.stock.lm_head.bias

    def set_trainable(self, *, embeddings: bool, lm_head: bool) -> None:
        if not lm_head:
            # First, since the LM head holds the embeddings and passes this on to them.
            self.stock.lm_head.trainable = False
        self.stock.roberta.embeddings.trainable = embeddings

    def encode(
        self, input_ids: tf.Tensor, embedded: tf.Tensor, slots: tf.Tensor, dropout: Dropout, dtype: tf.DType, fuse: bool
    ) -> Encoded:
        """Packed input_ids [rows, width], their embeddings, and slots [n] as row * width + column."""
        return _ForwardPass(self.stock.roberta, dropout, dtype, fuse)(input_ids, embedded, slots)

    def transform_for_words(self, states: tf.Tensor) -> tf.Tensor:
        """The LM head, up to its product with the word embeddings. [n, hidden] -> [n, hidden]"""
        head, norm = self.stock.lm_head, self.stock.lm_head.layer_norm
        return layer_norm(gelu(dense(head.dense, states), fuse=False), norm.gamma, norm.beta, norm.epsilon)


@dataclass(frozen=True)
class _ForwardPass:
    """`roberta` is a TFXLMRobertaMainLayer, and `fuse` compiles the element-wise pieces."""

    roberta: Any
    dropout: Dropout
    dtype: tf.DType
    fuse: bool

    def __call__(self, input_ids: tf.Tensor, embedded: tf.Tensor, slots: tf.Tensor) -> Encoded:
        width, start, pad = tf.shape(input_ids)[1], XLM_ROBERTA.special.start, XLM_ROBERTA.special.pad
        question = tf.where(input_ids == pad, 0, tf.cumsum(tf.cast(input_ids == start, tf.int32), axis=1))
        visible = question[:, :, None] == question[:, None, :]
        earlier = tf.range(width)[None, :] < tf.range(width)[:, None]
        positions = tf.where(input_ids == pad, pad, pad + 1 + tf.reduce_sum(tf.cast(visible & earlier, tf.int32), -1))

        states = self._embed(embedded, positions)
        by_depth = [states]
        *layers, last = self.roberta.encoder.layer
        for layer in layers:
            keys, values = self._keys_and_values(layer, states)
            states = self._layer(layer, states, keys, values, visible, self.fuse)
            by_depth.append(states)

        # Of the last layer only the slots' states are read, so the other tokens give just keys and values.
        # The number of slots changes from batch to batch, and would be compiled for again and again: no fusing.
        keys, values = (take(each, slots // width) for each in self._keys_and_values(last, states))
        states = take(tf.reshape(states, [-1, 1, states.shape[-1]]), slots)
        visible = tf.gather(tf.reshape(visible, [-1, 1, width]), slots)
        return Encoded(tf.squeeze(self._layer(last, states, keys, values, visible, fuse=False), 1), by_depth)

    def _embed(self, embedded: tf.Tensor, positions: tf.Tensor) -> tf.Tensor:
        layer = self.roberta.embeddings
        summed = (
            embedded + take(layer.position_embeddings, positions) + take(layer.token_type_embeddings, tf.constant([0]))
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
