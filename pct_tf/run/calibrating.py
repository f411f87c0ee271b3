"""Calibrating a run: finding each language's offset, and adding it to those that the run holds."""

from collections.abc import Collection

import numpy as np
import pandas as pd

from pct_tf.errors import DamagedFile, InputError, option
from pct_tf.pairs import pair_keys
from pct_tf.progress import muted_notices, notice
from pct_tf.run.basis import remember_weights
from pct_tf.run.calibration import Calibration, fit_offset
from pct_tf.run.trained import Trained
from pct_tf.settings.settings import FEWEST_CALIBRATION_PAIRS


def calibrate(run: Trained, pairs: pd.DataFrame, shares: np.ndarray, replace: bool) -> dict[str, list[float]]:
    """Store an offset for each language of `pairs`, and return all of the run's offsets."""
    counts = pairs["language"].value_counts()
    fewest = FEWEST_CALIBRATION_PAIRS
    if few := sorted(counts.index[counts < fewest]):
        message = f"calibration needs {fewest} pairs of a language, and there are fewer of {', '.join(few)}."
        if len(few) == len(counts):
            raise InputError(message)
        notice(message)
        pairs = pairs[~pairs["language"].isin(few)].reset_index(drop=True)
    rows_by_language = pairs.groupby("language", sort=False).indices
    stored = _stored(run, rows_by_language, replace)
    weights = run.folder.weights_digest()["digest"]
    logits, keys = run.compute_all("label_logits", pairs, "calibrating"), pair_keys(pairs)

    def with_ours(calibration: Calibration) -> Calibration:
        for language, rows in rows_by_language.items():
            calibration.offsets[language] = fit_offset(logits[rows], shares).round(6).tolist()
            calibration.pair_keys[language] = keys[rows].tolist()
            calibration.weights[language] = weights
        return calibration

    if not run.is_chief:
        return with_ours(stored).offsets
    with run.folder.locked(wait_seconds=60), muted_notices():
        # Read again, since another process may have calibrated meanwhile.
        stored = with_ours(_stored(run, rows_by_language, replace))
        stored.write(run.folder.calibration)
        remember_weights(run.folder)
    return stored.offsets


def _stored(run: Trained, languages: Collection[str], replace: bool) -> Calibration:
    """The run's calibration, if these languages may be added to it."""
    try:
        stored = run.calibration()
    except DamagedFile:
        if not replace:
            raise
        notice(f"{run.folder.calibration} is damaged, so only these languages will be calibrated.")
        return Calibration()
    if not replace and (again := sorted(set(languages) & set(stored.offsets))):
        raise InputError(
            f"{run.folder.path} is already calibrated for {', '.join(again)}. "
            f"Pass {option('replace', True)} to do it again."
        )
    return stored
