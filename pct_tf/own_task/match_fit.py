"""The weights of the token match: a logistic regression of the labels on one score. No TensorFlow."""

import numpy as np
import scipy
from scipy.special import expit, log_softmax

from pct_tf.training.batching import balancing_weights

# Two weights a label need no more pairs than this.
MOST_PAIRS = 1000
# On the slopes of the standardised score, so that a score which separates a few pairs by chance stays modest.
_L2 = 2.0
# Scores that vary less than this differ by rounding alone.
_LEAST_SPREAD = 1e-3
# The match may overrule this share of the training pairs that the cloze answer has learned.
_MOST_LOST = 0.05


def match_depth(layers: int) -> int:
    """The token match reads the states after this many layers: higher ones turn to predicting a language's words."""
    return 2 * layers // 3


def fit_match(
    scores: np.ndarray, labels: np.ndarray, label_count: int, balanced: bool = False
) -> tuple[np.ndarray, np.ndarray]:
    """Each label's slope and intercept."""
    counts = balancing_weights(labels)[:, None] if balanced else 1.0
    centre, spread = scores.mean(dtype=np.float64), max(scores.std(dtype=np.float64), _LEAST_SPREAD)
    features = np.stack([(scores - centre) / spread, np.ones(len(scores))], 1)
    targets = np.eye(label_count)[labels] * counts
    # The intercepts' slight penalty keeps that of a label with no pair finite.
    penalty = np.array([[_L2], [0.01]])

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(2, label_count)
        log_answers = log_softmax(features @ weights, axis=1)
        gradient = features.T @ (np.exp(log_answers) * counts - targets) + penalty * weights
        return (penalty * weights**2).sum() / 2 - (targets * log_answers).sum(), gradient.ravel()

    slopes, intercepts = scipy.optimize.minimize(
        objective, np.zeros(2 * label_count), jac=True, method="BFGS"
    ).x.reshape(2, -1)
    return (slopes / spread).astype(np.float32), (intercepts - slopes * centre / spread).astype(np.float32)


def fit_share(cloze: np.ndarray, matched: np.ndarray, labels: np.ndarray, most: float) -> float:
    """The match's share, from both opinions' logits for the training pairs. Each is [pairs, labels].

    It is `most` times the probability that the match tells the labels apart at all, by Akaike's criterion, and is
    then lowered until the match overrules little of what the cloze answer has learned.
    """
    weights, rows, count = balancing_weights(labels), np.arange(len(labels)), cloze.shape[1]
    # What the labels' shares alone explain is no merit of the match.
    gain = log_softmax(matched - matched.mean(0), axis=1)[rows, labels] + np.log(count)
    evidence = expit(weights @ gain * len(labels) / (weights @ weights) - (count - 1))

    def accuracy(share: float) -> float:
        return np.average(((1 - share) * cloze + share * matched).argmax(1) == labels, weights=weights)

    shares = np.linspace(most * evidence, 0, 41)
    return float(next(share for share in shares if accuracy(share) >= accuracy(0) - _MOST_LOST))
