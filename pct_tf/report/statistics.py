"""Intervals and tests for accuracies whose pairs are not independent."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
import scipy  # which loads each of its parts, some of them slow, on first use

REPLICATES = 2000
# With fewer clusters than this, a percentile interval is far too narrow.
FEWEST_CLUSTERS = 20
_WEIGHTS_AT_ONCE = 2_000_000


def premise_clusters(table: pd.DataFrame) -> np.ndarray:
    """Number the rows, from 0, so that rows with one premise or one `pair_id` share a number."""
    premises, _ = pd.factorize(table["premise"], use_na_sentinel=False)
    known = (table["pair_id"].fillna("") != "").to_numpy()
    pairs, _ = pd.factorize(table["pair_id"][known])
    rows = len(table)
    links = scipy.sparse.coo_array((np.ones(len(pairs)), (premises[known], rows + pairs)), shape=(2 * rows, 2 * rows))
    _, components = scipy.sparse.csgraph.connected_components(links, directed=False)
    return pd.factorize(components[premises])[0]


def resampled_means(values: Sequence[np.ndarray], clusters: Sequence[np.ndarray]) -> np.ndarray:
    """Each group's mean value as whole clusters are drawn with replacement, one draw serving all groups.

    `values` and `clusters` hold an array [pairs] for each group. Returns [REPLICATES, groups], with NaN where a draw
    missed a group. The seed is fixed, so the same pairs always give the same interval.
    """
    distinct = np.unique(np.concatenate(clusters))
    size = len(distinct)
    places = [np.searchsorted(distinct, numbers) for numbers in clusters]
    sums = np.stack([np.bincount(place, value, size) for place, value in zip(places, values, strict=True)], axis=1)
    counts = np.stack([np.bincount(place, minlength=size) for place in places], axis=1).astype(float)
    generator = np.random.default_rng(0)
    block = max(1, _WEIGHTS_AT_ONCE // size)
    means = []
    for start in range(0, REPLICATES, block):
        draws = generator.integers(size, size=(min(block, REPLICATES - start), size))
        weights = np.stack([np.bincount(draw, minlength=size) for draw in draws]).astype(float)
        with np.errstate(invalid="ignore"):
            means.append((weights @ sums) / (weights @ counts))
    return np.concatenate(means)


def accuracy_interval(replicates: np.ndarray, accuracy: float, pairs: int, clusters: int) -> list[float]:
    """The 95% percentile interval, or Wilson's where resampling has too little to work on."""
    if clusters >= FEWEST_CLUSTERS:
        low, high = np.nanquantile(replicates, [0.025, 0.975])
        if high - low > 1e-9:
            return [float(low), float(high)]
    # scipy's Wilson interval takes a whole number of successes, which a mean over languages is not.
    spread = scipy.stats.norm.ppf(0.975) ** 2 / pairs
    centre = (accuracy + spread / 2) / (1 + spread)
    half = np.sqrt(spread * accuracy * (1 - accuracy) + spread**2 / 4) / (1 + spread)
    return [float(np.clip(centre - half, 0, accuracy)), float(np.clip(centre + half, accuracy, 1))]


def paired_t_test(first: np.ndarray, second: np.ndarray) -> float | None:
    """The two-tailed p-value over languages, as in Qi et al. None where the differences do not vary."""
    if len(first) < 2 or np.ptp(np.subtract(first, second)) < 1e-12:
        return None
    return float(scipy.stats.ttest_rel(first, second).pvalue)


def welch_t_test(first: np.ndarray, second: np.ndarray) -> float | None:
    """The two-tailed p-value over two systems' seeds. None where either has only one, or neither's seeds vary."""
    if min(len(first), len(second)) < 2 or max(np.ptp(first), np.ptp(second)) < 1e-12:
        return None
    # From the moments, since ttest_ind warns of lost precision where one system's seeds all score the same.
    moments = [value for each in (first, second) for value in (np.mean(each), np.std(each, ddof=1), len(each))]
    return float(scipy.stats.ttest_ind_from_stats(*moments, equal_var=False).pvalue)


def paired_bootstrap(gains: Sequence[np.ndarray], clusters: Sequence[np.ndarray]) -> tuple[list[float], float] | None:
    """The 95% interval and two-tailed p-value of a mean gain over groups. None where there are too few clusters.

    `gains` holds, for each group, one system's correctness minus the other's, pair by pair.
    """
    if len(np.unique(np.concatenate(clusters))) < FEWEST_CLUSTERS:
        return None
    replicates = np.nanmean(resampled_means(gains, clusters), axis=1).round(12)
    tail = min(np.sum(replicates <= 0), np.sum(replicates >= 0))
    return np.quantile(replicates, [0.025, 0.975]).tolist(), float(min(1, 2 * (tail + 1) / (REPLICATES + 1)))


def interval_with_seeds(
    mean: float, values: Sequence[np.ndarray], clusters: Sequence[np.ndarray], *seeds: Sequence[float]
) -> list[float] | None:
    """The 95% interval of a mean or of a difference, over both the choice of test pairs and that of seeds.

    `values` are as for `resampled_means`, and `seeds` holds each system's score by seed. The bootstrap's variance is
    added to that of each system's mean, with Welch and Satterthwaite's degrees of freedom.
    None where a system has one seed, or there are too few clusters.
    """
    if min(map(len, seeds)) < 2 or len(np.unique(np.concatenate(clusters))) < FEWEST_CLUSTERS:
        return None
    of_seeds = [np.var(scores, ddof=1) / len(scores) for scores in seeds]
    variance = np.var(np.nanmean(resampled_means(values, clusters), axis=1)) + sum(of_seeds)
    doubt = sum(each**2 / (len(scores) - 1) for each, scores in zip(of_seeds, seeds, strict=True))
    half = scipy.stats.t.ppf(0.975, variance**2 / doubt if doubt > 1e-30 else np.inf) * np.sqrt(variance)
    return [float(mean - half), float(mean + half)]
