"""PCT and, with one view of each pair, the prompting baselines."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tf_keras as keras

from pct_tf.backbone.architecture import Encoded
from pct_tf.cloze.match_fit import match_depth
from pct_tf.cloze.sampling import default_views
from pct_tf.cloze.soft_prompt import SoftPrompt
from pct_tf.cloze.standalone import StandaloneModel
from pct_tf.cloze.token_match import TokenMatch, match_scores
from pct_tf.cloze.verbalizer import word_tables
from pct_tf.models.dropout import Dropout
from pct_tf.models.kernels import take, tied_lookup
from pct_tf.models.losses import answer_distribution, cross_entropy, pct_losses, symmetric_kl
from pct_tf.models.pair_model import Tensors

_PCT_LOSSES = ("loss", "original_loss", "augmented_loss", "consistency_loss")


class PCTModel(StandaloneModel):
    """A TFXLMRobertaForMaskedLM that answers each pair's original and augmented question, and makes them agree.

    Compile it with an optimizer alone, and fit it on `pct_tf.make_dataset(...)`. Calling it gives label logits.
    `label_ids` holds an id or several for each label, whose logit is the mean of theirs.
    For another loss, override `consistency` or `loss_terms`. For other data, override `views` or `label_words`.
    """

    def __init__(
        self,
        backbone: Any,
        label_ids: Sequence[int | Sequence[int]],
        *,
        augmented: bool = True,
        consistency_weight: float = 1.0,
        whole_vocabulary: bool = True,
        soft_tokens: int = 0,
        match_share: float = 0.0,
        fit_match_share: bool = False,
        freeze_embeddings: bool = False,
        dropout: float = 0.1,
        precision: str = "float32",
        seed: int = 1,
    ) -> None:
        super().__init__(
            backbone,
            freeze_embeddings=freeze_embeddings,
            precision=precision,
            dropout_rate=dropout,
            seed=seed,
            loss_names=_PCT_LOSSES if augmented else _PCT_LOSSES[:1],
        )
        self.word_ids, self.word_shares = word_tables([label_ids])
        self.match_share = match_share
        self.token_match = TokenMatch(len(label_ids), fit_match_share) if match_share else None
        self.augmented = augmented
        self.consistency_weight = consistency_weight
        self.whole_vocabulary = whole_vocabulary
        self.soft_prompt = SoftPrompt(soft_tokens, backbone.config.hidden_size, seed) if soft_tokens else None

    @property
    def added_layers(self) -> list[keras.layers.Layer]:
        return [layer for layer in (self.token_match, self.soft_prompt) if layer is not None]

    def views(
        self, pairs: pd.DataFrame, other_language: Callable[[], np.ndarray], random: np.random.Generator
    ) -> list[pd.DataFrame]:
        """List the ways to ask the training pairs: a table for each, in which `language` chooses the template.

        `other_language()` draws for each pair a language of the prompt that is not its own.
        """
        return default_views(pairs, other_language, random, self.augmented)

    def label_words(self, language: str) -> Mapping[str, Sequence[str]] | None:
        """Give each label's words for questions in this language's template, or None for the task's own."""
        return None

    def consistency(self, log_p: tf.Tensor, log_q: tf.Tensor) -> tf.Tensor:
        """How far a pair's two answers disagree, from their log-softmaxed logits. Each [pairs, words] -> [pairs]"""
        return symmetric_kl(log_p, log_q)

    def loss_terms(self, original_logits: tf.Tensor, augmented_logits: tf.Tensor, answer: tf.Tensor) -> Tensors:
        """Each pair's `loss`, which is minimised, and any other terms to log. All are [pairs]."""
        return pct_losses(original_logits, augmented_logits, answer, self.consistency_weight, self.consistency)

    def pair_losses(self, part: Tensors, dropout: Dropout) -> tuple[Tensors, tf.Tensor]:
        """Compute each pair's losses, as the mean over its further views. The token match is fitted apart."""
        encoded, table = self._encoded_and_table(part["input_ids"], part["slots"][: self.view_count], dropout)
        logits = self._head(encoded.at_slots, table, self.whole_vocabulary)  # [views * pairs, words]
        of_words = tf.gather(logits, self.word_ids.ravel(), axis=1) if self.whole_vocabulary else logits
        of_labels = self._by_label(of_words, part, self.view_count)
        answer = tf.gather(self.word_ids, part["labels"]) if self.whole_vocabulary else part["labels"]
        original, *others = tf.split(logits if self.whole_vocabulary else of_labels, self.view_count)
        terms = [self.loss_terms(original, other, answer) for other in others]
        terms = terms or [{"loss": cross_entropy(answer_distribution(original), answer)}]
        losses = {name: tf.add_n([each[name] for each in terms]) / len(terms) for name in terms[0]}
        return losses, tf.split(of_labels, self.view_count)[0]

    def answer(self, part: Tensors, dropout: Dropout) -> tuple[tf.Tensor, Encoded]:
        encoded, table = self._encoded_and_table(part["input_ids"], part["slots"][:1], dropout)
        return self._by_label(self._head(encoded.at_slots, table, whole_vocabulary=False), part, 1), encoded

    def label_logits(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        logits, encoded = self.answer(part, dropout)
        if self.token_match is None:
            return logits
        share = self.match_share if self.token_match.share is None else self.token_match.share
        return (1 - share) * logits + share * self.token_match.logits(self._match(encoded, part))

    def match_scores(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        """The token match's score of each pair. [pairs]"""
        return self.answer_and_match(part, dropout)[:, -1]

    def answer_and_match(self, part: Tensors, dropout: Dropout) -> tf.Tensor:
        """The cloze answer's logits, and in a last column the token match's score. [pairs, labels + 1]"""
        logits, encoded = self.answer(part, dropout)
        return tf.concat([logits, self._match(encoded, part)[:, None]], 1)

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
        embedded, table = tied_lookup(self.network.word_embeddings, tf.maximum(ids, 0))
        if self.soft_prompt is not None:
            embedded = tf.where(ids[..., None] < 0, take(self.soft_prompt.vectors(), tf.maximum(-ids - 1, 0)), embedded)
        return self._encode(ids, embedded, slots, dropout), table

    def _match(self, encoded: Encoded, part: Tensors) -> tf.Tensor:
        states = encoded.by_depth[match_depth(len(encoded.by_depth))]
        return match_scores(states, part["input_ids"], part["slots"][0], self.network.special)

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
