"""Operations on vectors of numbers or texts, in NumPy. Exports ship this file, so it imports nothing from pct_tf.

graph_arrays.py has the same in TensorFlow ops. Code that takes either as `xp` serves a run and its SavedModel alike.
`groups` gives each item a number below `count`, and patterns must be valid both in Python and in RE2.
"""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np

Vector = Any
Rewrites = Sequence[tuple[str, str]]


class Arrays:
    where: Any = staticmethod(np.where)
    stack: Any = staticmethod(np.stack)
    concatenate: Any = staticmethod(np.concatenate)
    cumsum: Any = staticmethod(np.cumsum)
    flatnonzero: Any = staticmethod(np.flatnonzero)
    count: Any = staticmethod(len)
    # The distinct values, in rising order.
    distinct: Any = staticmethod(np.unique)

    def numbers(self, like: Vector) -> Vector:
        return np.arange(len(like))

    def ints(self, values: Vector) -> Vector:
        return np.asarray(values, int)

    def floats(self, values: Vector) -> Vector:
        return np.asarray(values, float)

    def take(self, values: Vector, places: Vector, axis: int = 0) -> Vector:
        return np.take(values, places, axis)

    def row_max(self, rows: Vector) -> tuple[Vector, Vector]:
        """Give each row's highest value, and its column."""
        return rows.max(1), rows.argmax(1)

    def softmax(self, rows: Vector) -> Vector:
        return np.exp(rows - np.logaddexp.reduce(rows, axis=1, keepdims=True))

    def sums(self, values: Vector, groups: Vector, count: Any) -> Vector:
        sums = np.zeros((count, *values.shape[1:]), values.dtype)
        np.add.at(sums, groups, values)
        return sums

    def first_least(self, values: Vector, groups: Vector, count: Any) -> Vector:
        """Find in each group the first item with the least value. An empty group gets the number of items."""
        found, order = np.full(count, len(values)), np.argsort(values, kind="stable")
        present, firsts = np.unique(groups[order], return_index=True)
        found[present] = order[firsts]
        return found

    def rewrite(self, texts: Vector, rewrites: Rewrites) -> Vector:
        for pattern, replacement in rewrites:
            texts = [re.sub(pattern, replacement, text) for text in texts]
        return np.array(texts, object)

    def matches(self, texts: Vector, pattern: str) -> Vector:
        return np.array([re.fullmatch(pattern, text) is not None for text in texts], bool)

    def lengths(self, texts: Vector) -> Vector:
        return np.array(list(map(len, texts)), int)

    def pieces(self, texts: Vector, pattern: str) -> tuple[Vector, Vector]:
        """Split the texts into matches, which must cover them. Also give the number of each piece's text."""
        found = [re.findall(pattern, text) for text in texts]
        pieces = np.array([piece for own in found for piece in own], object)
        return pieces, np.repeat(np.arange(len(found)), self.lengths(found))

    def cut(self, text: Any, starts: Vector, ends: Vector) -> Vector:
        return np.array([text[start:end] for start, end in zip(starts.tolist(), ends.tolist(), strict=True)], object)

    def join(self, texts: Vector, groups: Vector, count: Any) -> Vector:
        joined = np.full(count, "", object)
        np.add.at(joined, groups, texts)
        return joined

    def vector(self, text: Any) -> Vector:
        return np.array([text], object)
