"""Seeded choices of rows. Each is made by hashing, so it is the same with any version of NumPy."""

import itertools
from collections.abc import Iterable

import numpy as np
import pandas as pd

from pct_tf.data.groups import groupings
from pct_tf.data.table import take, text_key
from pct_tf.errors import InputError, option
from pct_tf.progress import notice
from pct_tf.tasks.task import Task


def shuffled(keys: Iterable[object], seed: int) -> np.ndarray:
    """The positions of `keys` in a random order. Two keys keep their order whatever others are present."""
    return np.argsort(np.fromiter((text_key(str(seed), str(key)) for key in keys), np.uint64), kind="stable")


def check_count(count: int, what: str) -> None:
    if count < 1:
        raise InputError(f"{what} must be 1 or more, not {count}.")


def sample_rows(table: pd.DataFrame, n: int, seed: int) -> pd.DataFrame:
    """At most `n` rows from all over the table, in their order. A larger sample holds every smaller one."""
    check_count(n, "the size of a sample")
    return take(table, np.sort(shuffled(range(len(table)), seed)[:n]))


def sample_evenly(table: pd.DataFrame, n: int, seed: int) -> pd.DataFrame:
    """At most `n` rows, in their order, shared among the labels as evenly as their counts allow."""
    order = shuffled(range(len(table)), seed)
    place_in_label = table.iloc[order].groupby("label").cumcount().to_numpy()
    return take(table, np.sort(order[np.argsort(place_in_label, kind="stable")[:n]]))


def split_folds(table: pd.DataFrame, count: int, seed: int) -> np.ndarray:
    """Give each row a fold, spreading each label evenly. Like pairs stay together where groups are enough."""
    labels = table["label"].to_numpy()
    for groups in itertools.chain(groupings(table), [np.arange(len(table))]):
        order = shuffled(range(groups.max() + 1), seed)
        # A group goes by its rarest label.
        rarest = pd.Series(np.bincount(labels)[labels] * (labels.max() + 1) + labels).groupby(groups).min().to_numpy()
        folds = np.argsort(order[np.argsort(rarest[order], kind="stable")])[groups] % count
        if pd.Series(folds).groupby(labels).nunique().min() > 1 and len(np.unique(folds)) >= count / 2:
            break
    return folds


def sample_shots(table: pd.DataFrame, task: Task, k: int, seed: int, *, draw: int = 0) -> pd.DataFrame:
    """`k` pairs of each label in each language. With one seed, draws 0 and 1 have no pair in common."""
    check_count(k, option("shots"))
    chosen = []
    for language, rows in table.groupby("language", sort=False).indices.items():
        rows = rows[shuffled(range(len(rows)), seed)]
        rows = rows[~table.iloc[rows].duplicated(["premise", "hypothesis"]).to_numpy()]
        for index, label in enumerate(task.labels):
            own = rows[table["label"].to_numpy()[rows] == index]
            if len(own) < k * (draw + 1):
                raise InputError(
                    f"{option('shots', k)} needs {k * (draw + 1)} different pairs with the label {label!r} in "
                    f"{language}, and there are {len(own)}. Ask for fewer."
                )
            chosen.extend(own[k * draw : k * (draw + 1)])
    return take(table, np.sort(np.array(chosen, np.int64)))


def hold_out(
    table: pd.DataFrame,
    task: Task,
    share: float,
    seed: int,
    seen: np.ndarray | None = None,
    groups: np.ndarray | None = None,
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Split into train and dev, with about `share` of each label in dev and every label still in train.

    Each of the `groups`, by default the strictest, stays on one side. Dev gets none with a row that the model has
    already `seen`, unless there is no other.
    """
    if not 0 < share < 1:
        raise InputError(f"the share to hold out must be above 0 and below 1, not {share}.")
    groups = next(groupings(table)) if groups is None else groups
    counts = np.zeros((groups.max(initial=-1) + 1, len(task.labels)), np.int64)  # [group, label]
    np.add.at(counts, (groups, table["label"].to_numpy()), 1)
    totals = counts.sum(axis=0)
    wanted = np.minimum(np.maximum(1, np.round(share * totals)), np.maximum(totals - 1, 0))
    held, chosen = np.zeros_like(totals), np.zeros(len(counts), bool)
    order = shuffled(range(len(counts)), seed)
    if seen is not None and not (is_seen := np.isin(order, groups[seen])).all():
        order = order[~is_seen]
    # First the groups that fit. Then, for a label that still has none in dev, the smallest that leaves it in train.
    for group in order:
        if (held + counts[group] <= wanted).all():
            held += counts[group]
            chosen[group] = True
            if (held == wanted).all():
                break
    for group in order[np.argsort(counts.sum(axis=1)[order], kind="stable")] if (held == 0).any() else ():
        present = counts[group] > 0
        if not chosen[group] and (held[present] == 0).any() and (held + counts[group] < totals)[present].all():
            held += counts[group]
            chosen[group] = True
    if not chosen.any():
        raise InputError(
            f"cannot hold out dev pairs from these {len(table):,}: too few premises differ to keep every label in "
            f"training. Add pairs, or give a dev file with {option('dev')}."
        )
    each = ", ".join(f"{count:,} {label}" for label, count in zip(task.labels, held, strict=True))
    notice(
        f"there is no dev file, so {held.sum():,} of {len(table):,} pairs are held out ({each}; seed {seed}). "
        f"Pairs that share a text stay together. Pass {option('dev')} to use your own."
    )
    return take(table, ~chosen[groups]), take(table, chosen[groups])
