"""The read-out's weights, and the test of whether the texts' order counts, from the pairs' features. No TensorFlow."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import log_softmax, softmax

from pct_tf.backbone.pretrained import Pretrained
from pct_tf.own_task.discriminant import cross_validate, fit_discriminant
from pct_tf.training.batching import balancing_weights

FOLDS = 10
_MATCH_FEATURES = 5
_RIDGE = 24.0
# The length that a centred state has on average, where each logit and each match score has a deviation of 1.
_STATE_LENGTHS = {"slot": 1.5, "means": 2.0, "gap": 3.0}
# Features that vary less than this differ by rounding alone.
_LEAST_SPREAD = 1e-4
# Logits are never scaled by less, so the answers stand even where cross-validation finds them worthless.
_LEAST_SHARPNESS = 0.01


class ReadOutFit(NamedTuple):
    """logits = (features - centre) / spread @ kernel + bias"""

    centre: np.ndarray
    spread: np.ndarray
    kernel: np.ndarray
    bias: np.ndarray

    def logits(self, features: np.ndarray) -> np.ndarray:
        return (features - self.centre) / self.spread @ self.kernel + self.bias

    def blended(self, other: "ReadOutFit", share: float) -> "ReadOutFit":
        """The read-out whose logits are `share` times the other's, and for the rest this one's."""
        kernel = other.kernel * (self.spread / other.spread)[:, None]
        return self._replace(
            kernel=(1 - share) * self.kernel + share * kernel,
            bias=(1 - share) * self.bias + share * other.logits(self.centre),
        )


def match_depths(layers: int) -> tuple[int, int]:
    """Tokens are matched after so many layers: low, where they are still words, and half way, where they have sense."""
    return layers // 6, layers // 2


def token_rarity(pretrained: Pretrained) -> np.ndarray:
    """Each id's weight in the token match, where rare words count for most."""
    return pretrained.tokenizer.surprisals(pretrained.config["vocab_size"]) ** 3


def feature_count(answers: int, hidden: int) -> int:
    return answers + _MATCH_FEATURES + 4 * hidden


def fit_read_out(
    features: np.ndarray, labels: np.ndarray, count: int, hidden: int, folds: np.ndarray
) -> tuple[ReadOutFit, np.ndarray]:
    """Fit the read-out for `count` labels on `pair_features`. Also gives the pairs' cross-validated logits."""
    centre, variance = features.mean(0, dtype=np.float64), features.var(0, dtype=np.float64)
    importance, start = np.ones(len(centre)), len(centre) - 4 * hidden
    for size, length in zip((hidden, 2 * hidden, hidden), _STATE_LENGTHS.values(), strict=True):
        group = slice(start, start := start + size)
        variance[group], importance[group] = variance[group].mean(), length / np.sqrt(size)
    spread = np.maximum(np.sqrt(variance), _LEAST_SPREAD)

    # The solution lies in the span of the pairs, which has fewer dimensions than the features.
    basis, coordinates = np.linalg.qr(((features - centre) / spread * importance).T)
    kernel, bias = fit_discriminant(coordinates.T, labels, count, _RIDGE)
    held_out = cross_validate(coordinates.T, labels, count, _RIDGE, folds)
    sharpness, shift = _fit_confidence(held_out, labels)
    fit = ReadOutFit(centre, spread, sharpness * importance[:, None] * (basis @ kernel), sharpness * (bias + shift))
    return fit, sharpness * (held_out + shift)


def _fit_confidence(logits: np.ndarray, labels: np.ndarray) -> tuple[float, np.ndarray]:
    """The factor and the offsets that make cross-validated logits into honest probabilities, with all labels alike.

    A rare label's mean is the noisiest, and that alone lowers its logit. So the offsets may depend on nothing but the
    labels' counts, and labels that are equally common get none.
    """
    sizes, weights = np.bincount(labels, minlength=logits.shape[1]), balancing_weights(labels)
    rarity = len(labels) / sizes - np.mean(len(labels) / sizes)
    # Platt's soft targets, which keep the factor finite when every pair is right.
    targets = (np.eye(len(sizes))[labels] * sizes.min() + 1 / len(sizes) * 2) / (sizes.min() + 2)

    def loss(values: np.ndarray) -> float:
        return -weights @ np.sum(targets * log_softmax(values[0] * (logits + values[1] * rarity), axis=1), axis=1)

    sharpness, lift = scipy.optimize.minimize(loss, [0.5, 0.0], bounds=[(_LEAST_SHARPNESS, None), (0, None)]).x
    return sharpness, lift * rarity


# The test reads each of this many pairs in both orders.
MOST_ORDER_PAIRS = 200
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
