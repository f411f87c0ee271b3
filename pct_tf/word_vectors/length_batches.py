"""Sentences as rows of the vector table, in batches of similar length so that little of a batch is padding."""

import math
from collections.abc import Iterator
from dataclasses import dataclass, field

import numpy as np
import tensorflow as tf

from pct_tf.training.batching import PADDING_PAIR, Batch, BatchPlan, Layout, deal, targets
from pct_tf.training.datasets import batch_dataset, targets_spec
from pct_tf.word_vectors.piece_table import similar_pieces
from pct_tf.word_vectors.vector_table import PADDING

SIDES = ("premise", "hypothesis")
# Training sorts this many batches at a time by length.
_POOL = 32
# Prediction runs this many pairs at a time on each device.
_PREDICTED = 128


@dataclass(frozen=True, eq=False)
class Sentences:
    """All sentences' ids end to end, and each one's number of words."""

    ids: np.ndarray
    lengths: np.ndarray
    starts: np.ndarray = field(init=False)

    def __post_init__(self) -> None:
        object.__setattr__(self, "starts", np.cumsum(self.lengths) - self.lengths)

    def padded(self, members: np.ndarray, width: int | None) -> np.ndarray:
        """[*members.shape, width], by default as wide as the longest. A PADDING_PAIR is all padding."""
        lengths = np.where(members == PADDING_PAIR, 0, self.lengths[members])
        places = np.arange(width or max(1, lengths.max()))
        real = places < lengths[..., None]
        ids = np.full(real.shape, PADDING, np.int32)
        ids[real] = self.ids[(self.starts[members][..., None] + places)[real]]
        return ids


Pairs = dict[str, Sentences]  # by side


@dataclass(frozen=True, eq=False)
class LengthPlan(BatchPlan):
    """Batches whose premises are of similar length. Not their hypotheses, whose length hints at the label."""

    lengths: np.ndarray = field(kw_only=True)

    def epoch(self, epoch: int) -> list[np.ndarray]:
        generator = np.random.default_rng([self.seed, 0, epoch])
        shuffled, size = generator.permutation(self.pair_count), self.batch_size
        pools = np.split(shuffled, range(_POOL * size, self.pair_count, _POOL * size))
        rows = np.concatenate([pool[np.argsort(self.lengths[pool], kind="stable")] for pool in pools])
        return [rows[index * size : (index + 1) * size] for index in generator.permutation(self.steps_per_epoch)]


class CodeSwitching:
    """Replaces a share of the training pieces with similar ones. Most of those are translations."""

    def __init__(self, matrix: np.ndarray, pairs: Pairs, share: float) -> None:
        self._ids = np.unique(np.concatenate([[PADDING], *(pairs[side].ids for side in SIDES)]))
        self._similar, self._share = similar_pieces(matrix, self._ids).astype(np.int32), share

    def __call__(self, ids: np.ndarray, members: np.ndarray, key: list[int]) -> np.ndarray:
        """Each pair draws from `key` and its own number, so how the batch is split does not matter."""
        draws = np.stack([np.random.default_rng([*key, pair + 1]).random(ids.shape[-1]) for pair in members.flat])
        draws = draws.reshape(ids.shape) / self._share
        similar = self._similar[np.searchsorted(self._ids, ids), (draws % 1 * self._similar.shape[1]).astype(int)]
        return np.where((draws < 1) & (ids != PADDING), similar, ids)


def _batch(
    pairs: Pairs, rows: np.ndarray, parts: int, places: int | None, widths: dict[str, int]
) -> tuple[np.ndarray, Batch]:
    """Each part's pairs, and their ids. Where no `places` or `widths` are given, it is as small as it can be."""
    members = deal(rows, pairs["premise"].lengths[rows], parts, places or math.ceil(len(rows) / parts))
    return members, {side: pairs[side].padded(members, widths.get(side)) for side in SIDES}


def training_dataset(
    pairs: Pairs,
    labels: np.ndarray,
    plan: BatchPlan,
    layout: Layout,
    first_step: int = 0,
    switch: CodeSwitching | None = None,
) -> tf.data.Dataset:
    """Every step from `first_step` to the end of the plan."""
    plan = LengthPlan(**vars(plan), lengths=pairs["premise"].lengths)
    places = math.ceil(plan.batch_size / layout.micro_batches) if layout.fixed_shapes else None
    widths = {side: max(1, int(pairs[side].lengths.max())) for side in SIDES if layout.fixed_shapes}

    def batches() -> Iterator[Batch]:
        for epoch, rows in plan.batches(first_step):
            members, batch = _batch(pairs, rows, layout.micro_batches, places, widths)
            if switch:
                batch = {side: switch(batch[side], members, [plan.seed, epoch, n]) for n, side in enumerate(SIDES)}
            yield batch | targets(members, labels, plan.balanced)

    spec = {side: tf.TensorSpec([layout.micro_batches, places, widths.get(side)], tf.int32) for side in SIDES}
    return batch_dataset(batches, spec | targets_spec(layout.micro_batches, places), plan.steps - first_step)


def prediction_batches(pairs: Pairs, layout: Layout, max_length: int) -> Iterator[tuple[np.ndarray, Batch]]:
    """Batches with a part for each replica, each with its pairs' numbers: [parts, places], padded with PADDING_PAIR."""
    # By premise length in steps of four words, and within a step by hypothesis length.
    order = np.lexsort((pairs["hypothesis"].lengths, pairs["premise"].lengths // 4))
    size = _PREDICTED * layout.replicas
    places, widths = (_PREDICTED, dict.fromkeys(SIDES, max_length)) if layout.fixed_shapes else (None, {})
    for start in range(0, len(order), size):
        yield _batch(pairs, order[start : start + size], layout.replicas, places, widths)
