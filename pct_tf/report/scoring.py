"""Predictions to scores.

A scored table has the columns premise, hypothesis, label (an index), group (the language under which the row is
reported), pair_id (equal for translations of one pair, "" when unknown) and prediction (an index, or NO_LABEL).
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd

from pct_tf.errors import InputError
from pct_tf.progress import notice
from pct_tf.report.result_types import ByLabel, Result
from pct_tf.report.statistics import accuracy_interval, premise_clusters, resampled_means

NO_LABEL = -1
COLUMNS = ("premise", "hypothesis", "label", "group", "pair_id", "prediction")
COLLAPSED_SHARE = 0.9
# Among fewer pairs than this, one answer for all may be chance.
_FEWEST_FOR_COLLAPSE = 10


def score(table: pd.DataFrame, labels: Sequence[str], probabilities: np.ndarray | None = None) -> Result:
    """Accuracy with its 95% interval, macro-F1, each label's recall and precision, and the confusion matrix, by
    group and overall. With `probabilities` [pairs, labels], also each label's AUC, and `coverage` over all pairs.

    `pooled` counts all pairs alike. Other overall figures are means over groups, and
    the overall confusion matrix is their sum. A matrix has a row for each true label and a column for each answer;
    if any answer was no label word, one more column counts those.
    """
    _check(table, labels)
    truth, answers = table["label"].to_numpy(int), table["prediction"].to_numpy(int)
    if len(table) > 1 and (answers == answers[0]).all():
        answer = "with no label word" if answers[0] == NO_LABEL else repr(labels[answers[0]])
        notice(f"the model answered {answer} for all {len(table):,} pairs. Train longer, or try another learning rate.")

    members = group_rows(table)
    clusters = premise_clusters(table)
    right = truth == answers
    replicates = resampled_means(
        [right[rows] for rows in members.values()], [clusters[rows] for rows in members.values()]
    )
    width = len(labels) + int((answers == NO_LABEL).any())
    languages: dict[str, dict[str, Any]] = {}
    for column, (group, rows) in enumerate(members.items()):
        confusion = np.zeros((len(labels), width), int)
        np.add.at(confusion, (truth[rows], answers[rows]), 1)  # NO_LABEL indexes the last column
        accuracy = float(right[rows].mean())
        languages[group] = {
            "accuracy": accuracy,
            "n": len(rows),
            "interval": accuracy_interval(replicates[:, column], accuracy, len(rows), len(set(clusters[rows]))),
            **label_scores(confusion, labels),
        }
        if probabilities is not None:
            languages[group]["auc"] = dict(zip(labels, areas_under_roc(truth[rows], probabilities[rows]), strict=True))

    scores = list(languages.values())
    average = float(np.mean([each["accuracy"] for each in scores]))
    confusion = np.sum([each["confusion"] for each in scores], axis=0)
    fewest = min(each["n"] for each in scores)

    def by_label(key: str) -> ByLabel:
        return {label: mean_of_known([each[key][label] for each in scores]) for label in labels}

    result: Result = {
        "pooled": pooled_scores(confusion, labels),
        "languages": languages,
        "average": average,
        "interval": accuracy_interval(np.nanmean(replicates, axis=1), average, fewest, clusters.max() + 1),
        "macro_f1": float(np.mean([each["macro_f1"] for each in scores])),
        "per_label": by_label("per_label"),
        "precision": by_label("precision"),
        "confusion": confusion.tolist(),
        "labels": list(labels),
    }
    if probabilities is not None:
        result |= {"auc": by_label("auc"), "coverage": coverage(truth, answers, probabilities)}
    return result


def pooled_scores(confusion: np.ndarray, labels: Sequence[str]) -> dict[str, Any]:
    scores = label_scores(confusion, labels)
    return {
        "accuracy": float(confusion.trace() / confusion.sum()),
        **{k: scores[k] for k in ("macro_f1", "precision", "per_label")},
    }


def collapsed_groups(result: Result) -> list[str]:
    """List the groups in which nearly every pair got the same answer, though the true labels are not so lopsided."""
    groups = []
    for group, scores in result["languages"].items():
        confusion, pairs = np.array(scores["confusion"]), scores["n"]
        commonest = confusion.sum(axis=0).argmax()
        answered, true = confusion[:, commonest].sum(), confusion[commonest : commonest + 1].sum()
        lopsided = answered / pairs >= COLLAPSED_SHARE and 2 * (pairs - answered) < pairs - true
        if lopsided and pairs >= _FEWEST_FOR_COLLAPSE:
            groups.append(group)
    return groups


def group_rows(table: pd.DataFrame) -> dict[str, np.ndarray]:
    """The positions of each group's rows, with the groups in table order."""
    numbers, groups = pd.factorize(table["group"], use_na_sentinel=False)
    return {str(group): np.flatnonzero(numbers == number) for number, group in enumerate(groups)}


def mean_of_known(values: Sequence[float | None]) -> float | None:
    known = [value for value in values if value is not None]
    return float(np.mean(known)) if known else None


def label_scores(confusion: np.ndarray, labels: Sequence[str]) -> dict[str, Any]:
    hits, true, answered = confusion.diagonal(), confusion.sum(axis=1), confusion.sum(axis=0)[: len(labels)]
    seen = true + answered > 0
    return {
        "macro_f1": float(np.mean(2 * hits[seen] / (true + answered)[seen])),
        "per_label": {label: float(hits[i] / true[i]) if true[i] else None for i, label in enumerate(labels)},
        "precision": {label: float(hits[i] / answered[i]) if answered[i] else None for i, label in enumerate(labels)},
        "confusion": confusion.tolist(),
    }


def _check(table: pd.DataFrame, labels: Sequence[str]) -> None:
    if missing := [column for column in COLUMNS if column not in table]:
        raise InputError(f"a scored table needs the columns {', '.join(COLUMNS)}. Add {', '.join(missing)}.")
    if table.empty:
        raise InputError("there are no pairs to score. Give a test set with at least one labelled pair.")
    for column, lowest in (("label", 0), ("prediction", NO_LABEL)):
        wrong = table[column][~table[column].isin(range(lowest, len(labels)))]
        if len(wrong):
            raise InputError(
                f"every {column} must be an index from {lowest} to {len(labels) - 1}, and {len(wrong):,} are not "
                f"(the first is {wrong.iloc[0]}). Score only labelled pairs of this task."
            )


_ANSWERED_SHARES = (1.0, 0.9, 0.75, 0.5, 0.25)


def areas_under_roc(truth: np.ndarray, probabilities: np.ndarray) -> list[float | None]:
    """For each label, the chance that a pair of it has a higher probability of it than a pair of another has."""
    areas: list[float | None] = []
    for label, ranks in enumerate(pd.DataFrame(probabilities).rank().to_numpy().T):
        own, others = int(np.sum(truth == label)), int(np.sum(truth != label))
        areas.append(float((ranks[truth == label].mean() - (own + 1) / 2) / others) if own and others else None)
    return areas


def coverage(truth: np.ndarray, answers: np.ndarray, probabilities: np.ndarray) -> list[dict[str, float]]:
    """The accuracy on fewer and fewer pairs, as those whose answer has the lowest probability are set aside."""
    confidence = np.where(answers < 0, 0.0, probabilities[np.arange(len(answers)), answers])
    rows = []
    for least in np.unique(np.quantile(confidence, 1 - np.array(_ANSWERED_SHARES), method="higher")):
        kept = confidence >= least
        accuracy = float(np.mean((truth == answers)[kept]))
        rows.append({"answered": float(kept.mean()), "least_probability": float(least), "accuracy": accuracy})
    return rows
