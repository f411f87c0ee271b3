"""The forward pass through a stock transformers model's own layers, over packed rows.

A row holds several questions end to end. Each starts with an id that no text can give, so the position ids and the
block-diagonal attention mask follow from the ids alone. A padded batch is the case of one question a row.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
import tensorflow as tf
import tf_keras as keras

from pct_tf.backbone.architectures import ARCHITECTURES, Architecture
from pct_tf.backbone.kernels import dense, take
from pct_tf.backbone.tokenizer import SpecialIds
from pct_tf.errors import InputError
from pct_tf.training.dropout import Dropout, drop
from pct_tf.training.pair_model import Tensors


class Encoded(NamedTuple):
    # The last layer's states at the positions that were asked for. [positions, hidden]
    last: tf.Tensor
    # Every token's state after each layer but the last, with the embeddings first. Each is [rows, width, hidden].
    by_depth: list[tf.Tensor]


@dataclass(frozen=True)
class Encoder:
    """Calls the backbone's embedding layer, its stack of encoder layers and its LM head."""

    backbone: Any
    special: SpecialIds
    # The type in which matrices are multiplied, in prediction and in training.
    precision: tf.DType
    training_precision: tf.DType

    @property
    def main_layer(self) -> Any:
        return getattr(self.backbone, self.backbone.base_model_prefix)

    @property
    def architecture(self) -> Architecture:
        return ARCHITECTURES[self.backbone.config.model_type]

    @property
    def word_embeddings(self) -> tf.Variable:
        return self.main_layer.embeddings.weight

    def look_up(self, input_ids: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor | None]:
        """Give the ids' word embeddings, and any table that `word_logits` needs. A negative id reads row 0."""
        return take(self.word_embeddings, tf.maximum(input_ids, 0)), None

    def encode(self, part: Tensors, embedded: tf.Tensor, positions: tf.Tensor, dropout: Dropout) -> Encoded:
        """Encode `part["input_ids"]` [rows, width]. `positions` [n] are the tokens to read, as row * width + column."""
        visible = self.same_question(part)
        with _calls_replaced(self._replacements(dropout, dropout.token_hashes(positions, visible))):
            *by_depth, last = self._hidden_states(part, embedded, visible, dropout.is_training)
        return Encoded(take(tf.reshape(last, [-1, last.shape[-1]]), positions), by_depth)

    def states_at_depth(self, input_ids: tf.Tensor, depth: int) -> tf.Tensor:
        """Compute every token's state after `depth` layers. [rows, width] -> float32 [rows, width, hidden]"""
        part = {"input_ids": input_ids}
        return self._hidden_states(part, self.look_up(input_ids)[0], self.same_question(part), False)[depth]

    def word_logits(self, states: tf.Tensor, table: tf.Tensor | None, words: np.ndarray | None = None) -> tf.Tensor:
        """Run the LM head. [n, hidden] -> float32 [n, vocabulary], or [n, words] for the ids in `words`"""
        head = self.backbone.lm_head if hasattr(self.backbone, "lm_head") else self.backbone.mlm
        logits = head(states[None])[0]
        return logits if words is None else tf.gather(logits, words, axis=1)

    def same_question(self, part: Tensors) -> tf.Tensor:
        """Say which tokens belong to the same question, and so may attend to each other. [rows, width, width]"""
        ids, question = part["input_ids"], part.get("attention_mask")
        if question is None:
            starts = tf.cumsum(tf.cast(ids == self.special.start, tf.int32), axis=1)
            question = tf.where(ids == self.special.pad, 0, starts)
        return question[:, :, None] == question[:, None, :]

    def embedding_ids(self, part: Tensors, visible: tf.Tensor) -> Tensors:
        """Count the `position_ids` and `token_type_ids` that the architecture has from each question's start."""
        ids, first = part["input_ids"], self.architecture.first_position
        if first is None:
            return {}
        found = {"position_ids": tf.where(ids == self.special.pad, max(first - 1, 0), first + _count_earlier(visible))}
        if self.architecture.has_token_types:
            separators = _count_earlier(visible & (ids == self.special.end)[:, None])
            found["token_type_ids"] = part.get("token_type_ids", tf.minimum(separators, 1))
        return found

    def _hidden_states(self, part: Tensors, embedded: tf.Tensor, visible: tf.Tensor, training: bool) -> list[tf.Tensor]:
        for layer in (self.backbone, self.main_layer):
            if "call" in vars(layer) or not type(layer).call.__module__.startswith("transformers."):
                raise InputError(
                    f"{type(layer).__name__}.call was replaced, and would be passed over: the model calls the "
                    "backbone's embeddings, encoder and LM head. Change one of those, or any layer inside them."
                )
        stack = self.main_layer.encoder
        states = self.main_layer.embeddings(
            None, inputs_embeds=embedded, training=training, **self.embedding_ids(part, visible)
        )
        options: dict[str, Any] = {"attention_mask": tf.cast(visible, tf.int32)}
        if self.architecture.first_position is not None:  # DeBERTa has another signature than BERT and XLM-R
            options = dict.fromkeys(("encoder_hidden_states", "encoder_attention_mask", "past_key_values", "use_cache"))
            options |= {"attention_mask": tf.where(visible, 0.0, -1e9)[:, None], "head_mask": [None] * len(stack.layer)}
        options |= {"output_attentions": False, "output_hidden_states": True, "return_dict": True}
        output = stack(hidden_states=states, training=training, **options)
        return [*output.hidden_states[:-1], output.last_hidden_state]

    def _replacements(self, dropout: Dropout, tokens: tf.Tensor | None) -> dict[Any, Callable[..., tf.Tensor]]:
        """Give the stock dropout layers our reproducible masks, and have the dense layers multiply in our precision."""
        blocks, config = list(self.main_layer.encoder.layer), self.backbone.config
        precision = self.training_precision if dropout.is_training else self.precision
        calls: dict[Any, Callable[..., tf.Tensor]] = {}
        # A frozen block computes as in prediction, and the embeddings follow the first one.
        for owner, block in zip([self.main_layer.embeddings, *blocks], [blocks[0], *blocks], strict=True):
            for layer in (each for each in owner._flatten_layers() if "call" not in vars(each)):
                if type(layer) is keras.layers.Dense and layer.built and layer.use_bias and precision != tf.float32:
                    calls[layer] = partial(_dense_in, precision, layer)
                elif layer.name in ("dropout", "pos_dropout") or type(layer) is keras.layers.Dropout:
                    rate = getattr(layer, "rate", getattr(layer, "drop_prob", 0.0))
                    is_usual = rate in (config.hidden_dropout_prob, config.attention_probs_dropout_prob)
                    own = dropout.at_rate((dropout.rate if is_usual else rate) * block.trainable)
                    calls[layer] = partial(_dropped, own, tokens)
        return calls


@contextmanager
def _calls_replaced(calls: dict[Any, Callable[..., tf.Tensor]]) -> Iterator[None]:
    for layer, call in calls.items():
        vars(layer)["call"] = tf.autograph.experimental.do_not_convert(call)
    try:
        yield
    finally:
        for layer in calls:
            del vars(layer)["call"]


def _dense_in(precision: tf.DType, layer: Any, inputs: tf.Tensor) -> tf.Tensor:
    return layer.activation(tf.cast(dense(layer, tf.cast(inputs, precision)), inputs.dtype))


def _dropped(dropout: Dropout, tokens: tf.Tensor | None, inputs: tf.Tensor, training: bool | None = None) -> tf.Tensor:
    """Drop units of token states (rank 3), of attention shares (rank 4), or of a table that all pairs share."""
    if inputs.shape.rank == 3:
        return dropout.apply(inputs, tokens)
    if inputs.shape.rank == 4:
        return drop(inputs, dropout.attention_mask(tokens, tokens, inputs.shape[1]), dropout.rate)
    return dropout.for_all_pairs(inputs, tf.range(tf.shape(inputs)[0]))


def _count_earlier(counted: tf.Tensor) -> tf.Tensor:
    """Count the earlier tokens that are `counted` for each token. [rows, width, width] -> [rows, width]"""
    columns = tf.range(tf.shape(counted)[1])
    return tf.reduce_sum(tf.cast(counted & (columns[None, :] < columns[:, None]), tf.int32), -1)
