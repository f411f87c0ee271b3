"""The cross-entropy of each pair, as in Qi et al. (2022). The batch mean is taken by the training step."""

import tensorflow as tf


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
