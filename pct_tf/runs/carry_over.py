"""Finding a run's calibration and threshold again for the weights that replace its own."""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np
import pandas as pd

from pct_tf.data.table import NO_LABEL, among, pair_keys, take
from pct_tf.errors import DamagedFile, InputError, option
from pct_tf.own_task.calibration import Calibration
from pct_tf.own_task.threshold import Threshold
from pct_tf.progress import muted_notices, notice
from pct_tf.runs.basis import remember_weights
from pct_tf.runs.calibrate import fit_languages
from pct_tf.runs.fitted_pairs import store_pairs, stored_pairs
from pct_tf.runs.folder import RunFolder
from pct_tf.runs.set_threshold import announce_threshold, with_pairs
from pct_tf.runs.trained import Trained
from pct_tf.tasks.settings import FEWEST_CALIBRATION_PAIRS
from pct_tf.tasks.task import Task
from pct_tf.training.classifier import label_logits


@dataclass(frozen=True)
class Carried:
    """What an old run was set to, in the new run's order of labels. The pairs are those that it is not trained on."""

    # By language, the labels' shares and whether the answers must meet them.
    aims: Mapping[str, tuple[np.ndarray | None, bool]]
    calibration_pairs: pd.DataFrame | None
    threshold: Threshold | None
    threshold_pairs: pd.DataFrame | None

    def __bool__(self) -> bool:
        return bool(self.aims or self.threshold)

    def apply(self, run: Trained) -> None:
        """The caller holds the run's lock. Of several workers, all compute and the first writes."""
        if (pairs := self.calibration_pairs) is not None:
            calibration = fit_languages(run, pairs, run.compute_all(label_logits, pairs, "calibrating"), self.aims)
            if run.is_chief:
                store_pairs(run.folder.calibration, pairs)
                calibration.write(run.folder.calibration)
                remember_weights(run.folder)
                notice(f"calibrated {', '.join(self.aims)} again for the new weights, on {len(pairs):,} pairs.")
        if self.threshold:
            threshold, pairs = with_pairs(self.threshold, run, self.threshold_pairs)
            if run.is_chief:
                if pairs is not None:
                    store_pairs(run.folder.threshold, pairs)
                threshold.write(run.folder.threshold)
                announce_threshold(run)


def settings_to_carry(
    old: RunFolder, task: Task, trained_on: np.ndarray, holds_out: bool = False, calibrates: bool = False
) -> Carried:
    """Read an old run's calibration and threshold, or refuse if a new run could not have them.

    The new run has this `task`, and hashes of its training pairs. It `holds_out` pairs if it ends with a score, and
    `calibrates` if its recipe does that on the benchmark.
    """
    labels = task.labels
    with suppress(DamagedFile), muted_notices():
        labels = old.task().labels if old.calibration.exists() or old.threshold.exists() else labels
    calibration, threshold = Calibration.read(old.calibration, len(labels)), Threshold.read(old.threshold, labels)
    if calibrates and not any(map(any, calibration.answer_offsets.values())):
        calibration = Calibration()  # it came from the benchmark too

    def refusal(path: Path, cause: str, way_on: str = "") -> InputError:
        return InputError(
            f"the {path.stem} of {old.path} cannot be carried over, since {cause}. {way_on}To go without it, delete "
            f"{path}. To keep the old run as it is, choose another {option('out')}."
        )

    def unseen_pairs(path: Path, keys: list[int], way_on: str) -> pd.DataFrame:
        if set(labels) != set(task.labels):
            raise refusal(path, "the labels have changed")
        if (pairs := stored_pairs(path)) is None or not set(keys) <= set(pair_keys(pairs).tolist()):
            raise refusal(path, "the run does not hold the pairs that it was found on", way_on)
        numbers = np.array([*map(task.labels.index, labels), NO_LABEL])
        pairs = pairs.assign(label=numbers[pairs["label"]])
        return take(pairs, np.isin(pair_keys(pairs), np.array(keys, np.uint64)) & ~among(pairs, trained_on))

    aims, calibration_pairs, threshold_pairs = {}, None, None
    if calibration.offsets:
        way_on = f"Calibrate the old run on other pairs, or on those, with {option('replace', True)}. "
        keys = [key for each in calibration.pair_keys.values() for key in each]
        calibration_pairs = unseen_pairs(old.calibration, keys, way_on)
        counts = calibration_pairs["language"].value_counts()
        for code in calibration.offsets:
            if (shares := calibration.shares(code)) is None or counts.get(code, 0) < FEWEST_CALIBRATION_PAIRS:
                cause = f"fewer than {FEWEST_CALIBRATION_PAIRS} of its {code} pairs are left beside the training pairs"
                raise refusal(old.calibration, cause, way_on.replace(", or on those,", ""))
            aims[code] = shares[list(map(labels.index, task.labels))], any(calibration.answer_offsets.get(code, ()))
        calibration_pairs = take(calibration_pairs, calibration_pairs["language"].isin(aims).to_numpy())
    if threshold and threshold.label not in task.labels:
        raise refusal(old.threshold, f"the label {threshold.label!r} is gone")
    way_on = f"Set the old run's again with {option('pairs', flag='--pairs FILE')}. "
    if threshold and threshold.pair_keys:
        threshold_pairs = unseen_pairs(old.threshold, list(threshold.pair_keys), way_on)
        if not (threshold_pairs["label"] == task.labels.index(threshold.label)).any():
            raise refusal(old.threshold, f"its pairs with {threshold.label!r} are now training pairs", way_on)
    elif threshold and threshold.wanted_precision and not (aims or holds_out or calibrates):
        raise refusal(old.threshold, "the new run holds out no pairs to find it on", way_on)
    threshold = threshold and replace(threshold, pair_keys=(), pairs={}, shares=None)
    return Carried(aims, calibration_pairs, threshold, threshold_pairs)
