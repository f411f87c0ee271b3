"""Whether the training pairs show that the order of their two texts does not count. No TensorFlow."""

import numpy as np
from scipy.special import softmax

from pct_tf.models.batching import balancing_weights

# The test reads each of this many pairs in both orders.
MOST_PAIRS = 200
# The lean of one label's pairs, from 0 where they go both ways alike to 1 where all go the same way.
_MOST_LEAN = 0.55
# A read-out that has learned less than this shows nothing of the task.
_LEAST_LEARNED = 0.35


def has_direction(given: np.ndarray, swapped: np.ndarray, labels: np.ndarray, answers: int) -> bool:
    """Whether some label's pairs lean one way, in what the model answers or in which text covers the other.

    `given` and `swapped` are the pairs' features in their two orders, of which the first `answers` are logits.
    """
    first, second = (
        np.column_stack([softmax(each[:, :answers], axis=1), each[:, [answers, answers + 2]]])
        for each in (given, swapped)
    )
    gaps = [(first - second)[labels == label] for label in np.unique(labels)]
    return any((np.abs(own.mean(0)) > _MOST_LEAN * np.sqrt(np.square(own).mean(0))).any() for own in gaps)


def shows_task(logits: np.ndarray, labels: np.ndarray) -> bool:
    return learned_share(logits, labels) >= _LEAST_LEARNED


def learned_share(logits: np.ndarray, labels: np.ndarray) -> float:
    """Measure how far held-out logits get from chance, 0, to a perfect balanced accuracy, 1."""
    chance = 1 / logits.shape[1]
    return (np.average(logits.argmax(1) == labels, weights=balancing_weights(labels)) - chance) / (1 - chance)
