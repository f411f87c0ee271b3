"""PCT (Qi et al. 2022): ask each pair in two languages' templates, and make the two answers agree.

With one question a pair, the same class is the prompting baselines.
"""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.cloze.sampling import default_views
from pct_tf.cloze.standalone import StandaloneModel
from pct_tf.errors import InputError
from pct_tf.models.dropout import Dropout
from pct_tf.models.losses import answer_distribution, cross_entropy
from pct_tf.models.pair_model import Tensors

_PCT_LOSSES = ("loss", "original_loss", "augmented_loss", "consistency_loss")


class PCTModel(StandaloneModel):
    """A TFXLMRobertaForMaskedLM that answers each pair's original and augmented question, and makes them agree.

    Compile it with an optimizer alone, and fit it on `pct_tf.make_dataset(...)`. Calling it gives label logits.
    `label_ids` holds an id or several for each label, whose logit is the mean of theirs. `options` are those of
    `MaskedLMModel`, such as `dropout` and `seed`.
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
        **options: Any,
    ) -> None:
        super().__init__(backbone, label_ids, loss_names=_PCT_LOSSES if augmented else _PCT_LOSSES[:1], **options)
        self.augmented = augmented
        self.consistency_weight = consistency_weight
        self.whole_vocabulary = whole_vocabulary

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
        """Equation 4: KL(p||q) + KL(q||p), the sum of (p - q)(log p - log q). Each [pairs, words] -> [pairs]"""
        return tf.reduce_sum((tf.exp(log_p) - tf.exp(log_q)) * (log_p - log_q), axis=-1)

    def loss_terms(self, original_logits: tf.Tensor, augmented_logits: tf.Tensor, answer: tf.Tensor) -> Tensors:
        """Compute each pair's `loss`, which is minimised, and any other terms to log. All are [pairs]."""
        log_p, log_q = answer_distribution(original_logits), answer_distribution(augmented_logits)  # equation 1
        original, augmented = cross_entropy(log_p, answer), cross_entropy(log_q, answer)  # equations 2 and 3
        consistency = self.consistency(log_p, log_q)  # equation 4
        loss = original + augmented + self.consistency_weight * consistency  # equation 5, whose weight is 1
        return dict(zip(_PCT_LOSSES, (loss, original, augmented, consistency), strict=True))

    def pair_losses(self, part: Tensors, dropout: Dropout) -> tuple[Tensors, tf.Tensor]:
        """Compute each pair's losses, as the mean over its further views, and the original question's label logits."""
        logits, of_labels = self.mask_logits(part, dropout, self.view_count, self.whole_vocabulary)
        answer = tf.gather(self.word_ids, part["labels"]) if self.whole_vocabulary else part["labels"]
        original, *others = tf.split(logits, self.view_count)
        terms = [self.loss_terms(original, other, answer) for other in others]
        terms = terms or [{"loss": cross_entropy(answer_distribution(original), answer)}]
        losses = {name: tf.add_n([each[name] for each in terms]) / len(terms) for name in terms[0]}
        return losses, tf.split(of_labels, self.view_count)[0]

    def train_step(self, batch: Tensors) -> Tensors:
        """Take one step down the batch mean of `pair_losses`. `PairModel` shares the batch among the devices."""
        if "labels" not in batch or (batch["slots"].shape[1] or self.view_count) < self.view_count:
            raise InputError(
                f"this model trains on {self.view_count} labelled question(s) a pair. Make the dataset with "
                "training=True and model=THE_MODEL."
            )
        return super().train_step(batch)
