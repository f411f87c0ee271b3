"""A LiteRT export's word embeddings, in 4 bits. Exports ship this file, so it imports nothing from pct_tf.

Each column is centred and scaled, and then each row, which leaves values that are close to normal. Each value gets
the nearest of 16 levels. The commonest tokens, which most of any text consists of, are kept in float16.
"""

import os
import weakref
from collections.abc import Sequence
from pathlib import Path

import numpy as np

# Two levels to a byte, row after row; and all else.
CODES_FILE, SCALES_FILE = "words.bin", "words.npz"
# The levels that round a normal value with the least error (Max 1960).
_UPPER = np.array([0.1284, 0.3881, 0.6568, 0.9424, 1.2562, 1.6181, 2.0690, 2.7326], np.float32)
_LEVELS = np.concatenate([-_UPPER[::-1], _UPPER])
_BLOCK, _SAMPLE_ROWS = 8192, 20_000


def write_words(table: np.ndarray, common: Sequence[int], folder: Path) -> None:
    """`table` is [ids, hidden], and `common` are the ids to keep in float16."""
    sample = table[:: max(len(table) // _SAMPLE_ROWS, 1)]
    centre, spread = sample.mean(0), sample.std(0) + 1e-12
    codes, scales = np.empty((len(table), table.shape[1] // 2), np.uint8), np.empty(len(table), np.float16)
    for rows in (slice(start, start + _BLOCK) for start in range(0, len(table), _BLOCK)):
        even = (table[rows] - centre) / spread
        even_rows = even / (np.sqrt(np.square(even).mean(1, keepdims=True)) + 1e-12)
        levels = np.zeros(even.shape, np.uint8)
        for bound in (_LEVELS[:-1] + _LEVELS[1:]) / 2:
            levels += even_rows > bound
        codes[rows] = levels[:, 0::2] << 4 | levels[:, 1::2]
        # The scale that keeps the row's own part whole, where least squares would shrink it.
        scales[rows] = np.square(even).sum(1) / ((_LEVELS[levels] * even).sum(1) + 1e-12)
    ids = np.unique(common)
    exact = table[ids].astype(np.float16)
    (folder / CODES_FILE).write_bytes(codes.data)
    np.savez(folder / SCALES_FILE, scales=scales, centre=centre, spread=spread, common=ids, exact=exact)


class WordTable:
    def __init__(self, folder: Path) -> None:
        with np.load(folder / SCALES_FILE) as file:
            self._arrays = dict(file)
        # Rows stay on disk. They are read and not mapped, so that a copy over the file cannot end the process.
        self._file = os.open(folder / CODES_FILE, os.O_RDONLY)
        weakref.finalize(self, os.close, self._file)
        self._written = os.fstat(self._file).st_mtime_ns
        self._of_byte = np.stack([np.repeat(_LEVELS, 16), np.tile(_LEVELS, 16)], 1)

    def rows(self, ids: np.ndarray) -> np.ndarray:
        """[n] -> float32 [n, hidden]"""
        arrays, common = self._arrays, self._arrays["common"]
        size = len(arrays["centre"]) // 2
        codes = b"".join(os.pread(self._file, size, token * size) for token in ids.tolist())
        if os.fstat(self._file).st_mtime_ns != self._written:
            raise OSError(f"{CODES_FILE} was written over while it was in use. Load the export again.")
        rows = np.take(self._of_byte, np.frombuffer(codes, np.uint8), axis=0).reshape(len(ids), 2 * size)
        rows = rows * arrays["scales"][ids, None].astype(np.float32) * arrays["spread"] + arrays["centre"]
        places = np.minimum(np.searchsorted(common, ids), len(common) - 1)
        is_common = common[places] == ids
        rows[is_common] = arrays["exact"][places[is_common]]
        return rows
