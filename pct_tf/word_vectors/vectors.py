"""A table of word vectors."""

import unicodedata
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from pct_tf.word_vectors.words import fold

MAX_WORDS = 200_000


def unit_length(matrix: np.ndarray) -> np.ndarray:
    """Rows scaled to length 1, in float32. A row of zeros stays as it is."""
    matrix = np.asarray(matrix, np.float32)
    lengths = np.sqrt(np.einsum("ij,ij->i", matrix, matrix))
    return matrix / np.where(lengths > 0, lengths, 1)[:, None]


def spelling(word: str) -> str:
    """One spelling for the forms of a word that differ only in case, or in how accents are encoded."""
    return unicodedata.normalize("NFC", fold(word))


@dataclass(frozen=True, eq=False)
class WordVectors:
    """Words from the most frequent down, and their vectors of unit length: float32 [words, dimension]."""

    words: Sequence[str]
    matrix: np.ndarray

    def __len__(self) -> int:
        return len(self.words)

    @property
    def dimension(self) -> int:
        return self.matrix.shape[1]

    @cached_property
    def rows(self) -> dict[str, int]:
        """The row of each `spelling`. Where a table has both `Haus` and `haus`, the more frequent stands for both."""
        rows: dict[str, int] = {}
        for row, word in enumerate(self.words):
            rows.setdefault(spelling(word), row)
        return rows

    def mapped(self, mapping: np.ndarray) -> "WordVectors":
        """Each vector x as Wx, at unit length again. `mapping` is W: [target dimension, dimension]."""
        return WordVectors(self.words, unit_length(self.matrix @ mapping.T.astype(np.float32)))
