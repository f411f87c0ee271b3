"""An optimisation of encoder.py: the same forward pass from the backbone's weights, without calling its layers.

It computes the last layer only where it is read, the LM head only for the words that are needed, and fuses the
element-wise work. A run takes it only for a backbone that we loaded and nobody has changed: see `fast_obstacle`.
"""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import tensorflow as tf

from pct_tf.backbone.encoder import Encoded, Encoder
from pct_tf.backbone.kernels import StandIn, add_and_norm, attend, dense, gelu, layer_norm, take, tied_lookup
from pct_tf.backbone.weights import fingerprint
from pct_tf.training.dropout import Dropout
from pct_tf.training.pair_model import Tensors


def fast_obstacle(backbone: Any) -> str | None:
    """Say why the fast encoder might not compute what the backbone's own layers do. None if it is known to."""
    if not hasattr(backbone, "as_loaded") or backbone.as_loaded.fingerprint != fingerprint(backbone):
        return "the method changes the backbone's layers"
    return None if (activation := backbone.config.hidden_act) == "gelu" else f"it has hidden_act = {activation!r}"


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
class FastEncoder(Encoder):
    """For XLM-R and BERT. fast_deberta.py has what DeBERTa does otherwise."""

    # Whether XLA compiles the element-wise pieces.
    fuse: bool = False
    # While an export is traced, this may stand in for the word embeddings.
    stand_in: StandIn | None = None

    @property
    def word_embeddings(self) -> tf.Variable:
        return self.stand_in or super().word_embeddings

    def look_up(self, input_ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        if not hasattr(self.backbone, "lm_head") and not hasattr(self.backbone, "mlm"):
            return take(self.word_embeddings, input_ids), None
        return tied_lookup(self.word_embeddings, input_ids)

    def encode(self, part: Tensors, embedded: tf.Tensor, positions: tf.Tensor, dropout: Dropout) -> Encoded:
        visible = self.same_question(part)
        tokens = dropout.token_hashes(positions, visible) if dropout.rate else None
        how = Pass(
            dropout, self.training_precision if dropout.is_training else self.precision, self.fuse, tokens, tokens
        )
        by_depth, distances = self._lower_layers(part, embedded, visible, how, depth=-1)
        states, last, width = by_depth[-1], self.main_layer.encoder.layer[-1], tf.shape(visible)[1]
        # Of the last layer only the asked positions are read, so the other tokens give just keys and values.
        # Their number changes from batch to batch, and would be compiled for again and again, so nothing is fused.
        memory = tuple(take(each, positions // width) for each in self._keys_and_values(last, states))
        states = take(tf.reshape(states, [-1, 1, states.shape[-1]]), positions)
        visible = tf.gather(tf.reshape(visible, [-1, 1, width]), positions)
        distances, how = self._positions_at(distances, positions % width), replace(how, fuse=False)
        if tokens is not None:
            queries = tf.gather(tf.reshape(tokens, [-1, 1]), positions)
            how = replace(how, queries=queries, keys=tf.gather(tokens, positions // width))
        how = how if last.trainable else replace(how, dropout=Dropout())
        return Encoded(tf.squeeze(self._layer(last, states, memory, visible, distances, how), 1), by_depth)

    def states_at_depth(self, input_ids: tf.Tensor, depth: int) -> tf.Tensor:
        part, embedded = {"input_ids": input_ids}, take(self.word_embeddings, input_ids)
        how = Pass(Dropout(), self.precision, False)
        return tf.cast(self._lower_layers(part, embedded, self.same_question(part), how, depth)[0][-1], tf.float32)

    def word_logits(self, states: tf.Tensor, table: tf.Tensor | None, words: np.ndarray | None = None) -> tf.Tensor:
        head = self.backbone.get_lm_head()
        inner = getattr(head, "transform", head)  # XLM-R's head has these two layers itself
        norm = inner.layer_norm if inner is head else inner.LayerNorm
        states, bias = normalized(norm, gelu(dense(inner.dense, states), fuse=False)), head.bias
        if words is not None:
            table, bias = (take(values, tf.constant(words)) for values in (table, bias))
        # Logits reach 60, where bfloat16's steps are a quarter wide: too coarse for the KL term.
        return tf.nn.bias_add(tf.matmul(tf.cast(states, tf.float32), table, transpose_b=True), bias)

    def _lower_layers(
        self, part: Tensors, embedded: tf.Tensor, visible: tf.Tensor, how: Pass, depth: int
    ) -> tuple[list[tf.Tensor], Any]:
        """Give the states before and after each of the first `depth` layers, and what `_embed` says of positions."""
        layers = list(self.main_layer.encoder.layer)
        passes = [how if layer.trainable else Pass(Dropout(), how.dtype, how.fuse) for layer in layers]
        states, positions = self._embed(embedded, part, visible, passes[0])
        states = tf.cast(passes[0].dropout.apply(states, how.queries), how.dtype)
        by_depth = [states]
        for layer, own in zip(layers[:depth], passes, strict=False):
            states = self._layer(layer, states, self._keys_and_values(layer, states), visible, positions, own)
            by_depth.append(states)
        return by_depth, positions

    def _embed(self, embedded: tf.Tensor, part: Tensors, visible: tf.Tensor, how: Pass) -> tuple[tf.Tensor, Any]:
        """Give the first layer's float32 input, before dropout, and whatever `_attend` needs to know of positions."""
        layer, ids = self.main_layer.embeddings, self.embedding_ids(part, visible)
        summed = embedded + take(layer.position_embeddings, ids["position_ids"])
        summed += take(layer.token_type_embeddings, ids.get("token_type_ids", tf.constant([0])))
        return normalized(layer.LayerNorm, summed), None

    def _keys_and_values(self, layer: Any, states: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        attention = layer.attention.self_attention
        return dense(attention.key, states), dense(attention.value, states)

    def _attend(self, layer: Any, states: tf.Tensor, *memory: tf.Tensor, positions: Any, **options: Any) -> tf.Tensor:
        """`memory` is the keys and values, and `options` are those of `kernels.attend`."""
        return attend(dense(layer.attention.self_attention.query, states), *memory, **options)

    def _positions_at(self, positions: Any, columns: tf.Tensor) -> Any:
        """`positions` for when each row has one query, in the given column."""
        return positions

    def _layer(
        self,
        layer: Any,
        states: tf.Tensor,
        memory: tuple[tf.Tensor, ...],
        visible: tf.Tensor,
        positions: Any,
        how: Pass,
    ) -> tf.Tensor:
        heads = self.backbone.config.num_attention_heads
        mask = how.dropout.attention_mask(how.queries, how.keys, heads)
        options = {"visible": visible, "mask": mask, "rate": how.dropout.rate, "heads": heads, "fuse": how.fuse}
        mixed = self._attend(layer, states, *memory, positions=positions, **options)
        states = _output(layer.attention.dense_output, mixed, states, how)
        return _output(layer.bert_output, gelu(dense(layer.intermediate.dense, states), fuse=how.fuse), states, how)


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
