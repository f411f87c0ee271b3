"""The weights of the token match: a logistic regression of the labels on one score. No TensorFlow."""

import numpy as np
from scipy.optimize import minimize
from scipy.special import log_softmax

# Two weights a label need no more pairs than this.
MOST_PAIRS = 1000
# On the slopes of the standardised score, so that a score which separates a few pairs by chance stays modest.
_L2 = 2.0
# Scores that vary less than this differ by rounding alone.
_LEAST_SPREAD = 1e-3


def match_depth(layers: int) -> int:
    """The token match reads the states after this many layers: higher ones turn to predicting a language's words."""
    return 2 * layers // 3


def fit_match(scores: np.ndarray, labels: np.ndarray, label_count: int) -> tuple[np.ndarray, np.ndarray]:
    """Each label's slope and intercept."""
    centre, spread = scores.mean(dtype=np.float64), max(scores.std(dtype=np.float64), _LEAST_SPREAD)
    features = np.stack([(scores - centre) / spread, np.ones(len(scores))], 1)
    targets = np.eye(label_count)[labels]
    # The intercepts' slight penalty keeps that of a label with no pair finite.
    penalty = np.array([[_L2], [0.01]])

    def objective(flat: np.ndarray) -> tuple[float, np.ndarray]:
        weights = flat.reshape(2, label_count)
        log_answers = log_softmax(features @ weights, axis=1)
        gradient = features.T @ (np.exp(log_answers) - targets) + penalty * weights
        return (penalty * weights**2).sum() / 2 - (targets * log_answers).sum(), gradient.ravel()

    slopes, intercepts = minimize(objective, np.zeros(2 * label_count), jac=True, method="BFGS").x.reshape(2, -1)
    return (slopes / spread).astype(np.float32), (intercepts - slopes * centre / spread).astype(np.float32)
