"""Matching the rows of two languages that are translations of each other."""

import numpy as np
import pandas as pd

from pct_tf.errors import InputError
from pct_tf.progress import notice

# PAWS-X's labels differ from the English ones on up to 1.6% of the rows. Unrelated pairs differ on half or more.
_MOST_DISAGREEMENT = 0.1


def share_ids(reference: pd.DataFrame, other: pd.DataFrame) -> bool:
    """Whether each table has one id for each row, and some id is in both."""
    ids = (reference["pair_id"], other["pair_id"])
    return all(own.is_unique and (own != "").all() for own in ids) and bool(ids[1].isin(ids[0]).any())


def match_by_id(reference: pd.DataFrame, other: pd.DataFrame, name: str) -> np.ndarray:
    """For each row of `other`, the position of its pair in `reference`, or -1."""
    matches = pd.Index(reference["pair_id"]).get_indexer(other["pair_id"])
    found = matches >= 0
    differing = (reference["label"].to_numpy()[matches] != other["label"].to_numpy()) & found
    if differing.sum() > _MOST_DISAGREEMENT * found.sum():
        raise InputError(
            f"cannot join {name}: {differing.sum():,} of {found.sum():,} pairs with the same id have different labels, "
            f"the first with id {other['pair_id'].iloc[differing.argmax()]}. Give translations of a pair one id."
        )
    return matches


def match_by_order(reference: pd.DataFrame, other: pd.DataFrame, name: str, *, prefix: bool = False) -> np.ndarray:
    """Like `match_by_id`, for rows in the same order, which the labels must bear out.

    With `prefix`, `other` may stop early. Two neighbours that share a premise and have each other's labels are taken
    to be swapped.
    """
    fix = "Add an id column that is the same for translations of a pair."
    if len(other) > len(reference) or (len(other) < len(reference) and not prefix):
        raise InputError(f"cannot join {name} by order: they have {len(other):,} and {len(reference):,} rows. {fix}")
    expected, labels = reference["label"].to_numpy(), other["label"].to_numpy()
    matches = np.arange(len(other))
    differing = np.flatnonzero(labels != expected[: len(other)])
    for row in differing[::2]:
        both = [row, row + 1]
        swapped = (
            len(differing) <= max(2, len(other) // 100)
            and row + 1 < len(other)
            and labels[both].tolist() == expected[both[::-1]].tolist()
            and all(table["premise"].iloc[both].nunique() == 1 for table in (reference, other))
        )
        if not swapped:
            raise InputError(
                f"cannot join {name} by order: the labels differ in {len(differing):,} of {len(other):,} rows, "
                f"such as pair {row + 1}. {fix}"
            )
        matches[both] = both[::-1]
    for row in differing[::2]:
        notice(f"joining {name}: pairs {row + 1} and {row + 2} are swapped, and were matched by their labels.")
    return matches


def match_by_row_number(reference: pd.DataFrame, other: pd.DataFrame, name: str) -> np.ndarray:
    """Like `match_by_order`, where the ids are row numbers, so a row that one table left out shifts no other."""
    matches = pd.Index(reference["pair_id"]).get_indexer(other["pair_id"])
    found = matches >= 0
    matches[found] = matches[found][match_by_order(reference.iloc[matches[found]], other[found], name)]
    return matches
