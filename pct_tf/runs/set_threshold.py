"""Setting a run's threshold, and saying what to expect of it."""

from dataclasses import replace
from typing import Any

import numpy as np
import pandas as pd
from scipy.stats import binomtest

from pct_tf.data.labels import label_index
from pct_tf.data.options import ReadOptions
from pct_tf.data.table import given_languages, pair_keys
from pct_tf.errors import InputError, option, unknown
from pct_tf.own_task.calibration import Scored
from pct_tf.own_task.threshold import Evidence, Threshold
from pct_tf.progress import notice
from pct_tf.runs.fitted_pairs import read_unseen, store_pairs, with_own_labels
from pct_tf.runs.trained import Trained
from pct_tf.runs.validation import read_validation
from pct_tf.training.classifier import label_logits

# A precision is promised if labelled pairs of the traffic put its 95% interval no further below it than this.
_SLACK = 0.1


def set_threshold(
    run: Trained, label: str, at: float | None, precision: float | None, source: Any, options: ReadOptions
) -> dict[str, Any]:
    """Store the threshold, and return it with the precision and recall to expect."""
    if (own := label_index(str(label), run.task)) is None:
        raise unknown("label", label, run.task.labels)
    if (at is None) == (precision is None):
        raise InputError(f"give either {option('at')} or {option('wanted_precision')}.")
    if not (at is None or 0 < at < 1) or not (precision is None or 0 < precision <= 1):
        raise InputError(f"expected a number between 0 and 1, such as 0.9, not {precision if at is None else at}.")
    run.folder.trained_model()
    threshold = Threshold(run.task.labels[own], float(at or 0.5), wanted_precision=precision)
    pairs, merged = (None, None) if source is None else read_unseen(run, source, options, labelled=True)
    if merged and merged.count(merged[own]) > 1:
        raise InputError(
            f"these labels do not tell {threshold.label!r} from the others. Choose another {option('label')}."
        )
    (threshold, pairs), calibration = with_pairs(threshold, run, pairs, merged), run.calibration()
    threshold, evidence = (
        threshold.under(calibration, run.task),
        threshold.evidence(calibration, run.task),
    )
    expected = expectation(threshold, evidence)
    if precision and not (evidence and evidence.chances.any()):
        raise InputError(f"a precision is found on labelled pairs, some with {threshold.label!r}. Give a file of them.")
    if precision and expected["precision"] < precision - 1e-9:
        raise InputError(
            f"no threshold reaches a precision of {precision:g} on these {expected['pairs']:,} pairs: the highest is "
            f"{expected['precision']:.2f}. Ask for less, or train on more pairs."
        )
    if run.is_chief:
        with run.changing():
            run.folder.threshold.with_suffix(".parquet").unlink(missing_ok=True)
            if precision and pairs is not None:
                store_pairs(run.folder.threshold, pairs)
            threshold.write(run.folder.threshold)
    _warn_unless_promised(threshold, evidence, expected["promised"])
    return threshold.to_json() | expected


def announce_threshold(run: Trained) -> None:
    """Say what to expect of the run's threshold under a new calibration or new weights."""
    if not (threshold := run.threshold()):
        return
    evidence = threshold.evidence(run.calibration(), run.task)
    expected = expectation(threshold, evidence)
    figures = " and ".join(f"{key} {expected[key] or 0:.2f}" for key in ("precision", "recall"))
    notice(
        f"the threshold for {threshold.label!r} {'is now' if threshold.wanted_precision else 'stays at'} "
        f"{threshold.probability:.3g}{f', for an estimated {figures}' * bool(evidence)}."
    )
    _warn_unless_promised(threshold, evidence, expected["promised"])


def expectation(threshold: Threshold, evidence: Evidence | None) -> dict[str, Any]:
    """Estimate `precision` and `recall`. `interval` is the precision's, as wide as the labelled pairs leave it."""
    expected: dict[str, Any] = dict.fromkeys(("precision", "interval", "recall"))
    expected |= {"pairs": 0, "labelled": 0, "promised": False}
    if not evidence:
        return expected
    probabilities, chances, weights, is_labelled, source = evidence
    found = probabilities >= threshold.probability
    expected |= {"pairs": len(found), "labelled": int(is_labelled.sum())}
    if chances.any():
        expected["recall"] = float(np.average(found, weights=chances * weights))
    if found.any():
        expected["precision"] = share = float(np.average(chances[found], weights=weights[found]))
    if (counted := found & is_labelled).any():
        # Where few of the other labels' pairs stand for many, they are what limits the certainty.
        count = max(round(weights[counted].sum() / weights[is_labelled].max()), 1)
        wilson = binomtest(round(share * count), count).proportion_ci(method="wilson")
        expected["interval"] = [float(wilson.low), float(wilson.high)]
        expected["promised"] = bool(source != "held out" and wilson.low >= (threshold.wanted_precision or 1) - _SLACK)
    return expected


def _warn_unless_promised(threshold: Threshold, evidence: Evidence | None, promised: bool) -> None:
    if not threshold.wanted_precision or not evidence or promised:
        return
    cause = "too few labelled pairs reach the threshold"
    if evidence.source == "held out":
        cause = "it is measured only in the training language, at the training file's shares of the labels"
    notice(
        f"a precision of {threshold.wanted_precision:g} cannot be promised: {cause}. Give more labelled pairs of "
        f"your traffic with {option('pairs', flag='--pairs FILE')}."
    )


def with_pairs(
    threshold: Threshold, run: Trained, pairs: pd.DataFrame | None, merged: list[int] | None = None
) -> tuple[Threshold, pd.DataFrame | None]:
    """Attach the logits of the given pairs, or else of the run's held-out ones. Also give the pairs, in our labels."""
    if pairs is None:
        if not (validation := read_validation(run.folder)):
            return threshold, None
        scored = Scored(np.log(np.maximum(validation["probabilities"], 1e-9)), np.array(validation["truth"]))
        # Cross-validation of a large file draws the labels evenly.
        counts = np.array(validation["training_counts"])
        shares = (counts / counts.sum()).tolist() if validation["kind"] == "cross-validated" else None
        return replace(threshold, pairs={run.task.source_language: scored}, shares=shares), None
    logits = run.compute_all(label_logits, pairs, "scoring").astype(float)
    pairs = with_own_labels(pairs, logits, merged)
    groups = pairs.groupby(given_languages(pairs)).indices.items()
    by_language = {code: Scored(logits[rows], pairs["label"].to_numpy()[rows]) for code, rows in groups}
    return replace(threshold, pair_keys=tuple(pair_keys(pairs).tolist()), pairs=by_language), pairs
