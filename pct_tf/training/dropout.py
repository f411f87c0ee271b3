"""Dropout that holds no random state, and does not depend on how a batch is split or packed.

Whether a unit is dropped is a hash of the seed, the step, the place in the model, the pair, the token's position in
its question, and the unit. So a seed gives the same masks with any accumulation, on any number of devices.
"""

import copy
import itertools
import zlib
from typing import NamedTuple

import tensorflow as tf

# Added to a distance within a row, so that it is not negative.
_LONGEST_ROW = 2**16


class Mask(NamedTuple):
    """A dropout mask before it is expanded: two uint32 hashes that broadcast to the shape of the values."""

    rows: tf.Tensor
    columns: tf.Tensor


class Dropout:
    """The dropout of one forward pass. With no seed, as in prediction, it does nothing."""

    def __init__(self, rate: float = 0.0, seed: tf.Tensor | None = None, pair_numbers: tf.Tensor | None = None) -> None:
        """`seed` is two integers. `pair_numbers` [pairs] are the pairs' rows in the data, and negative for padding."""
        self.is_training = seed is not None
        self.rate = rate if self.is_training else 0.0
        self._sites, self._pair_numbers = itertools.count(1), pair_numbers
        if seed is not None:
            self._step = _hashed(seed[1], _hashed(seed[0]))

    def at_rate(self, rate: float) -> "Dropout":
        """Give the dropout of the same forward pass at another rate."""
        other = copy.copy(self)
        other.rate = rate if self.is_training else 0.0
        return other

    def __call__(self, values: tf.Tensor) -> tf.Tensor:
        """Drop units of `values`, whose first axis runs over the pairs, or over each view's pairs in turn."""
        if not self.rate:
            return values
        shape = tf.shape(values)
        rows = self._questions(shape[0])[0]
        for axis in range(1, values.shape.rank - 1):
            rows = _hashed(tf.range(shape[axis]), rows[..., None])
        if values.shape.rank == 1:
            return tf.squeeze(self.apply(values[:, None], rows), 1)
        return self.apply(values, rows)

    def for_all_pairs(self, values: tf.Tensor, row_numbers: tf.Tensor) -> tf.Tensor:
        """Drop units of a table [rows, units] that the whole batch shares."""
        return self.apply(values, _hashed(row_numbers, self._step)) if self.rate else values

    def apply(self, values: tf.Tensor, rows: tf.Tensor | None) -> tf.Tensor:
        """`rows` holds a hash for each vector along the last axis of `values`."""
        return drop(values, self.unit_mask(rows, values), self.rate)

    def token_hashes(self, positions: tf.Tensor, visible: tf.Tensor) -> tf.Tensor | None:
        """Hash each token of packed rows by its question and its distance from that question's mask. [rows, width]

        `positions` is [views * pairs], and `visible` [rows, width, width] says which tokens share a question.
        """
        if not self.is_training:
            return None
        rows, width = tf.shape(visible)[0], tf.shape(visible)[1]
        questions, is_real = self._questions(tf.shape(positions)[0])
        hashes = _hashed(tf.range(width) - (positions % width)[:, None] + _LONGEST_ROW, questions[:, None])
        is_own = tf.gather(tf.reshape(visible, [-1, width]), positions) & is_real[:, None]
        # Each token has one question, so the sum only moves its hash into place.
        own = tf.where(is_own, tf.bitcast(hashes, tf.int32), 0)
        return tf.bitcast(tf.math.unsorted_segment_sum(own, positions // width, rows), tf.uint32)

    def unit_mask(self, rows: tf.Tensor | None, values: tf.Tensor) -> Mask | None:
        """Make a fresh mask for `values`, given a hash for each of its vectors. None when nothing is dropped."""
        if not self.rate or rows is None:
            return None
        return Mask(rows[..., None] + self._next_site(), _hashed(tf.range(tf.shape(values)[-1])))

    def attention_mask(self, queries: tf.Tensor | None, keys: tf.Tensor | None, heads: int) -> Mask | None:
        """Make a fresh mask [rows, heads, n, width] from the hashes of queries [rows, n] and keys [rows, width]."""
        if not self.rate or queries is None or keys is None:
            return None
        of_heads = tf.stack([self._next_site() for _ in range(heads)])
        return Mask(queries[:, None, :, None] + of_heads[:, None, None], _hashed(keys)[:, None, None, :])

    def _questions(self, count: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
        """Hash `count` questions that run over each view's pairs in turn, and say which are not padding."""
        places, pairs = tf.range(count), tf.shape(self._pair_numbers)[0]
        numbers = tf.gather(self._pair_numbers, places % pairs)
        return _hashed(places // pairs, _hashed(numbers + 1, self._step)), numbers >= 0

    def _next_site(self) -> tf.Tensor:
        return tf.constant(zlib.crc32(str(next(self._sites)).encode()), tf.uint32)


def drop(values: tf.Tensor, mask: Mask | None, rate: float) -> tf.Tensor:
    """This is all element-wise, so a compiled kernel expands the mask as it goes and never stores it."""
    if mask is None:
        return values
    stays = _scrambled(tf.bitwise.bitwise_xor(*mask)) >= tf.constant(int(rate * 2**32), tf.uint32)
    return values * (tf.cast(stays, values.dtype) * (1 / (1 - rate)))


def _hashed(numbers: tf.Tensor, start: tf.Tensor | int = 1) -> tf.Tensor:
    """Hash whole numbers that are not negative, going on from the hash `start`. -> uint32"""
    return _folded(_scrambled(_folded(tf.cast(numbers, tf.uint32) * tf.constant(0x9E3779B9, tf.uint32) + start)))


def _scrambled(bits: tf.Tensor) -> tf.Tensor:
    """Make the high bits depend on all bits. The factors are those of MurmurHash3's finalizer."""
    return _folded(bits * tf.constant(0x85EBCA6B, tf.uint32)) * tf.constant(0xC2B2AE35, tf.uint32)


def _folded(bits: tf.Tensor) -> tf.Tensor:
    return tf.bitwise.bitwise_xor(bits, tf.bitwise.right_shift(bits, tf.constant(16, tf.uint32)))
