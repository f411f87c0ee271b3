"""Orthogonal alignment from a dictionary, with the refinement of Conneau et al. (2017)."""

from dataclasses import dataclass

import numpy as np

from pct_tf.progress import progress_bar
from pct_tf.word_vectors.neighbours import mutual_neighbours

REFINEMENTS = 5
FREQUENT_WORDS = 10_000


@dataclass(frozen=True, eq=False)
class Refinement:
    mapping: np.ndarray
    # For each round from 0: the mean cosine between a frequent source word and its best target by CSLS.
    criteria: list[float]
    chosen_round: int


def procrustes(sources: np.ndarray, targets: np.ndarray) -> np.ndarray:
    """The orthogonal W that brings each Wx closest to its y: U Vᵀ from the SVD of Yᵀ X. Rows are paired."""
    left, _, right = np.linalg.svd((targets.T @ sources).astype(np.float64))
    return (left @ right).astype(sources.dtype)


def refined_procrustes(
    sources: np.ndarray, targets: np.ndarray, pairs: np.ndarray, refinements: int = REFINEMENTS
) -> Refinement:
    """Round 0 fits `pairs`, [pairs, 2] rows of the two tables; each later one fits the last one's mutual neighbours.

    The round is chosen by MUSE's criterion, which needs no dictionary.
    """
    frequent_sources, frequent_targets = sources[:FREQUENT_WORDS], targets[:FREQUENT_WORDS]
    mappings, criteria = [], []
    for _ in progress_bar("Procrustes", range(refinements + 1), unit=" rounds"):
        mappings.append(procrustes(sources[pairs[:, 0]], targets[pairs[:, 1]]))
        mapped = frequent_sources @ mappings[-1].T
        pairs, best = mutual_neighbours(mapped, frequent_targets)
        criteria.append(float(np.einsum("ij,ij->i", mapped, frequent_targets[best]).mean()))
    chosen = int(np.argmax(criteria))
    return Refinement(mappings[chosen], criteria, chosen)
