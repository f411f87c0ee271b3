"""PCT (Qi et al. 2022): ask each pair in two languages' templates, and make the two answers agree.

One training step reads from top to bottom: `train_step`, `pair_losses`, `mask_logits`, and equations 1 to 5 in
`loss_terms`. With one question a pair, the same class is the prompting baselines DP, SP and MP.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf
import tf_keras as keras

from pct_tf.backbone.encoder import Encoded
from pct_tf.backbone.kernels import take
from pct_tf.pct.baselines import SoftPrompt
from pct_tf.pct.keras_api import KerasAPI
from pct_tf.pct.questions import default_views, word_tables
from pct_tf.training.dropout import Dropout
from pct_tf.training.pair_model import Losses, Tensors

_PCT_LOSSES = ("loss", "original_loss", "augmented_loss", "consistency_loss")


class PCTModel(KerasAPI):
    """Wraps a TFXLMRobertaForMaskedLM, its `backbone`, which answers each question at the mask.

    Compile it with an optimizer alone, and fit it on `pct_tf.make_dataset(...)`. Calling it gives label logits.
    `label_ids` holds an id or several for each label, whose logit is the mean of theirs. `options` are
    `freeze_embeddings`, `dropout`, `precision` and `seed`.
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
        **options: Any,
    ) -> None:
        super().__init__(backbone, loss_names=_PCT_LOSSES if augmented else _PCT_LOSSES[:1], **options)
        self.augmented = augmented
        self.consistency_weight = consistency_weight
        self.whole_vocabulary = whole_vocabulary
        self.word_ids, self.word_shares = word_tables([label_ids])
        self.soft_prompt = SoftPrompt(soft_tokens, backbone.config.hidden_size, self.seed) if soft_tokens else None

    def train_step(self, data: Any) -> Tensors:
        """Take one step of Algorithm 1: down the batch mean of both cross-entropies and the KL term."""

        def gradients_of(part: Tensors, dropout: Dropout) -> tuple[list[tf.Tensor], Losses]:
            with tf.GradientTape() as tape:
                losses, label_logits = self(part, training=True, dropout=dropout)  # runs `pair_losses`
                loss = self.share_of_batch_mean(losses["loss"], part)
            return tape.gradient(loss, self.trainable_variables), (losses, label_logits)

        gradients, totals = self.accumulate(gradients_of, self.as_batch(data, views=self.view_count))
        self.optimizer.apply_gradients(zip(gradients, self.trainable_variables, strict=True))
        return self.update_metrics(totals)

    def pair_losses(self, part: Tensors, dropout: Dropout) -> Losses:
        """Compute each pair's losses, as the mean over its further views, and the original question's label logits."""
        logits, of_labels, _ = self.mask_logits(part, dropout, self.view_count, self.whole_vocabulary)
        answer = tf.gather(self.word_ids, part["labels"]) if self.whole_vocabulary else part["labels"]
        original, *others = tf.split(logits, self.view_count)
        terms = [self.loss_terms(original, other, answer) for other in others]
        terms = terms or [{"loss": cross_entropy(answer_distribution(original), answer)}]
        losses = {name: tf.add_n([each[name] for each in terms]) / len(terms) for name in terms[0]}
        return losses, tf.split(of_labels, self.view_count)[0]

    def mask_logits(
        self, part: Tensors, dropout: Dropout, views: int, whole_vocabulary: bool
    ) -> tuple[tf.Tensor, tf.Tensor, Encoded]:
        """Run the backbone on the first `views` questions of each pair, and read it at their masks.

        Gives the logits that the softmax runs over and those of the labels, each [views * pairs, ...], and the states.
        """
        encoder, ids, words = self.encoder, part["input_ids"], self.word_ids.ravel()
        embedded, table = encoder.look_up(ids)
        if self.soft_prompt is not None:  # soft tokens have the ids -1, -2, ...
            embedded = tf.where(ids[..., None] < 0, take(self.soft_prompt.vectors(), tf.maximum(-ids - 1, 0)), embedded)
        encoded = encoder.encode(part, embedded, tf.reshape(part["slots"][:views], [-1]), dropout)
        logits = encoder.word_logits(encoded.last, table, None if whole_vocabulary else words)

        of_words, shares = tf.gather(logits, words, axis=1) if whole_vocabulary else logits, self.word_shares
        if self.has_words_by_language:
            shares = tf.gather(shares, tf.reshape(part["templates"][:views], [-1]))
        of_labels = tf.reduce_sum(tf.reshape(of_words, [-1, *self.word_ids.shape]) * shares, -1)
        return logits if whole_vocabulary else of_labels, of_labels, encoded

    def loss_terms(self, original_logits: tf.Tensor, augmented_logits: tf.Tensor, answer: tf.Tensor) -> Tensors:
        """Compute each pair's `loss`, which is minimised, and any other terms to log. All are [pairs]."""
        log_p, log_q = answer_distribution(original_logits), answer_distribution(augmented_logits)  # equation 1
        original, augmented = cross_entropy(log_p, answer), cross_entropy(log_q, answer)  # equations 2 and 3
        consistency = self.consistency(log_p, log_q)  # equation 4
        loss = original + augmented + self.consistency_weight * consistency  # equation 5, whose weight is 1
        return dict(zip(_PCT_LOSSES, (loss, original, augmented, consistency), strict=True))

    def consistency(self, log_p: tf.Tensor, log_q: tf.Tensor) -> tf.Tensor:
        """Equation 4: KL(p||q) + KL(q||p), the sum of (p - q)(log p - log q). Each [pairs, words] -> [pairs]"""
        return tf.reduce_sum((tf.exp(log_p) - tf.exp(log_q)) * (log_p - log_q), axis=-1)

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

    def answer(self, part: Tensors, dropout: Dropout) -> tuple[tf.Tensor, Encoded]:
        return self.mask_logits(part, dropout, views=1, whole_vocabulary=False)[1:]

    def call(self, batch: Any, training: bool | None = None, dropout: Dropout | None = None) -> Any:
        """Compute label logits, [pairs, labels], for a batch of `make_dataset` or a tokenizer's padded one.

        Given `dropout`, compute one micro-batch's `pair_losses` instead, with those of `add_loss` and of regularizers.
        That happens here because Keras collects them only during a call.
        """
        if dropout is None:
            return super().call(self.as_batch(batch))
        losses, logits = self.pair_losses(batch, dropout)
        added = sum(tf.reduce_sum(tf.cast(each, tf.float32)) for each in self.losses)
        return {**losses, "loss": losses["loss"] + added}, logits

    @property
    def added_layers(self) -> list[keras.layers.Layer]:
        return [] if self.soft_prompt is None else [self.soft_prompt]


def answer_distribution(logits: tf.Tensor) -> tf.Tensor:
    """Equation 1, as logarithms, in float32 whatever the model computes in. [pairs, words] -> [pairs, words]"""
    return tf.nn.log_softmax(tf.cast(logits, tf.float32))


def cross_entropy(log_answers: tf.Tensor, answer: tf.Tensor) -> tf.Tensor:
    """Equations 2 and 3. [pairs, words], [pairs] -> [pairs]

    With an answer of [pairs, several], it is the mean over each pair's distinct words.
    """
    several = answer[:, None] if answer.shape.rank == 1 else answer
    is_answer = tf.reduce_any(tf.range(tf.shape(log_answers)[-1]) == several[..., None], axis=1)
    count = tf.maximum(tf.reduce_sum(tf.cast(is_answer, tf.float32), axis=-1), 1.0)
    return -tf.reduce_sum(tf.where(is_answer, log_answers, 0.0), axis=-1) / count
