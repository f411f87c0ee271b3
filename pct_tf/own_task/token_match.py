"""A second opinion beside the cloze answer: how well the tokens after the mask are matched by those before it."""

import numpy as np
import pandas as pd
import tensorflow as tf

from pct_tf.backbone.encoder import Encoded
from pct_tf.backbone.tokenizer import SpecialIds
from pct_tf.data.samples import sample_evenly, sample_rows
from pct_tf.own_task.fitted_head import FittedHead, head_features
from pct_tf.own_task.match_fit import MOST_PAIRS, fit_match, fit_share, match_depth
from pct_tf.tasks.settings import Settings
from pct_tf.training.pair_model import Tensors
from pct_tf.training.predictor import Predictor


class TokenMatch(FittedHead):
    """Mixes the cloze answer with logits that are linear in the match score. With `fits_share`, the mix is a weight."""

    def __init__(self, labels: int, special: SpecialIds, share: float, fits_share: bool = False) -> None:
        super().__init__(name="token_match")
        self.special = special
        with tf.name_scope(self.name):
            self.slopes, self.intercepts = (
                self.add_weight(name, [labels], initializer="zeros", trainable=False)
                for name in ("slopes", "intercepts")
            )
            self.share = self.add_weight("share", [1], initializer="zeros", trainable=False) if fits_share else share

    def features(self, logits: tf.Tensor, encoded: Encoded, part: Tensors) -> tf.Tensor:
        """The cloze answer's logits, and in a last column the match score."""
        states = encoded.by_depth[match_depth(len(encoded.by_depth))]
        return tf.concat([logits, match_scores(states, part["input_ids"], part["slots"][0], self.special)[:, None]], 1)

    def logits(self, features: tf.Tensor) -> tf.Tensor:
        cloze, scores = tf.split(features, [self.slopes.shape[0], 1], axis=1)
        return (1 - self.share) * cloze + self.share * (scores * self.slopes + self.intercepts)


def question_tokens(input_ids: tf.Tensor, slots: tf.Tensor, special: SpecialIds) -> tuple[tf.Tensor, ...]:
    """Each slot's row of ids, with other questions made padding; which are text; their distance from the slot.

    input_ids [rows, width], slots [n] as row * width + column -> three of [n, width]
    """
    width = tf.shape(input_ids)[1]
    ids = tf.gather(input_ids, slots // width)
    question = tf.cumsum(tf.cast(ids == special.start, tf.int32), axis=1)
    distance = tf.range(width) - (slots % width)[:, None]
    ids = tf.where(question == tf.reduce_sum(tf.where(distance == 0, question, 0), 1, keepdims=True), ids, special.pad)
    # Soft tokens have negative ids.
    is_text = (ids >= 0) & (ids != special.start) & (ids != special.end) & (ids != special.pad) & (distance != 0)
    return ids, is_text, distance


def match_scores(states: tf.Tensor, input_ids: tf.Tensor, slots: tf.Tensor, special: SpecialIds) -> tf.Tensor:
    """The mean, over the tokens after a question's mask, of each one's highest cosine with a token before it.

    This is BERTScore's precision (Zhang et al. 2020) within one question. States are first centred on the question's
    own mean, which removes most of what marks its language. A question with an empty side scores 0.
    states [rows, width, hidden], input_ids [rows, width], slots [n] as row * width + column -> [n]
    """
    _, is_text, distance = question_tokens(input_ids, slots, special)
    states = tf.cast(tf.gather(states, slots // tf.shape(input_ids)[1]), tf.float32)
    before, after = is_text & (distance < 0), is_text & (distance > 0)

    def mean(values: tf.Tensor, chosen: tf.Tensor) -> tf.Tensor:
        count = tf.reduce_sum(tf.cast(chosen, tf.float32), 1)
        return tf.reduce_sum(tf.where(chosen, values, 0.0), 1) / tf.maximum(count, 1.0)

    units = tf.math.l2_normalize(states - mean(states, (before | after)[..., None])[:, None], -1)
    best = tf.reduce_max(tf.where(before[:, None], tf.matmul(units, units, transpose_b=True), -1.0), -1)
    return mean(best, after & tf.reduce_any(before, 1, keepdims=True))


def refit_match(predictor: Predictor, pairs: pd.DataFrame, settings: Settings) -> None:
    """Fit the model's token match, if it has one, on the training pairs."""
    head = getattr(predictor.classifier.model, "fitted_head", None)
    if not isinstance(head, TokenMatch):
        return
    if len(pairs) > MOST_PAIRS:
        pairs = (sample_evenly if settings.balance_labels else sample_rows)(pairs, MOST_PAIRS, settings.seed)
    labels, count = pairs["label"].to_numpy(), head.slopes.shape[0]
    cloze, scores = np.split(predictor.compute_in_training(head_features, pairs), [count], axis=1)
    slopes, intercepts = fit_match(scores[:, 0], labels, count, settings.balance_labels)
    fitted = [slopes, intercepts]
    if settings.fit_match_share:
        fitted.append(np.array([fit_share(cloze, scores * slopes + intercepts, labels, settings.match_share)]))
    head.set_weights(fitted)
