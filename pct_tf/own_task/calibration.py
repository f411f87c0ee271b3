"""calibration.json: each language's offsets to the label logits, which fit them to the labels' shares. No TensorFlow.

All logits are [pairs, labels]. A pair's label is its number, or -1 if it has none.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import scipy
from scipy.special import log_softmax, logsumexp, softmax

from pct_tf.errors import DamagedFile, InputError, option, unknown
from pct_tf.storage import read_versioned_json, write_json
from pct_tf.tasks.languages import by_language

FORMAT_VERSION = 3


class Scored(NamedTuple):
    """Pairs without their text: a model's logits, [pairs, labels], and each one's label, or -1 for none."""

    logits: np.ndarray
    labels: np.ndarray

    @classmethod
    def from_json(cls, content: dict[str, Any], label_count: int) -> "Scored":
        labels = np.array(content["labels"].split(), int)
        return cls(np.array(content["logits"].split(), float).reshape(len(labels), label_count), labels)

    def to_json(self) -> dict[str, str]:
        return {"logits": " ".join(f"{x:.5f}" for x in self.logits.ravel()), "labels": " ".join(map(str, self.labels))}


@dataclass(frozen=True)
class Calibration:
    """Each field is by language."""

    # With these, the mean probabilities equal the labels' shares.
    offsets: dict[str, list[float]] = field(default_factory=dict)
    # Hashes of the pairs that were used, so that no evaluation scores them.
    pair_keys: dict[str, list[int]] = field(default_factory=dict)
    # The digest of the weights that the offset was found for.
    weights: dict[str, object] = field(default_factory=dict)
    # With these as well, the answers meet the shares.
    answer_offsets: dict[str, list[float]] = field(default_factory=dict)
    # The pairs that were used, from which a wanted precision gets its threshold.
    traffic: dict[str, Scored] = field(default_factory=dict)

    @classmethod
    def read(cls, path: Path, label_count: int) -> "Calibration":
        if not path.exists():
            return cls()
        way_out = f"Calibrate again with {option('replace', True)}, or delete the file to go without calibration."
        content = read_versioned_json(path, FORMAT_VERSION, way_out)
        try:
            offsets, answer_offsets = (
                {code: np.array(row, float).reshape(label_count).tolist() for code, row in table.items()}
                for table in (content["offsets"], content.get("answer_offsets", {}))
            )
            pair_keys = {code: [int(key, 16) for key in keys.split()] for code, keys in content["pairs"].items()}
            traffic = {code: Scored.from_json(each, label_count) for code, each in content.get("traffic", {}).items()}
        except (AttributeError, KeyError, TypeError, ValueError) as error:
            raise DamagedFile(f"{path} lacks some offsets or pairs. {way_out}") from error
        return cls(by_language(offsets), pair_keys, content.get("weights", {}), answer_offsets, traffic)

    def write(self, path: Path) -> None:
        content = {name: getattr(self, name) for name in ("offsets", "answer_offsets", "weights")}
        content["pairs"] = {code: " ".join(f"{key:x}" for key in keys) for code, keys in self.pair_keys.items()}
        content["traffic"] = {code: scored.to_json() for code, scored in self.traffic.items()}
        write_json(path, {"format_version": FORMAT_VERSION, **content})

    def with_language(
        self, code: str, scored: Scored, shares: np.ndarray | None, by_answers: bool = True
    ) -> "Calibration":
        """Fit one language. With no `shares`, its labelled pairs tell them."""
        if shares is None:
            # Half a pair more of each label keeps one that was not seen possible.
            counts = label_beliefs(*scored).sum(0) + 0.5
            shares = counts / counts.sum()
        offset = fit_offset(scored.logits, shares)
        further = fit_answer_offset(scored.logits + offset, shares) if by_answers else 0 * offset
        return replace(
            self,
            offsets=self.offsets | {code: offset.round(6).tolist()},
            answer_offsets=self.answer_offsets | {code: further.round(6).tolist()},
            traffic=self.traffic | {code: scored},
        )

    def joined(self, other: "Calibration") -> "Calibration":
        return Calibration(**{name: own | getattr(other, name) for name, own in vars(self).items()})

    def shares(self, code: str) -> np.ndarray | None:
        """The labels' shares in a language, if it was calibrated for them."""
        return softmax(self.traffic[code].logits + self.offsets[code], axis=1).mean(0) if code in self.traffic else None

    def used(self, keys: np.ndarray) -> np.ndarray:
        return np.isin(keys, np.array([key for each in self.pair_keys.values() for key in each], np.uint64))


# Normal priors for refitting the logits: the slope's mean and deviation, and that of the gap between two offsets.
# A read-out of a few pairs is too unsure of itself: its true slope is about 1.4 to 2.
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
