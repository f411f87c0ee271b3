"""The baseline that any model of pairs must beat: how much of each sentence is also in the other."""

import numpy as np
import pandas as pd

from pct_tf.own_task.discriminant import cross_validate, fit_discriminant

# Beside shares that deviate by about 0.2, this counts for five pairs.
_RIDGE = 0.2


def overlap_answers(train: pd.DataFrame, test: pd.DataFrame, count: int) -> np.ndarray:
    kernel, bias = fit_discriminant(_overlaps(train), train["label"].to_numpy(), count, _RIDGE)
    return (_overlaps(test) @ kernel + bias).argmax(1)


def cross_validated_overlap(pairs: pd.DataFrame, count: int, folds: np.ndarray) -> np.ndarray:
    return cross_validate(_overlaps(pairs), pairs["label"].to_numpy(), count, _RIDGE, folds).argmax(1)


def _overlaps(pairs: pd.DataFrame) -> np.ndarray:
    """The share of each sentence's runs of three letters that the other has. Unlike words, these need no spaces."""
    shares = []
    for texts in zip(pairs["premise"], pairs["hypothesis"], strict=True):
        first, second = (
            {text[at : at + 3] for at in range(max(len(text) - 2, 1))} for text in map(str.casefold, texts)
        )
        shares.append([len(first & second) / len(first), len(first & second) / len(second)])
    return np.array(shares)
