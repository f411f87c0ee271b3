"""A masked LM that is read at its mask: the logits of words and of labels, with any soft prompt."""

from collections.abc import Sequence
from typing import Any

import tensorflow as tf
import tf_keras as keras

from pct_tf.backbone.architecture import Encoded
from pct_tf.cloze.soft_prompt import SoftPrompt
from pct_tf.cloze.transformer import TransformerModel
from pct_tf.cloze.verbalizer import word_tables
from pct_tf.models.dropout import Dropout
from pct_tf.models.kernels import take, tied_lookup
from pct_tf.models.pair_model import Tensors


class MaskedLMModel(TransformerModel):
    def __init__(
        self,
        backbone: Any,
        label_ids: Sequence[int | Sequence[int]],
        *,
        soft_tokens: int = 0,
        freeze_embeddings: bool = False,
        dropout: float = 0.1,
        precision: str = "float32",
        seed: int = 1,
        loss_names: Sequence[str] = ("loss",),
    ) -> None:
        super().__init__(
            backbone,
            freeze_embeddings=freeze_embeddings,
            precision=precision,
            dropout_rate=dropout,
            seed=seed,
            loss_names=loss_names,
        )
        self.word_ids, self.word_shares = word_tables([label_ids])
        self.soft_prompt = SoftPrompt(soft_tokens, backbone.config.hidden_size, seed) if soft_tokens else None

    @property
    def added_layers(self) -> list[keras.layers.Layer]:
        return [] if self.soft_prompt is None else [self.soft_prompt]

    @property
    def has_words_by_language(self) -> bool:
        return len(self.word_shares) > 1

    def mask_logits(
        self, part: Tensors, dropout: Dropout, views: int, whole_vocabulary: bool
    ) -> tuple[tf.Tensor, tf.Tensor]:
        """Compute the logits that the loss's softmax runs over, and the labels'. Each is [views * pairs, ...]."""
        encoded, table = self._encoded_and_table(part["input_ids"], part["slots"][:views], dropout)
        logits = self._head(encoded.at_slots, table, whole_vocabulary)
        of_words = tf.gather(logits, self.word_ids.ravel(), axis=1) if whole_vocabulary else logits
        of_labels = self._by_label(of_words, part, views)
        return logits if whole_vocabulary else of_labels, of_labels

    def answer(self, part: Tensors, dropout: Dropout) -> tuple[tf.Tensor, Encoded]:
        encoded, table = self._encoded_and_table(part["input_ids"], part["slots"][:1], dropout)
        return self._by_label(self._head(encoded.at_slots, table, whole_vocabulary=False), part, 1), encoded

    def vocabulary_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        """The logit of every word at the mask. [pairs, vocabulary]"""
        encoded, table = self._encoded_and_table(part["input_ids"], part["slots"][:1], dropout)
        return self._head(encoded.at_slots, table, whole_vocabulary=True)

    def best_word_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        """The logit of each label's best word, and in a last column that of any other word. [pairs, labels + 1]"""
        logits = self.vocabulary_logits(part, dropout)
        is_label = tf.reduce_any(tf.range(tf.shape(logits)[1])[:, None] == self.word_ids.ravel(), 1)
        other = tf.reduce_max(tf.where(is_label, logits.dtype.min, logits), 1, keepdims=True)
        return tf.concat([tf.reduce_max(tf.gather(logits, self.word_ids, axis=1), -1), other], 1)

    def _encoded_and_table(self, ids: tf.Tensor, slots: tf.Tensor, dropout: Dropout) -> tuple[Encoded, tf.Tensor]:
        # Soft tokens have the ids -1, -2, ...
        embedded, table = tied_lookup(self.network.word_embeddings, ids)
        if self.soft_prompt is not None:
            embedded = tf.where(ids[..., None] < 0, take(self.soft_prompt.vectors(), tf.maximum(-ids - 1, 0)), embedded)
        return self._encode(ids, embedded, slots, dropout), table

    def _head(self, states: tf.Tensor, table: tf.Tensor, whole_vocabulary: bool) -> tf.Tensor:
        """The logits of every word, [n, vocabulary], or else of the label words, [n, labels * most words]."""
        states, bias = self.network.transform_for_words(states), self.network.word_bias
        if not whole_vocabulary:
            table, bias = (take(values, tf.constant(self.word_ids.ravel())) for values in (table, bias))
        # Logits reach 60, where bfloat16's steps are a quarter wide: too coarse for the KL term.
        return tf.nn.bias_add(tf.matmul(tf.cast(states, tf.float32), table, transpose_b=True), bias)

    def _by_label(self, logits: tf.Tensor, part: Tensors, views: int) -> tf.Tensor:
        """Average each label's words. [views * pairs, labels * most words] -> [views * pairs, labels]"""
        shares = self.word_shares
        if self.has_words_by_language:
            shares = tf.gather(shares, tf.reshape(part["templates"][:views], [-1]))
        return tf.reduce_sum(tf.reshape(logits, [-1, *self.word_ids.shape]) * shares, -1)
