"""A probability from which one label is the answer, and below which it never is. No TensorFlow.

A wanted precision is stored as such, and its probability is derived from the run's calibration whenever it is read.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from scipy.special import softmax

from pct_tf.errors import DamagedFile
from pct_tf.own_task.calibration import Calibration, Scored, label_beliefs, unlabelled_beliefs
from pct_tf.storage import read_versioned_json, write_json
from pct_tf.tasks.languages import language_codes
from pct_tf.tasks.processing import Postprocessor, with_no_language
from pct_tf.tasks.task import Task

FORMAT_VERSION = 2


class Evidence(NamedTuple):
    """The sample from which precision is estimated. Each field but the last is [pairs]."""

    # The run's probability of the threshold's label.
    probabilities: np.ndarray
    # 1 or 0 where a pair has a label, and otherwise the estimated chance that it is the threshold's.
    chances: np.ndarray
    weights: np.ndarray
    is_labelled: np.ndarray
    # "given", "calibration" or "held out"
    source: str


@dataclass(frozen=True)
class Threshold:
    label: str
    probability: float
    # Hashes of the pairs of a file that it was chosen on. With none, `pairs` are the run's held-out ones.
    pair_keys: tuple[int, ...] = ()
    wanted_precision: float | None = None
    # By language, the labelled pairs that it is measured on.
    pairs: dict[str, Scored] = field(default_factory=dict)
    # The labels' shares that the held-out pairs stand for, where those were drawn evenly.
    shares: list[float] | None = None

    @classmethod
    def read(cls, path: Path, labels: Sequence[str]) -> "Threshold | None":
        if not path.exists():
            return None
        way_out = "Set the threshold again, or delete the file to go without."
        content = read_versioned_json(path, FORMAT_VERSION, way_out)
        label, probability = content.get("label", ""), content.get("probability")
        if label not in labels or not isinstance(probability, float) or not 0 < probability < 1:
            raise DamagedFile(f"{path} needs one of the run's labels, and a probability between 0 and 1. {way_out}")
        keys = tuple(int(key, 16) for key in content.get("pairs", "").split())
        pairs = {code: Scored.from_json(each, len(labels)) for code, each in content.get("scored", {}).items()}
        return cls(label, probability, keys, content.get("wanted_precision"), pairs, content.get("shares"))

    def write(self, path: Path) -> None:
        content = {"format_version": FORMAT_VERSION, **self.to_json(), "wanted_precision": self.wanted_precision}
        if self.wanted_precision:
            content["pairs"] = " ".join(f"{key:x}" for key in self.pair_keys)
            content |= {"scored": {code: each.to_json() for code, each in self.pairs.items()}, "shares": self.shares}
        write_json(path, content)

    def to_json(self) -> dict[str, Any]:
        return {"label": self.label, "probability": self.probability}

    def under(self, calibration: Calibration, task: Task) -> "Threshold":
        """Derive a wanted precision's probability for this calibration. A plain probability stays as it is."""
        if not self.wanted_precision or not (evidence := self.evidence(calibration, task)):
            return self
        return replace(self, probability=lowest_threshold(*evidence[:3], self.wanted_precision))

    def evidence(self, calibration: Calibration, task: Task) -> Evidence | None:
        """Take the given pairs, else the calibration's, else the held-out ones. A wanted precision needs no labels."""
        on_traffic = any(self.wanted_precision or (each.labels >= 0).any() for each in calibration.traffic.values())
        source = "given" if self.pair_keys else "calibration" if on_traffic else "held out"
        own, parts = task.labels.index(self.label), []
        offsets = calibration.offsets and with_no_language(
            calibration.offsets, calibration.offsets, task.source_language
        )
        for code, (logits, truth) in (calibration.traffic if source == "calibration" else self.pairs).items():
            probabilities, weights = softmax(logits + offsets.get(code, 0.0), axis=1), np.ones(len(truth))
            has_labels = (truth >= 0).any()
            beliefs = label_beliefs(logits, truth) if has_labels else unlabelled_beliefs(logits, probabilities.mean(0))
            shares: Any = self.shares if source == "held out" else None
            shares = calibration.shares(code or task.source_language) if source == "given" else shares
            if shares is not None:
                weights = np.array(shares)[truth] / beliefs.mean(0)[truth]
            parts.append((probabilities[:, own], beliefs[:, own], weights, truth >= 0))
        if not parts:
            return None
        probabilities, chances, weights, is_labelled = map(np.concatenate, zip(*parts, strict=True))
        return Evidence(probabilities, chances, weights, is_labelled, source)


def make_postprocessor(task: Task, calibration: Calibration, threshold: Threshold | None) -> Postprocessor:
    rule, codes = threshold.to_json() if threshold else None, language_codes()
    return Postprocessor(
        task.labels, task.source_language, codes, calibration.offsets, rule, calibration.answer_offsets
    )


def lowest_threshold(probabilities: np.ndarray, chances: np.ndarray, weights: np.ndarray, precision: float) -> float:
    """Find the threshold that gives the most pairs of a label at this precision, or at the highest that there is."""
    values, places = np.unique(-probabilities, return_inverse=True)
    values = -values
    hits = np.cumsum(np.bincount(places, weights * chances))
    precisions = hits / np.cumsum(np.bincount(places, weights))
    enough = np.flatnonzero(precisions >= min(precision, precisions.max()) - 1e-9)
    # Of those that find as many, the highest; and half way to the next pair, so that rounding moves none across.
    last = enough[hits[enough].argmax()]
    return float(np.clip((values[last] + np.append(values, 0.0)[last + 1]) / 2, 1e-9, 1 - 1e-9))
