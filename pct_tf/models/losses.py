"""Equations 1 to 5 of Qi et al. (2022), for each pair. The batch mean is taken by the training step."""

from collections.abc import Callable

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


def symmetric_kl(log_p: tf.Tensor, log_q: tf.Tensor) -> tf.Tensor:
    """Equation 4: KL(p||q) + KL(q||p), which is the sum of (p - q)(log p - log q). -> [pairs]"""
    return tf.reduce_sum((tf.exp(log_p) - tf.exp(log_q)) * (log_p - log_q), axis=-1)


def pct_losses(
    original_logits: tf.Tensor,
    augmented_logits: tf.Tensor,
    answer: tf.Tensor,
    consistency_weight: float = 1.0,
    divergence: Callable[[tf.Tensor, tf.Tensor], tf.Tensor] = symmetric_kl,
) -> dict[str, tf.Tensor]:
    """Equation 5 under the key `loss`, and its three terms. The paper's consistency weight is 1."""
    log_p, log_q = answer_distribution(original_logits), answer_distribution(augmented_logits)
    original, augmented = cross_entropy(log_p, answer), cross_entropy(log_q, answer)
    consistency = divergence(log_p, log_q)
    return {
        "loss": original + augmented + consistency_weight * consistency,
        "original_loss": original,
        "augmented_loss": augmented,
        "consistency_loss": consistency,
    }
