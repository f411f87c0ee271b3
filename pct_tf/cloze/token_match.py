"""A second opinion beside the cloze answer: how well the tokens after the mask are matched by those before it."""

import tensorflow as tf
import tf_keras as keras

from pct_tf.backbone.tokenizer import SpecialIds


class TokenMatch(keras.layers.Layer):
    """Label logits that are linear in the match score. The weights are fitted directly, and not by the optimizer."""

    def __init__(self, labels: int, has_share: bool = False) -> None:
        super().__init__(name="token_match")
        with tf.name_scope(self.name):
            self.slopes, self.intercepts = (
                self.add_weight(name, [labels], initializer="zeros", trainable=False)
                for name in ("slopes", "intercepts")
            )
            self.share = self.add_weight("share", [1], initializer="zeros", trainable=False) if has_share else None

    def logits(self, scores: tf.Tensor) -> tf.Tensor:
        """[pairs] -> [pairs, labels]"""
        return scores[:, None] * self.slopes + self.intercepts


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
