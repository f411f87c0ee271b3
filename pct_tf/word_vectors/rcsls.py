"""Alignment that minimises a relaxed CSLS loss (Joulin et al., 2018)."""

from dataclasses import dataclass

import numpy as np

from pct_tf.progress import progress_bar
from pct_tf.word_vectors.neighbours import NEIGHBOURS, nearest
from pct_tf.word_vectors.procrustes import procrustes

STEPS = 10
FIRST_STEP_SIZE = 10.0
SMALLEST_STEP_SIZE = 1e-3


@dataclass(frozen=True, eq=False)
class Descent:
    mapping: np.ndarray
    # At the Procrustes solution, and after each step.
    losses: list[float]


def _neighbour_means(queries: np.ndarray, keys: np.ndarray) -> np.ndarray:
    """For each query, the mean of the keys with which it has the highest dot products: [queries, dimension]."""
    _, rows = nearest(queries, keys, NEIGHBOURS)
    return sum(keys[column] for column in rows.T) / rows.shape[1]


def rcsls_loss(
    mapping: np.ndarray, sources: np.ndarray, targets: np.ndarray, pairs: np.ndarray
) -> tuple[float, np.ndarray]:
    """The loss and its subgradient. The loss is the mean over pairs (x, y) of

    -2 yᵀWx + the mean of y'ᵀWx over the k nearest targets y' + the mean of yᵀWx' over the k nearest sources x'.
    """
    x, y = sources[pairs[:, 0]], targets[pairs[:, 1]]
    # A word with several translations is searched for once. And yᵀ(Wx') = (Wᵀy)ᵀx', so no table has to be mapped.
    source_rows, source_of_pair = np.unique(pairs[:, 0], return_inverse=True)
    target_rows, target_of_pair = np.unique(pairs[:, 1], return_inverse=True)
    near_targets = _neighbour_means(sources[source_rows] @ mapping.T, targets)[source_of_pair]
    near_sources = _neighbour_means(targets[target_rows] @ mapping, sources)[target_of_pair]
    gradient = ((near_targets - 2 * y).T @ x + y.T @ near_sources) / len(pairs)
    # With the neighbours fixed, the loss is linear in W.
    return float(np.sum(gradient * mapping, dtype=np.float64)), gradient


def clip_singular_values(mapping: np.ndarray) -> np.ndarray:
    """The nearest matrix in the convex hull of the orthogonal ones."""
    left, values, right = np.linalg.svd(mapping)
    return (left * np.minimum(values, 1)) @ right


def rcsls(
    sources: np.ndarray, targets: np.ndarray, pairs: np.ndarray, steps: int = STEPS, constrained: bool = False
) -> Descent:
    """Descend from Procrustes. A step that would not lower the loss is not taken, but tried again at half the size."""
    mapping = procrustes(sources[pairs[:, 0]], targets[pairs[:, 1]])
    loss, gradient = rcsls_loss(mapping, sources, targets, pairs)
    losses, size = [loss], FIRST_STEP_SIZE
    with progress_bar("RCSLS", total=steps, unit=" steps") as bar:
        while len(losses) <= steps and size >= SMALLEST_STEP_SIZE:
            trial = mapping - size * gradient
            if constrained:
                trial = clip_singular_values(trial)
            loss, trial_gradient = rcsls_loss(trial, sources, targets, pairs)
            if loss < losses[-1]:
                mapping, gradient = trial, trial_gradient
                losses.append(loss)
                bar.update()
            else:
                size /= 2
    return Descent(mapping, losses)
