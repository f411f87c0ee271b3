"""The read-out's weights, from the training pairs' features. No TensorFlow."""

from typing import NamedTuple

import numpy as np
import scipy
from scipy.special import log_softmax

from pct_tf.backbone.pretrained import Pretrained
from pct_tf.models.batching import balancing_weights
from pct_tf.models.discriminant import cross_validate, fit_discriminant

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
    """The read-out for `count` labels, and the pairs' cross-validated logits. `features` are as in features.py."""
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
