"""Calibration and thresholds where labels are far from equally common, tried on one run's stored logits.

Each language's pairs are halved by premise. One half is thinned to the labels' shares, and calibrates. The other is
scored whole, with each label weighted to those shares.
"""

from collections.abc import Iterator, Sequence
from pathlib import Path

import numpy as np
import pandas as pd

import pct_tf
from pct_tf.own_task.calibration import Calibration, Scored, worth_labelling
from pct_tf.own_task.threshold import Threshold
from pct_tf.report.scoring import label_scores
from pct_tf.runs.calibrate import LABELS_ASKED
from pct_tf.runs.set_threshold import expectation
from pct_tf.storage import replacing
from pct_tf.tasks.processing import Postprocessor
from pct_tf.tasks.task_file import load_task

WANTED_PRECISION, _REPEATS = 0.8, 10
_PREFIX = "probability_"


def store_probabilities(train: pd.DataFrame, test: pd.DataFrame, model: str, seed: int, run: Path, file: Path) -> Path:
    answers = pct_tf.train(train=train, out=run, model=model, seed=seed).predict(test.drop(columns="label"))
    with replacing(file) as partial:
        test.join(answers.filter(like=_PREFIX)).to_parquet(partial)
    return file


def trials(table: pd.DataFrame) -> Iterator[dict[str, object]]:
    """Score each way of calibrating, at each mix of the labels. The first label in the alphabet is the one varied."""
    labels = [name.removeprefix(_PREFIX) for name in table.filter(like=_PREFIX)]
    logits, truth = np.log(table.filter(like=_PREFIX).to_numpy() + 1e-7), pd.Index(labels).get_indexer(table["label"])
    premises, languages = pd.factorize(table["premise"])[0], table["language"].to_numpy()
    for first in (0.05, 0.1, 0.5, 0.9) if len(labels) == 2 else (0.1, 0.8):
        shares = np.array([first, *[(1 - first) / (len(labels) - 1)] * (len(labels) - 1)])
        for repeat in range(_REPEATS):
            random = np.random.default_rng(repeat)
            is_scored = (random.random(len(table)) < 0.5)[premises]
            traffic, weights = {}, np.zeros(len(table))
            for code in np.unique(languages):
                rows = _thinned(np.flatnonzero((languages == code) & ~is_scored), truth, shares, random)
                traffic[code], own = Scored(logits[rows], truth[rows]), (languages == code) & is_scored
                weights[own] = shares[truth[own]] / np.bincount(truth[own])[truth[own]]
            for way, calibration in _calibrations(traffic, shares).items():
                scores = _scores(calibration, labels, Scored(logits, truth), languages, weights)
                yield {"labels": len(labels), "share": first, "way": way, "repeat": repeat, **scores}


def _thinned(rows: np.ndarray, truth: np.ndarray, shares: np.ndarray, random: np.random.Generator) -> np.ndarray:
    """Draw as many of the rows as can have these shares."""
    counts = np.round(shares * (np.bincount(truth[rows]) / shares).min()).astype(int)
    return np.concatenate([random.permutation(rows[truth[rows] == label])[:n] for label, n in enumerate(counts)])


def _calibrations(traffic: dict[str, Scored], shares: np.ndarray) -> dict[str, Calibration]:
    none = by_shares = by_few = by_all = Calibration()
    for code, (logits, truth) in traffic.items():
        is_asked = np.isin(np.arange(len(truth)), worth_labelling(logits, LABELS_ASKED))
        by_shares = by_shares.with_language(code, Scored(logits, np.full(len(truth), -1)), shares)
        by_few = by_few.with_language(code, Scored(logits, np.where(is_asked, truth, -1)), None)
        by_all = by_all.with_language(code, Scored(logits, truth), None)
    return {"none": none, "true shares": by_shares, f"{LABELS_ASKED} labels": by_few, "all labels": by_all}


def _scores(
    calibration: Calibration, labels: Sequence[str], scored: Scored, languages: np.ndarray, weights: np.ndarray
) -> dict[str, object]:
    postprocessor = Postprocessor(labels, "", {}, calibration.offsets, None, calibration.answer_offsets)
    (probabilities, answers), truth = (
        postprocessor.decide(scored.logits, list(languages)),
        np.eye(len(labels))[scored.labels],
    )
    confusion = (truth * weights[:, None]).T @ np.eye(len(labels))[answers]
    scores = {
        "macro_f1": 100 * label_scores(confusion, labels)["macro_f1"],
        "brier": np.average(np.square(probabilities - truth).sum(1), weights=weights),
    }
    task = load_task({"name": "traffic", "labels": list(labels)})
    threshold = Threshold(labels[0], 0.5, wanted_precision=WANTED_PRECISION).under(calibration, task)
    if evidence := threshold.evidence(calibration, task):
        found = weights * (probabilities[:, 0] >= threshold.probability)
        scores["promised"] = expectation(threshold, evidence)["promised"]
        scores["precision"] = found @ truth[:, 0] / found.sum() if found.any() else np.nan
        scores["recall"] = found @ truth[:, 0] / (weights @ truth[:, 0])
    return scores


def format_trials(scores: pd.DataFrame) -> str:
    by_task = scores.pivot_table("macro_f1", ["labels", "share", "way"], "task", sort=False)
    brier = scores.groupby(["labels", "share", "way"])["brier"].mean()
    table = by_task.assign(mean=by_task.mean(axis=1)).round(1).assign(brier=brier.round(3))
    rare = scores[(scores["share"] == 0.1) & (scores["labels"] == 2)].groupby(["task", "way", "promised"])
    wishes = rare.agg(
        repeats=("repeat", "size"),
        precision=("precision", "mean"),
        least=("precision", "min"),
        recall=("recall", "mean"),
    )
    return (
        f"Macro-F1 in percent, by the first label's share and the way of calibrating.\n{table.to_string(na_rep='')}\n\n"
        f"A wanted precision of {WANTED_PRECISION} for that label, at a share of 0.1.\n{wishes.round(2).to_string()}"
    )
