"""Questions laid end to end in rows, so that almost no work is spent on padding. No TensorFlow."""

from collections.abc import Sequence

import numpy as np

USUAL_WIDTH = 128


def row_width(longest: int, total: int) -> int:
    """Attention costs the square of the width, and each new shape costs a compilation: few widths, none too wide."""
    needed = max(longest, min(total, USUAL_WIDTH))
    return -(-needed // 32) * 32


def pack(lengths: Sequence[int], width: int) -> list[list[int]]:
    """Share items among rows of `width`: the item numbers of each row.

    A row takes the longest item left, and then the set of others that fills it best, longer ones preferred.
    """
    waiting = sorted(range(len(lengths)), key=lambda item: -lengths[item])
    rows = []
    while waiting:
        row = [waiting.pop(0)]
        room = width - lengths[row[0]]
        # Subset sums as bits: bit s of reachable[k] says that some of the first k waiting items add up to s.
        reachable, within_room = [1], (2 << room) - 1
        for item in waiting:
            if reachable[-1] >> room:
                break
            reachable.append((reachable[-1] | reachable[-1] << lengths[item]) & within_room)
        total = reachable[-1].bit_length() - 1
        for place in range(len(reachable) - 2, -1, -1):
            if not reachable[place] >> total & 1:
                row.append(waiting.pop(place))
                total -= lengths[row[-1]]
        rows.append(row)
    return rows


def lay_out(
    questions: Sequence[np.ndarray], rows: Sequence[Sequence[int]], shape: tuple[int, int], pad: int
) -> tuple[np.ndarray, np.ndarray]:
    """The ids in `shape`, and where each question starts, as row * width + column. Unplaced ones start at 0."""
    ids = np.full(shape, pad, np.int32)
    starts = np.zeros(len(questions), np.int32)
    for number, row in enumerate(rows):
        column = 0
        for item in row:
            ids[number, column : column + len(questions[item])] = questions[item]
            starts[item] = number * shape[1] + column
            column += len(questions[item])
    return ids, starts
