"""Which pairs make each batch, and how a batch is split among devices. No TensorFlow.

A batch is a dict of arrays whose first axis runs over its micro-batches, which users' methods know as `part`.
A micro-batch is what one device computes at one time: there is one for each replica and each step of accumulation.
"""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from pct_tf.tasks.settings import Settings

Batch = dict[str, np.ndarray]
# Stands for a pair's number in a place of a micro-batch that holds no pair.
PADDING_PAIR = -1


@dataclass(frozen=True)
class Layout:
    """How each batch is split for the devices."""

    replicas: int = 1
    accumulation: int = 1
    # Every batch has the same shape, as a TPU needs.
    fixed_shapes: bool = False
    # With fixed shapes, a training batch is padded to this many rows of tokens, so that it fits a compiled step.
    least_rows: int = 0

    @property
    def micro_batches(self) -> int:
        return self.replicas * self.accumulation


@dataclass(frozen=True)
class BatchPlan:
    """Algorithm 1 of the paper: batches are cut once, and their order is shuffled each epoch.

    The plan is a pure function of its fields, so a resumed run needs only the number of its step.
    """

    pair_count: int
    batch_size: int
    epochs: int
    seed: int
    # Cut new batches each epoch.
    recut: bool = False
    # Each label weighs the same in all, however few pairs it has.
    balanced: bool = False

    @property
    def steps_per_epoch(self) -> int:
        return math.ceil(self.pair_count / self.batch_size)

    @property
    def steps(self) -> int:
        return self.steps_per_epoch * self.epochs

    def epoch(self, epoch: int) -> list[np.ndarray]:
        """The row numbers of each batch of an epoch, in order."""
        rows = np.random.default_rng([self.seed, 0, epoch if self.recut else 0]).permutation(self.pair_count)
        order = np.random.default_rng([self.seed, 1, epoch]).permutation(self.steps_per_epoch)
        return [rows[index * self.batch_size : (index + 1) * self.batch_size] for index in order]

    def batches(self, first_step: int = 0) -> Iterator[tuple[int, np.ndarray]]:
        """The epoch and the row numbers of every step from `first_step` on."""
        first_epoch, skip = divmod(first_step, self.steps_per_epoch)
        for epoch in range(first_epoch, self.epochs):
            for rows in self.epoch(epoch)[skip if epoch == first_epoch else 0 :]:
                yield epoch, rows


def batch_plan(settings: Settings, pair_count: int) -> BatchPlan:
    return BatchPlan(
        pair_count, settings.batch_size, settings.epochs, settings.seed, settings.recut_batches, settings.balance_labels
    )


def deal(rows: np.ndarray, sizes: np.ndarray, micro_batches: int, places: int) -> np.ndarray:
    """Share `rows` among micro-batches so that their `sizes` add up alike. -> [micro-batches, places], padded"""
    dealt = np.full(micro_batches * places, PADDING_PAIR)
    dealt[: len(rows)] = rows[np.argsort(-sizes, kind="stable")]
    rounds = dealt.reshape(places, micro_batches)
    rounds[1::2] = rounds[1::2, ::-1]
    return rounds.T


def targets(dealt: np.ndarray, labels: np.ndarray, balanced: bool = False) -> Batch:
    """Make a batch's `labels`, `weights` and `pair_numbers`, each [micro-batches, places].

    A pair weighs one over the number of pairs in the whole batch, and padding weighs nothing. So the weighted losses
    of all micro-batches add up to the batch mean, however the batch is split. A pair's number seeds its dropout.
    """
    real = dealt != PADDING_PAIR
    weights = real / real.sum() * (balancing_weights(labels)[dealt] if balanced else 1.0)
    return {
        "labels": np.where(real, labels[dealt], 0).astype(np.int32),
        "weights": weights.astype(np.float32),
        "pair_numbers": dealt.astype(np.int32),
    }


def balancing_weights(labels: np.ndarray) -> np.ndarray:
    """A weight for each pair, with a mean of 1 and the same total for each label that occurs."""
    counts = np.bincount(labels)
    return len(labels) / np.count_nonzero(counts) / counts[labels]
