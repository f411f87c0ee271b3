"""A linear classifier in closed form: discriminant analysis with a ridge, and equal priors. No TensorFlow.

All features are [pairs, features], and all labels [pairs].
"""

import numpy as np
from scipy.linalg import solve


def fit_discriminant(
    features: np.ndarray, labels: np.ndarray, count: int, ridge: float
) -> tuple[np.ndarray, np.ndarray]:
    """The kernel [features, count] and the bias [count]. `ridge` is added to the scatter within labels."""
    members = np.eye(count)[labels]
    sizes = members.sum(0)
    means = members.T @ features / np.maximum(sizes, 1)[:, None]
    residuals = features - means[labels]
    scatter = residuals.T @ residuals + ridge * np.eye(features.shape[1])
    kernel = len(labels) * solve(scatter, means.T, assume_a="pos")
    return kernel, -np.sum(means.T * kernel, 0) / 2


def cross_validate(features: np.ndarray, labels: np.ndarray, count: int, ridge: float, folds: np.ndarray) -> np.ndarray:
    """Each pair's logits from the fit to all other folds. [pairs, count]"""
    logits = np.empty((len(labels), count))
    for held in (folds == fold for fold in np.unique(folds)):
        kernel, bias = fit_discriminant(features[~held], labels[~held], count, ridge)
        logits[held] = features[held] @ kernel + bias
    return logits
