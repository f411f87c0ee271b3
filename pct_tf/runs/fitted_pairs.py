"""The pairs that a calibration or a threshold was found on. A run keeps them, to find it again for new weights."""

from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.data.options import ReadOptions
from pct_tf.data.reader import examine, require_pairs
from pct_tf.data.table import NO_LABEL, among, take
from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.runs.trained import Trained
from pct_tf.storage import replacing


def read_unseen(
    run: Trained, source: Any, options: ReadOptions, labelled: bool | None
) -> tuple[pd.DataFrame, list[int]]:
    """Read the pairs that the run was not trained on. Also give `Reading.merged`, for `with_own_labels`."""
    reading = examine(source, run.task, options, labelled=labelled, keep_unlabelled=not labelled, merges=True)
    reading.announce()
    require_pairs(reading)
    pairs, trained_on = reading.pairs, run.folder.training_keys()
    if trained_on is not None and (seen := among(pairs, trained_on)).any():
        if seen.all():
            raise InputError(
                "the run was trained on all of these pairs, and is too sure of them to be set by them. Give others."
            )
        notice(f"left out {seen.sum():,} pairs that the run was trained on, since it is too sure of those.")
        pairs = take(pairs, ~seen)
    return pairs, reading.merged


def with_own_labels(pairs: pd.DataFrame, logits: np.ndarray, merged: list[int] | None) -> pd.DataFrame:
    """Where a label stands for several of the run's, take the one of them that the model finds likeliest."""
    if merged is None:
        return pairs
    labels = pairs["label"].to_numpy()
    own = np.where(np.array(merged) == labels[:, None], logits, -np.inf).argmax(1)
    return pairs.assign(label=np.where(labels == NO_LABEL, NO_LABEL, own))


def store_pairs(setting: Path, pairs: pd.DataFrame) -> None:
    with replacing(setting.with_suffix(".parquet")) as partial:
        pairs.to_parquet(partial, index=False)


def stored_pairs(setting: Path) -> pd.DataFrame | None:
    """Read the pairs that lie beside a setting's file. None if they are missing or damaged."""
    try:
        return pd.read_parquet(setting.with_suffix(".parquet"))
    except (OSError, ValueError):
        return None
