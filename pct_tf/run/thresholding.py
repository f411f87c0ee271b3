"""Setting a run's threshold, and saying what it does to labelled pairs."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from pct_tf.errors import InputError, option, unknown
from pct_tf.pairs import pair_keys
from pct_tf.pairs.labels import label_index
from pct_tf.progress import notice
from pct_tf.run.threshold import Threshold, lowest_threshold, make_deciding
from pct_tf.run.trained import Trained
from pct_tf.run.validation import read_validation


def set_threshold(
    run: Trained, label: str, at: float | None, precision: float | None, pairs: pd.DataFrame | None
) -> dict[str, Any]:
    """Store the threshold. Without `pairs`, the run's held-out answers stand in."""
    if (own := label_index(str(label), run.task)) is None:
        raise unknown("label", label, run.task.labels)
    if (at is None) == (precision is None):
        raise InputError(f"give either {option('at')} or {option('wanted_precision')}.")
    if not (at is None or 0 < at < 1) or not (precision is None or 0 < precision <= 1):
        raise InputError(f"expected a number between 0 and 1, such as 0.9, not {precision if at is None else at}.")
    run.folder.trained_model()
    label, (truth, probabilities, weights) = run.task.labels[own], _evidence(run, pairs)
    is_label, probabilities = truth == own, probabilities[:, own]
    if precision is not None:
        if not is_label.any():
            raise InputError(f"a precision is found on labelled pairs, some with {label!r}. Give a file of them.")
        at = lowest_threshold(probabilities, is_label, weights, precision)
        notice("the threshold was chosen on these pairs, so expect a lower precision on new ones.")
        if pairs is None:
            notice("for other languages, or where the label is rarer than in training, give a file of such pairs.")
    keys = pair_keys(pairs).tolist() if pairs is not None and precision is not None else []
    threshold = Threshold(label, float(at or 0), tuple(keys))
    if run.is_chief:
        with run.folder.locked(wait_seconds=60):
            threshold.write(run.folder.threshold)

    found = probabilities >= threshold.probability
    measured: dict[str, Any] = {"pairs": len(truth), "precision": None, "interval": None, "recall": None}
    if is_label.any():
        measured["recall"] = float(found[is_label].mean())
    if found.any():
        measured["precision"] = share = float(np.average(is_label[found], weights=weights[found]))
        wilson = binomtest(round(share * found.sum()), int(found.sum())).proportion_ci(method="wilson")
        measured["interval"] = [float(wilson.low), float(wilson.high)]
    return threshold.to_json() | measured


def _evidence(run: Trained, pairs: pd.DataFrame | None) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Some pairs' labels, their probabilities, and weights that give each label its true share."""
    deciding = make_deciding(run.task, run.calibration(), None)
    if pairs is not None:
        trained_on = run.folder.training_keys()
        if trained_on is not None and (shared := int(np.isin(pair_keys(pairs), trained_on).sum())):
            notice(f"{shared:,} of the {len(pairs):,} pairs are training pairs, which flatter the precision.")
        probabilities, _ = deciding.decide(run.compute_all("label_logits", pairs, "scoring"), pairs["language"])
        return pairs["label"].to_numpy(), probabilities, np.ones(len(pairs))
    if not (validation := read_validation(run.folder)):
        return np.zeros(0, int), np.zeros((0, len(run.task.labels))), np.zeros(0)
    truth = np.array(validation["truth"])
    logits = np.log(np.maximum(validation["probabilities"], 1e-9))
    probabilities, _ = deciding.decide(logits, [run.task.source_language] * len(truth))
    # Cross-validation of a large file draws the labels evenly.
    weights = np.array(validation["training_counts"])[truth] / np.bincount(truth)[truth]
    return truth, probabilities, weights if validation["kind"] == "cross-validated" else np.ones(len(truth))
