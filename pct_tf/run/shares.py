"""How common each label is among a language's pairs, and the offsets that follow from that. No TensorFlow.

All logits are [pairs, labels]. A pair's label is its number, or -1 if it has none.
"""

from collections.abc import Mapping, Sequence

import numpy as np
import scipy
from scipy.special import log_softmax, logsumexp, softmax

from pct_tf.errors import InputError, unknown

# Normal priors for refitting the logits: the slope's mean and deviation, and that of the gap between two offsets.
# They were chosen on dev pairs, where a read-out of a few pairs had a true slope of 1.4 to 2.
_USUAL_SLOPE, _SLOPE_PRIOR, _OFFSET_PRIOR = 1.5, 0.5, 1.5
_ROUNDS = 30


def expected_shares(labels: Sequence[str], distribution: Mapping[str, float]) -> np.ndarray:
    """Turn counts, percentages or fractions by label into fractions in the task's order."""
    for label in distribution:
        if label not in labels:
            raise unknown("label", label, labels)
    shares = np.array([distribution.get(label, 0.0) for label in labels], float)
    if not (np.isfinite(shares) & (shares > 0)).all():
        raise InputError(f"the expected distribution needs a share above 0 for each of {', '.join(labels)}.")
    return shares / shares.sum()


def label_beliefs(logits: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """Give each pair's probability of each label, where some have one. Their mean estimates the labels' shares.

    The labelled pairs refit the logits' slope and offsets, so they need not be a random sample of the scores.
    """
    known, count = labels >= 0, logits.shape[1]
    centred, targets = logits - logits.mean(1, keepdims=True), np.eye(count)[labels[known]]
    if known.all():
        return targets

    def objective(values: np.ndarray) -> float:
        slope, offset = values[0], values[1:]
        prior = ((slope - _USUAL_SLOPE) / _SLOPE_PRIOR) ** 2 / 2 + np.sum((offset / _OFFSET_PRIOR) ** 2)
        return prior - np.sum(targets * log_softmax(slope * centred[known] + offset, axis=1))

    values = scipy.optimize.minimize(objective, np.eye(count + 1)[0]).x
    beliefs = softmax(values[0] * centred + values[1:], axis=1)
    beliefs[known] = targets
    return beliefs


def unlabelled_beliefs(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """As `label_beliefs`, where no pair has a label but the shares are known."""
    return softmax(_USUAL_SLOPE * logits + fit_offset(_USUAL_SLOPE * logits, shares), axis=1)


def fit_offset(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Find the offset with which the pairs' mean probabilities equal `shares`. -> [labels]"""

    # Convex, and its gradient is the difference between the two.
    def objective(offset: np.ndarray) -> tuple[float, np.ndarray]:
        shifted = logits + offset
        return logsumexp(shifted, axis=1).mean() - shares @ offset, softmax(shifted, axis=1).mean(0) - shares

    offset = scipy.optimize.minimize(
        objective, np.log(shares) - logits.mean(0, dtype=np.float64), jac=True, method="BFGS"
    ).x
    return offset - offset.mean()


def fit_answer_offset(logits: np.ndarray, shares: np.ndarray) -> np.ndarray:
    """Find the offset with which each label is the answer for its share of the pairs. -> [labels]

    Under honest probabilities, an unsure model would seldom find a rare label the likeliest.
    """
    offset = np.zeros(len(shares))
    for label in np.tile(np.arange(len(shares)), _ROUNDS):
        margins = logits[:, label] - np.delete(logits + offset, label, axis=1).max(1)
        offset[label] = -np.quantile(margins, 1 - shares[label], method="hazen")
    return offset - offset.mean()


def worth_labelling(logits: np.ndarray, count: int) -> np.ndarray:
    """Choose the pairs whose labels tell most of the shares: half from all over the scores, half where it is unsure."""
    ordered = np.sort(logits, axis=1)
    gaps, answers = ordered[:, -1] - ordered[:, -2], logits.argmax(1)
    by_score = np.lexsort((np.where(answers % 2, gaps, -gaps), answers))
    spread = by_score[((np.arange(count // 2) + 0.5) * len(logits) / (count // 2)).astype(int)]
    return np.array(list(dict.fromkeys([*spread, *np.argsort(gaps, kind="stable")]))[:count])
