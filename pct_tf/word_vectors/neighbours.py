"""Nearest neighbours and CSLS (Conneau et al., 2017), a block of scores at a time."""

import numpy as np

from pct_tf.progress import progress_bar

NEIGHBOURS = 10
SCORES_AT_ONCE = 2**26  # 256 MB of float32
GROUP_SIZE = 64


def _top(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """The `k` highest of each row, best first, and their columns."""
    columns = np.argpartition(scores, -k, axis=1)[:, -k:]
    values = np.take_along_axis(scores, columns, axis=1)
    order = np.argsort(-values, axis=1, kind="stable")
    return np.take_along_axis(values, order, axis=1), np.take_along_axis(columns, order, axis=1)


def _top_of_long_rows(scores: np.ndarray, k: int) -> tuple[np.ndarray, np.ndarray]:
    """As `_top`, which on long rows would take longer than the product that made them.

    The k highest scores lie in the k groups with the highest maxima, and taking maxima is one fast pass.
    """
    count, width = scores.shape
    groups = width // GROUP_SIZE
    if groups <= 2 * k:
        return _top(scores, k)
    grouped = groups * GROUP_SIZE  # group g holds columns g, g + groups, g + 2 groups, ...
    _, best_groups = _top(scores[:, :grouped].reshape(count, GROUP_SIZE, groups).max(axis=1), k)
    members = (best_groups[:, :, None] + groups * np.arange(GROUP_SIZE)).reshape(count, -1)
    candidates = np.hstack([members, np.broadcast_to(np.arange(grouped, width), (count, width - grouped))])
    values, places = _top(np.take_along_axis(scores, candidates, axis=1), k)
    return values, np.take_along_axis(candidates, places, axis=1)


def nearest(
    queries: np.ndarray, keys: np.ndarray, k: int, penalty: np.ndarray | None = None
) -> tuple[np.ndarray, np.ndarray]:
    """For each query, the `k` highest of `query · key - penalty[key]`, best first, and their keys: [queries, k]."""
    k = min(k, len(keys))
    step = max(1, min(len(queries), SCORES_AT_ONCE // len(keys)))
    block = np.empty((step, len(keys)), np.result_type(queries, keys))
    values, rows = np.empty((len(queries), k), block.dtype), np.empty((len(queries), k), np.int64)
    for start in progress_bar("neighbours", range(0, len(queries), step), unit=" blocks", leave=False):
        part = queries[start : start + step]
        scores = np.matmul(part, keys.T, out=block[: len(part)])
        if penalty is not None:
            scores -= penalty
        values[start : start + step], rows[start : start + step] = _top_of_long_rows(scores, k)
    return values, rows


def hubness(words: np.ndarray, others: np.ndarray, k: int = NEIGHBOURS) -> np.ndarray:
    """r in CSLS: each word's mean cosine to its `k` nearest words of the other language."""
    return nearest(words, others, k)[0].mean(axis=1)


def csls_nearest(
    queries: np.ndarray, targets: np.ndarray, sources: np.ndarray, k: int
) -> tuple[np.ndarray, np.ndarray]:
    """The `k` best targets of each query by CSLS(x, y) = 2 cos(x, y) - r(x) - r(y), with their scores.

    `sources` is the whole mapped table that the queries come from.
    """
    halves, rows = nearest(queries, targets, k, penalty=hubness(targets, sources) / 2)
    return 2 * halves - hubness(queries, targets)[:, None], rows


def mutual_neighbours(sources: np.ndarray, targets: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The rows of words that are each other's best match by CSLS, [pairs, 2], and every source's best target."""
    forward = nearest(sources, targets, 1, penalty=hubness(targets, sources) / 2)[1][:, 0]
    backward = nearest(targets, sources, 1, penalty=hubness(sources, targets) / 2)[1][:, 0]
    mutual = np.flatnonzero(backward[forward] == np.arange(len(sources)))
    return np.stack([mutual, forward[mutual]], axis=1), forward
