"""An encoder's forward pass over packed rows, on a stock model's weights, giving the final state at chosen slots.

A row holds several questions end to end. Each starts with an id that no text can give, so positions and the
block-diagonal attention mask follow from the ids alone. A plain padded batch is the case of one question a row.
"""

from dataclasses import dataclass, replace
from typing import Any

import tensorflow as tf

from pct_tf.backbone.architecture import Config, Encoded, search_depth
from pct_tf.backbone.tokenizer import SpecialIds
from pct_tf.models.dropout import Dropout
from pct_tf.models.export_tables import StandIn
from pct_tf.models.kernels import add_and_norm, attend, dense, gelu, layer_norm, take


@dataclass(frozen=True)
class Pass:
    """How one forward pass computes. `fuse` compiles the element-wise pieces."""

    dropout: Dropout
    dtype: tf.DType
    fuse: bool
    # With dropout, a hash of each token that is computed, [rows, n], and of each that it attends to, [rows, width].
    queries: tf.Tensor | None = None
    keys: tf.Tensor | None = None


@dataclass(frozen=True)
class Network:
    """All that a method asks of a backbone. A subclass gives what its architecture does otherwise than BERT."""

    stock: Any
    special: SpecialIds
    # While an export is traced, this may stand in for the word embeddings.
    stand_in: StandIn | None = None

    @staticmethod
    def build_stock_model(config: Config, lm_head: bool) -> Any:
        """transformers' masked LM, or its bare encoder."""
        raise NotImplementedError

    @property
    def lm_head(self) -> Any:
        """The stock layer, which holds the words' `bias`."""
        return self.stock.mlm.predictions

    def transform_for_words(self, states: tf.Tensor) -> tf.Tensor:
        """The LM head, up to its product with the word embeddings. [n, hidden] -> [n, hidden]"""
        transform = self.lm_head.transform
        return normalized(transform.LayerNorm, gelu(dense(transform.dense, states), fuse=False))

    def classifier_activation(self, values: tf.Tensor) -> tf.Tensor:
        """What a sequence classifier has between its two layers."""
        return tf.tanh(values)

    def _embed(self, embedded: tf.Tensor, input_ids: tf.Tensor, visible: tf.Tensor, how: Pass) -> tuple[tf.Tensor, Any]:
        """The first layer's float32 input, before dropout, and whatever `_attend` needs to know of positions."""
        raise NotImplementedError

    def _keys_and_values(self, layer: Any, states: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        attention = layer.attention.self_attention
        return dense(attention.key, states), dense(attention.value, states)

    def _attend(self, layer: Any, states: tf.Tensor, *memory: tf.Tensor, positions: Any, **options: Any) -> tf.Tensor:
        """`memory` is the keys and values, and `options` are those of `kernels.attend`."""
        return attend(dense(layer.attention.self_attention.query, states), *memory, **options)

    def _positions_at(self, positions: Any, columns: tf.Tensor) -> Any:
        """`positions` for when each row has one query, in the given column."""
        return positions

    @property
    def encoder(self) -> Any:
        return getattr(self.stock, self.stock.base_model_prefix)

    @property
    def word_embeddings(self) -> tf.Variable:
        return self.stand_in or self.encoder.embeddings.weight

    @property
    def word_bias(self) -> tf.Variable:
        return self.lm_head.bias

    @property
    def other_embeddings(self) -> list[tf.Variable]:
        """The weights that belong with the embedding layer, though the stock model keeps them elsewhere."""
        return []

    def train_embeddings(self, trainable: bool) -> None:
        self.encoder.embeddings.trainable = trainable

    def freeze_layers(self, share: float) -> None:
        """Leave the lowest layers as they are. They then compute as in prediction, with no dropout."""
        layers = self.encoder.encoder.layer
        for layer in layers[: int(share * len(layers))]:
            layer.trainable = False

    def encode(
        self, input_ids: tf.Tensor, embedded: tf.Tensor, slots: tf.Tensor, dropout: Dropout, dtype: tf.DType, fuse: bool
    ) -> Encoded:
        """Packed input_ids [rows, width], their embeddings, and slots [n] as row * width + column."""
        visible = self._visible(input_ids)
        tokens = dropout.token_hashes(slots, visible)
        how = Pass(dropout, dtype, fuse, tokens, tokens)
        by_depth, positions = self._lower_layers(input_ids, embedded, visible, how, depth=-1)
        states, last, width = by_depth[-1], self.encoder.encoder.layer[-1], tf.shape(input_ids)[1]

        # Of the last layer only the slots' states are read, so the other tokens give just keys and values.
        # The number of slots changes from batch to batch, and would be compiled for again and again: no fusing.
        memory = tuple(take(each, slots // width) for each in self._keys_and_values(last, states))
        states = take(tf.reshape(states, [-1, 1, states.shape[-1]]), slots)
        visible = tf.gather(tf.reshape(visible, [-1, 1, width]), slots)
        positions, how = self._positions_at(positions, slots % width), replace(how, fuse=False)
        if tokens is not None:
            queries = tf.gather(tf.reshape(tokens, [-1, 1]), slots)
            how = replace(how, queries=queries, keys=tf.gather(tokens, slots // width))
        return Encoded(tf.squeeze(self._layer(last, states, memory, visible, positions, how), 1), by_depth)

    def search_states(self, input_ids: tf.Tensor, dtype: tf.DType) -> tf.Tensor:
        """Compute every token's state at `search_depth`. [rows, width] -> float32 [rows, width, hidden]"""
        embedded, depth = take(self.word_embeddings, input_ids), search_depth(len(self.encoder.encoder.layer))
        by_depth, _ = self._lower_layers(
            input_ids, embedded, self._visible(input_ids), Pass(Dropout(), dtype, False), depth
        )
        return tf.cast(by_depth[-1], tf.float32)

    def _visible(self, input_ids: tf.Tensor) -> tf.Tensor:
        """Say which tokens belong to the same question. [rows, width] -> [rows, width, width]"""
        starts = tf.cumsum(tf.cast(input_ids == self.special.start, tf.int32), axis=1)
        question = tf.where(input_ids == self.special.pad, 0, starts)
        return question[:, :, None] == question[:, None, :]

    def _lower_layers(
        self, input_ids: tf.Tensor, embedded: tf.Tensor, visible: tf.Tensor, how: Pass, depth: int
    ) -> tuple[list[tf.Tensor], Any]:
        """Give the states before and after each of the first `depth` layers, and the positions."""
        layers = list(self.encoder.encoder.layer)
        passes = [how if layer.trainable else Pass(Dropout(), how.dtype, how.fuse) for layer in layers]
        states, positions = self._embed(embedded, input_ids, visible, passes[0])
        states = tf.cast(passes[0].dropout.apply(states, how.queries), how.dtype)
        by_depth = [states]
        for layer, own in zip(layers[:depth], passes, strict=False):
            states = self._layer(layer, states, self._keys_and_values(layer, states), visible, positions, own)
            by_depth.append(states)
        return by_depth, positions

    def _layer(
        self,
        layer: Any,
        states: tf.Tensor,
        memory: tuple[tf.Tensor, ...],
        visible: tf.Tensor,
        positions: Any,
        how: Pass,
    ) -> tf.Tensor:
        heads = self.stock.config.num_attention_heads
        mask = how.dropout.attention_mask(how.queries, how.keys, heads)
        options = {"visible": visible, "mask": mask, "rate": how.dropout.rate, "heads": heads, "fuse": how.fuse}
        mixed = self._attend(layer, states, *memory, positions=positions, **options)
        states = _output(layer.attention.dense_output, mixed, states, how)
        return _output(layer.bert_output, gelu(dense(layer.intermediate.dense, states), fuse=how.fuse), states, how)


def build_without_pooler(stock: Any, lm_head: Any | None) -> None:
    """Make the weights of a stock model, and of its `lm_head` layer once and for all."""
    getattr(stock, stock.base_model_prefix).pooler = None
    stock.build(None)
    if lm_head is not None:
        # The head makes a new bias of zeros whenever it is built, and Keras builds a layer on its first call.
        lm_head.build = lambda input_shape=None: None


def count_earlier(counted: tf.Tensor) -> tf.Tensor:
    """Count the earlier tokens that are `counted` for each token. [rows, width, width] -> [rows, width]"""
    columns = tf.range(tf.shape(counted)[1])
    return tf.reduce_sum(tf.cast(counted & (columns[None, :] < columns[:, None]), tf.int32), -1)


def normalized(norm: Any, values: tf.Tensor) -> tf.Tensor:
    """`norm` is a Keras LayerNormalization."""
    return layer_norm(values, norm.gamma, norm.beta, norm.epsilon)


def _output(block: Any, inputs: tf.Tensor, residual: tf.Tensor, how: Pass) -> tf.Tensor:
    norm = block.LayerNorm
    return add_and_norm(
        dense(block.dense, inputs),
        residual,
        norm.gamma,
        norm.beta,
        mask=how.dropout.unit_mask(how.queries, residual),
        rate=how.dropout.rate,
        epsilon=norm.epsilon,
        fuse=how.fuse,
    )
