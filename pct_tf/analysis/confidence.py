"""Scores of the probabilities behind the answers. All `probabilities` are [pairs, labels]."""

import numpy as np
import pandas as pd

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
